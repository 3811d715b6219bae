package loadbalancer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/network"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// part is one resource in the VPC that was made for some cluster's Service.
type part struct {
	// name is the load balancer's, or the resource's own if that is not known.
	name     string
	hostname string
	// tags is nil if they may not be read.
	tags map[string]string
	// serving is true for a load balancer with instances or target groups.
	serving bool
	// suspect is true if, without its tags, it may well be this cluster's: it sends to
	// the cluster's Nodes, or it serves nothing, and so no other cluster either.
	suspect bool
}

// survey collects the parts in the shard's VPC.
type survey struct {
	*manager
	run   *reconcile.Run
	parts []part
	// attachedTo has the names of the load balancers that use each security group.
	attachedTo map[string][]string
	// gone are the Services that were deleted lately.
	gone []model.Identity
}

// List costs one listing each of Classic load balancers, Network ones, target groups
// and security groups, and one DescribeTags for every 20 of the first three.
func (m *manager) List(ctx context.Context) ([]providers.LoadBalancer, error) {
	run, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx = m.listings.JoinAtStart(ctx)
	m.memory.AskForTagsAgain()
	s := &survey{manager: m, run: run, attachedTo: map[string][]string{}, gone: m.deleted.list()}
	for _, read := range []func(context.Context) error{s.readClassics, s.readNetworks, s.readSecurityGroups} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return s.loadBalancers(), nil
}

// consider notes a load balancer's groups, and reports whether it could be a Service's.
func (s *survey) consider(name, vpc *string, groups []string) bool {
	for _, id := range groups {
		s.attachedTo[id] = append(s.attachedTo[id], aws.ToString(name))
	}
	return s.run.MayBeOfAService(aws.ToString(name), aws.ToString(vpc))
}

func (s *survey) readClassics(ctx context.Context) error {
	all, err := reconcile.IgnoreUnusedAPI(reconcile.SharedList(ctx, model.Classic, s.run.Classics))
	if err != nil {
		return err
	}
	hostnames, members := map[string]string{}, map[string][]string{}
	for _, lb := range all {
		if s.consider(lb.LoadBalancerName, lb.VPCId, lb.SecurityGroups) {
			name := *lb.LoadBalancerName
			hostnames[name] = aws.ToString(lb.DNSName)
			for _, instance := range lb.Instances {
				members[name] = append(members[name], aws.ToString(instance.InstanceId))
			}
		}
	}
	tags, err := reconcile.SharedTags(ctx, slices.Sorted(maps.Keys(hostnames)), s.run.ClassicTags)
	if err != nil {
		return err
	}
	serving := sets.KeySet(members)
	maps.DeleteFunc(members, func(name string, _ []string) bool { return tags[name] != nil })
	instances, err := s.instances.Lookup(ctx, s.run, slices.Concat(slices.Collect(maps.Values(members))...), nil)
	if err != nil {
		return err
	}
	for name, hostname := range hostnames {
		ours := slices.ContainsFunc(members[name], func(id string) bool { return instances[id].ClusterTagged })
		s.parts = append(s.parts, part{name: name, hostname: hostname, tags: tags[name], serving: serving.Has(name), suspect: ours || !serving.Has(name)})
	}
	return nil
}

func (s *survey) readNetworks(ctx context.Context) error {
	all, err := reconcile.IgnoreUnusedAPI(reconcile.SharedList(ctx, model.Network, s.run.Networks))
	if err != nil {
		return err
	}
	groups, err := reconcile.IgnoreUnusedAPI(s.run.TargetGroups(ctx, nil))
	if err != nil {
		return err
	}
	byARN, serving := map[string]part{}, sets.New[string]()
	for _, g := range groups {
		serving.Insert(g.LoadBalancerArns...)
		name := aws.ToString(g.TargetGroupName)
		if len(g.LoadBalancerArns) == 0 && g.TargetType == v2types.TargetTypeEnumInstance && model.IsTargetGroupName(name) {
			byARN[aws.ToString(g.TargetGroupArn)] = part{name: cmp.Or(s.goneOwnerOf(g), name), suspect: true}
		}
	}
	for _, lb := range all {
		if s.consider(lb.LoadBalancerName, lb.VpcId, lb.SecurityGroups) {
			arn := aws.ToString(lb.LoadBalancerArn)
			byARN[arn] = part{name: *lb.LoadBalancerName, hostname: aws.ToString(lb.DNSName), serving: serving.Has(arn), suspect: !serving.Has(arn)}
		}
	}

	tags, err := reconcile.SharedTags(ctx, slices.Sorted(maps.Keys(byARN)), s.run.NetworkTags)
	if err != nil {
		return err
	}
	for arn, p := range byARN {
		p.tags = tags[arn]
		_, uid := model.TaggedService(p.tags)
		if uid != "" && p.hostname == "" {
			p.name = model.NameOf(uid)
		}
		s.parts = append(s.parts, p)
	}
	return nil
}

