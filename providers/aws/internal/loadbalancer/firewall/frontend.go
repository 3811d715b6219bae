package firewall

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// ownerTag holds the load balancer's name, on a group whose own name was derived
// from another --cluster-name. It is added just before the group is detached, so
// that the group can still be found and deleted.
const ownerTag = "multiccm.io/load-balancer"

// Frontend holds the security groups that are attached to one load balancer, during
// one Run. Only Ensure and Delete change them.
type Frontend struct {
	*Firewall
	run *reconcile.Run
	// classic is the kind of the existing load balancer, which may differ from what the
	// Service asks for.
	classic bool
	// DualStack is true for a Network load balancer that also has IPv6 addresses.
	DualStack bool

	// before are the IDs of the attached groups, and after those of the desired ones.
	before, after []string
	// own are the groups that were created for the Service. obsolete are those of them to delete.
	own, obsolete []group
}

// Attached returns the Frontend of a load balancer whose groups stay as they are.
func (f *Firewall) Attached(run *reconcile.Run, kind model.Kind, attached []string) *Frontend {
	return &Frontend{Firewall: f, run: run, classic: kind == model.Classic, before: attached, after: attached}
}

// Read is Attached, and also finds the groups that were made for the Service. If
// another cluster made one, the error wraps reconcile.ErrAnotherCluster.
func (f *Firewall) Read(ctx context.Context, run *reconcile.Run, kind model.Kind, attached []string) (*Frontend, error) {
	front := f.Attached(run, kind, attached)
	classicName, _ := run.Want.SecurityGroup(model.Classic)
	named, err := listGroups(ctx, run, slices.Concat(reconcile.Filter("vpc-id", run.VPC), reconcile.Filter("group-name", classicName, run.Want.NamePrefix()+"*")))
	front.own = slices.DeleteFunc(named, func(g group) bool { return !front.madeForService(g) })
	for _, g := range front.own {
		if err := run.CheckCluster("security group "+g.name, tagMap(g.tags)); err != nil {
			return nil, err
		}
	}
	return front, err
}

func (f *Frontend) madeForService(g group) bool {
	if f.identifiable(g) {
		return true
	}
	_, description := f.run.Want.SecurityGroup(model.Network)
	return slices.Contains(f.before, g.id) && g.description == description && f.run.Cluster.Owns(g.tags)
}

// identifiable reports whether a group's name or tag shows that it is the Service's,
// even when it is not attached.
func (f *Frontend) identifiable(g group) bool {
	classicName, _ := f.run.Want.SecurityGroup(model.Classic)
	networkName, _ := f.run.Want.SecurityGroup(model.Network)
	return g.name == classicName || g.name == networkName || tagMap(g.tags)[ownerTag] == f.run.Want.Name || f.hasServiceUID(g)
}

func (f *Frontend) hasServiceUID(g group) bool {
	_, uid := model.TaggedService(tagMap(g.tags))
	return uid != "" && uid == f.run.Want.UID
}

// label returns how to name a group in logs: the Service's own groups by name, since
// a dry run has no ID for a new one, and others by ID.
func (f *Frontend) label(id string) string {
	if i := slices.IndexFunc(f.own, func(g group) bool { return g.id == id }); i >= 0 {
		return f.own[i].name
	}
	return id
}

// IDs returns the groups that should be attached.
func (f *Frontend) IDs() []string { return f.after }

// Changed reports whether the desired groups differ from the attached ones.
func (f *Frontend) Changed() bool { return !sets.New(f.before...).Equal(sets.New(f.after...)) }

// String names the groups that should be attached.
func (f *Frontend) String() string {
	var labels []string
	for _, id := range f.after {
		labels = append(labels, f.label(id))
	}
	return strings.Join(labels, ", ")
}

