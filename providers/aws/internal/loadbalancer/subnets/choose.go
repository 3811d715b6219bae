package subnets

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

const (
	publicRoleTag   = "kubernetes.io/role/elb"
	internalRoleTag = "kubernetes.io/role/internal-elb"
)

func (all All) resolve(entries []string, vpc string) ([]string, error) {
	var ids []string
	byZone := map[string]string{}
	for _, entry := range entries {
		matches := all.matching(entry)
		if len(matches) == 0 {
			return nil, reconcile.InvalidServicef("annotation %s: %s has no subnet %.100q: want the IDs or Name tags of its subnets", model.AnnotationSubnets, vpc, entry)
		}
		for _, subnet := range matches {
			other := byZone[subnet.Zone]
			switch other {
			case "":
				ids, byZone[subnet.Zone] = append(ids, subnet.ID), subnet.ID
			case subnet.ID:
			default:
				return nil, reconcile.InvalidServicef("annotation %s: %s and %s are both in %s: want one subnet in each zone", model.AnnotationSubnets, other, subnet.ID, subnet.Zone)
			}
		}
	}
	return ids, nil
}

// matching returns the subnets with an ID or a Name tag. In a name, * and ? are
// wildcards, as in EC2's filters.
func (all All) matching(entry string) All {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".?")
	pattern, err := regexp.Compile("^" + wildcards.Replace(regexp.QuoteMeta(entry)) + "$")
	return slices.DeleteFunc(slices.Clone(all), func(s Subnet) bool {
		if strings.HasPrefix(entry, "subnet-") {
			return s.ID != entry
		}
		name, named := s.tag("Name")
		return err != nil || !named || !pattern.MatchString(name)
	})
}

func (s Subnet) tag(key string) (string, bool) {
	for _, tag := range s.tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value), true
		}
	}
	return "", false
}

// discovery chooses subnets for a Service that names none. It must choose as the
// stock CCM does, or it would move live Classic load balancers.
type discovery struct {
	cluster  cloud.Cluster
	internal bool
	zones    []types.AvailabilityZone
	tables   []types.RouteTable
}

// candidates leaves out the subnets that only other clusters have tagged.
func (d *discovery) candidates(all All) All {
	return slices.DeleteFunc(slices.Clone(all), func(s Subnet) bool {
		return !d.cluster.Tagged(s.tags) && slices.ContainsFunc(s.tags, func(tag types.Tag) bool {
			return strings.HasPrefix(aws.ToString(tag.Key), cloud.ClusterTagPrefix)
		})
	})
}

func (d *discovery) choose(candidates All, vpc string) ([]string, error) {
	usable := slices.DeleteFunc(slices.Clone(candidates), func(s Subnet) bool {
		return !d.regular(s.Zone) || !d.internal && !d.public(s.ID)
	})
	slices.SortFunc(usable, func(a, b Subnet) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(d.rank(b), d.rank(a)), cmp.Compare(a.ID, b.ID))
	})
	var ids []string
	for _, best := range slices.CompactFunc(usable, func(a, b Subnet) bool { return a.Zone == b.Zone }) {
		ids = append(ids, best.ID)
	}
	if len(ids) > 0 {
		return ids, nil
	}
	need := "is in an Availability Zone"
	if !d.internal {
		need += " and has a route to an internet gateway"
	}
	return nil, reconcile.InvalidServicef("%s has no subnet for the cluster that %s: name subnets in annotation %s, or check annotation %s", vpc, need, model.AnnotationSubnets, model.AnnotationInternal)
}

func (d *discovery) rank(s Subnet) int {
	role, rank := publicRoleTag, 0
	if d.internal {
		role = internalRoleTag
	}
	if _, ok := s.tag(role); ok {
		rank += 2
	}
	if d.cluster.Tagged(s.tags) {
		rank++
	}
	return rank
}

// regular reports whether a zone is an Availability Zone, and not a Local or Wavelength Zone.
func (d *discovery) regular(zone string) bool {
	return zone != "" && !slices.ContainsFunc(d.zones, func(z types.AvailabilityZone) bool {
		return aws.ToString(z.ZoneName) == zone && aws.ToString(z.ZoneType) != "availability-zone"
	})
}

func (d *discovery) public(subnet string) bool {
	var routes []types.Route
	for _, table := range d.tables {
		for _, association := range table.Associations {
			if aws.ToString(association.SubnetId) == subnet {
				return reachesInternet(table.Routes)
			}
			if aws.ToBool(association.Main) {
				routes = table.Routes
			}
		}
	}
	return reachesInternet(routes)
}

func reachesInternet(routes []types.Route) bool {
	return slices.ContainsFunc(routes, func(r types.Route) bool { return strings.HasPrefix(aws.ToString(r.GatewayId), "igw-") })
}