// goneOwnerOf returns the load balancer's name of the deleted Service that a target group is named for, if any.
func (s *survey) goneOwnerOf(g v2types.TargetGroup) string {
	for _, service := range s.gone {
		if service.NamedTargetGroup(s.run.Cluster.ID, aws.ToString(g.TargetGroupName), network.SpecOf(g)) {
			return service.Name
		}
	}
	return ""
}

func (s *survey) readSecurityGroups(ctx context.Context) error {
	traces, err := s.firewall.Traces(ctx, s.run)
	if err != nil {
		return err
	}
	if err := s.addRules(ctx, traces.Admitted); err != nil {
		return err
	}
	for _, g := range traces.Groups {
		users := s.attachedTo[g.ID]
		name := g.LoadBalancer
		if name == "" && len(users) == 1 && model.IsLoadBalancerName(users[0]) {
			name = users[0]
		}
		// A group that has outlived its load balancer and serves others is no leftover.
		if len(users) == 0 || slices.Contains(users, name) {
			s.parts = append(s.parts, part{name: cmp.Or(name, g.Name), tags: g.Tags})
		}
	}
	return nil
}

// addRules notes the rules that admit the named Network load balancers. It reads their
// tags only if nothing else is left of one.
func (s *survey) addRules(ctx context.Context, admitted sets.Set[string]) error {
	alone := admitted.Clone()
	for _, p := range s.parts {
		alone.Delete(p.name)
	}
	var tags map[string]map[string]string
	var err error
	if len(alone) > 0 && s.run.Want.ClusterUID != "" {
		tags, err = s.firewall.RuleTags(ctx, s.run)
	}
	for name := range admitted {
		s.parts = append(s.parts, part{name: name, tags: tags[name], suspect: true})
	}
	return err
}

// loadBalancers joins the parts by name, and keeps what is or may be this cluster's.
func (s *survey) loadBalancers() []providers.LoadBalancer {
	byName := map[string][]part{}
	for _, p := range s.parts {
		byName[p.name] = append(byName[p.name], p)
	}
	var list []providers.LoadBalancer
	for name, parts := range byName {
		if lb, ours := s.join(name, parts); ours {
			list = append(list, lb)
		}
	}
	slices.SortFunc(list, func(a, b providers.LoadBalancer) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func (s *survey) join(name string, parts []part) (lb providers.LoadBalancer, ours bool) {
	lb.Name = name
	var anyTags, serving, suspect bool
	for _, p := range parts {
		if s.run.Want.OfAnotherCluster(p.tags) {
			return lb, false
		}
		if p.hostname != "" {
			lb.Addresses = append(lb.Addresses, p.hostname)
		}
		// Tags that were copied from another load balancer say nothing about this one.
		service, uid := model.TaggedService(p.tags)
		identified := uid != "" && model.NameOf(uid) == name
		if identified {
			lb.Service, lb.UID = service, uid
		} else if uid == "" {
			lb.Service = cmp.Or(lb.Service, service)
		}
		clusterUID := p.tags[model.ClusterUIDTag]
		lb.Proven = lb.Proven || identified && clusterUID != "" && clusterUID == s.run.Want.ClusterUID
		ours = ours || s.run.Cluster.Tagged(reconcile.EC2Tags(p.tags))
		anyTags = anyTags || p.tags != nil
		serving = serving || p.serving
		suspect = suspect || p.suspect
	}
	// One late call cannot make a load balancer that serves. A copy of this cluster can.
	i := slices.IndexFunc(s.gone, func(service model.Identity) bool { return service.Name == name })
	if i >= 0 && !serving {
		lb.Service, lb.UID, lb.Proven = s.gone[i].Service, s.gone[i].UID, true
	}
	return lb, lb.Proven || ours || suspect && !anyTags
}