// Ensure decides which groups to attach, and makes the load balancer's own group
// match the Service. It returns an InvalidServiceError only before any change.
func (f *Frontend) Ensure(ctx context.Context, exists bool) error {
	want := f.run.Want.SecurityGroups
	// A group that was made to enforce source ranges follows the Service even once they are gone.
	managed := want.Managed || slices.ContainsFunc(f.own, func(g group) bool { return f.hasServiceUID(g) && slices.Contains(f.before, g.id) })
	// AWS cannot add groups to a Network load balancer that was created without any.
	changeable := !exists || len(f.before) > 0 || f.classic
	if err := f.checkAccess(ctx, exists, changeable); err != nil {
		return err
	}
	if managed && changeable {
		first := want.Given
		if len(first) == 0 {
			id, err := f.ensureOwn(ctx)
			if err != nil {
				return err
			}
			first = []string{id}
		}
		f.after = nil
		for _, id := range slices.Concat(first, want.Extra) {
			if !slices.Contains(f.after, id) {
				f.after = append(f.after, id)
			}
		}
	}
	return f.findObsolete(ctx)
}

func (f *Frontend) ensureOwn(ctx context.Context) (string, error) {
	name, description := f.run.Want.SecurityGroup(f.run.Want.Kind)
	i := slices.IndexFunc(f.own, func(g group) bool { return g.description == description && slices.Contains(f.before, g.id) })
	if i < 0 {
		i = slices.IndexFunc(f.own, func(g group) bool { return g.name == name })
	}
	if i < 0 {
		if err := f.create(ctx, name, description); err != nil {
			return "", err
		}
		i = len(f.own) - 1
	}

	own := f.own[i]
	tags := f.run.Cluster.Tags()
	for key := range tagMap(own.tags) {
		delete(tags, key)
	}
	if err := f.tag(ctx, own, tags); err != nil {
		return "", err
	}
	e := ownRules(own, f.run.Want, f.DualStack)
	if err := f.grant(ctx, &e); err != nil {
		return "", err
	}
	return own.id, f.revoke(ctx, &e)
}

// ownRules returns the edit that gives a load balancer's own group exactly the Service's rules.
func ownRules(g group, want *model.LoadBalancer, dualStack bool) edit {
	var wanted group
	for _, cidr := range clientRanges(want, dualStack, sourcesOf(g.rules, "")) {
		for _, port := range want.OpenPorts {
			wanted.rules = append(wanted.rules, rule{ruleKey: portKey(transport(want.UDP), port, cidr)})
		}
		if !model.IsIPv6(cidr) {
			wanted.rules = append(wanted.rules, rule{ruleKey: mtuKey(cidr)})
			continue
		}
		// The CCM that made the load balancer chose the rules for ICMPv6.
		for _, r := range g.rules {
			if r.cidr == cidr && r.protocol != tcp && r.protocol != udp && r.protocol != allProtocols {
				wanted.rules = append(wanted.rules, r)
			}
		}
	}
	return edit{group: g.id, grant: g.missing(wanted.rules), revoke: wanted.missing(g.rules)}
}

func transport(isUDP bool) string {
	if isUDP {
		return udp
	}
	return tcp
}

func (f *Frontend) create(ctx context.Context, name, description string) error {
	// In a dry run the name stands in for the ID.
	g := group{id: name, name: name, tags: reconcile.EC2Tags(f.run.Want.GroupTags(f.run.Cluster.Tags()))}
	err := f.run.Change("create security group "+name, func() error {
		out, err := f.run.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			VpcId: &f.run.VPC, GroupName: &name, Description: &description,
			TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: g.tags}},
		})
		if err == nil {
			g.id = aws.ToString(out.GroupId)
		}
		return err
	})
	f.own = append(f.own, g)
	return err
}

func (f *Frontend) tag(ctx context.Context, g group, tags map[string]string) error {
	if len(tags) == 0 {
		return nil
	}
	return f.run.Change("tag security group "+g.name, func() error {
		_, err := f.run.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{g.id}, Tags: reconcile.EC2Tags(tags)})
		return err
	})
}

func tagMap(tags []types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}
