package firewall

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	v2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// neighbours are the region's other load balancers. EC2 holds one copy of a rule
// however many need it, so they are asked before one goes. Each listing is read
// at most once, and only if a question needs it.
type neighbours struct {
	run       *reconcile.Run
	instances *targets.Cache

	classics     func() ([]elbtypes.LoadBalancerDescription, error)
	networks     func() ([]v2types.LoadBalancer, error)
	targetGroups func() ([]v2types.TargetGroup, error)
	subnets      func() (subnets.All, error)
}

func (f *Frontend) neighbours(ctx context.Context) *neighbours {
	run := f.run
	return &neighbours{
		run: run, instances: f.instances,
		classics: sync.OnceValues(func() ([]elbtypes.LoadBalancerDescription, error) {
			all, err := run.Classics(ctx)
			return slices.DeleteFunc(all, func(lb elbtypes.LoadBalancerDescription) bool {
				return aws.ToString(lb.LoadBalancerName) == run.Want.Name
			}), err
		}),
		networks: sync.OnceValues(func() ([]v2types.LoadBalancer, error) {
			all, err := run.Networks(ctx)
			return slices.DeleteFunc(all, func(lb v2types.LoadBalancer) bool { return aws.ToString(lb.LoadBalancerName) == run.Want.Name }), err
		}),
		targetGroups: sync.OnceValues(func() ([]v2types.TargetGroup, error) { return run.TargetGroups(ctx, nil) }),
		subnets:      sync.OnceValues(func() (subnets.All, error) { return subnets.List(ctx, run) }),
	}
}

// attach reports whether another load balancer has a group attached.
func (n *neighbours) attach(id string) (bool, error) {
	classics, err := n.classics()
	if err != nil {
		return false, err
	}
	networks, err := n.networks()
	return slices.ContainsFunc(classics, func(lb elbtypes.LoadBalancerDescription) bool { return slices.Contains(lb.SecurityGroups, id) }) ||
		slices.ContainsFunc(networks, func(lb v2types.LoadBalancer) bool { return slices.Contains(lb.SecurityGroups, id) }), err
}

// spare takes the rules that others need out of an edit's revocations.
func (n *neighbours) spare(ctx context.Context, e *edit, retired []group) error {
	var revoke []rule
	for _, r := range e.revoke {
		var needed bool
		var err error
		if owner, isHealth := strings.CutPrefix(r.description, healthMarker); isHealth {
			needed, err = n.needCheck(ctx, e.group, r.permit, owner)
		} else if r.group != "" && !contains(retired, r.group) {
			needed, err = n.needSource(ctx, e.group, r.group)
		}
		if err != nil {
			return err
		}
		if !needed {
			revoke = append(revoke, r)
		}
	}
	e.revoke = revoke
	return nil
}

// needSource reports whether anything else in the source group may send to a Node's group.
func (n *neighbours) needSource(ctx context.Context, nodeGroup, source string) (bool, error) {
	classics, err := n.classics()
	if err != nil {
		return false, err
	}
	var ids []string
	for _, lb := range classics {
		if slices.Contains(lb.SecurityGroups, source) {
			for _, instance := range lb.Instances {
				ids = append(ids, aws.ToString(instance.InstanceId))
			}
		}
	}
	if behind, err := n.anyBehind(ctx, nodeGroup, ids); behind || err != nil {
		return behind, err
	}
	members, err := n.run.FilterInstances(ctx, "instance.group-id", []string{source})
	return len(members) > 0, err
}

// needCheck reports whether a health rule is another load balancer's, or admits its checks.
func (n *neighbours) needCheck(ctx context.Context, nodeGroup string, p permit, owner string) (bool, error) {
	networks, err := n.networks()
	if err != nil {
		return false, err
	}
	for _, lb := range networks {
		if aws.ToString(lb.LoadBalancerName) == owner {
			return true, nil
		}
		if lb.Type != v2types.LoadBalancerTypeEnumNetwork || aws.ToString(lb.VpcId) != n.run.VPC {
			continue
		}
		if checks, err := n.checks(ctx, lb, nodeGroup, p); checks || err != nil {
			return checks, err
		}
	}
	return false, nil
}

func (n *neighbours) checks(ctx context.Context, lb v2types.LoadBalancer, nodeGroup string, p permit) (bool, error) {
	groups, err := n.targetGroups()
	if err != nil {
		return false, err
	}
	var ids []string
	for _, g := range groups {
		if !slices.Contains(g.LoadBalancerArns, aws.ToString(lb.LoadBalancerArn)) || model.HealthPort(aws.ToString(g.HealthCheckPort), aws.ToInt32(g.Port)) != p.from {
			continue
		}
		members, err := n.run.Members(ctx, g.TargetGroupArn)
		if err != nil {
			return false, err
		}
		for _, member := range members {
			ids = append(ids, aws.ToString(member.Id))
		}
	}
	if behind, err := n.anyBehind(ctx, nodeGroup, ids); !behind || err != nil {
		return false, err
	}
	all, err := n.subnets()
	return slices.ContainsFunc(lb.AvailabilityZones, func(z v2types.AvailabilityZone) bool { return all.Get(aws.ToString(z.SubnetId)).CIDR == p.cidr }), err
}

// anyBehind reports whether one of the instances is in a group, or may turn out to be.
func (n *neighbours) anyBehind(ctx context.Context, nodeGroup string, ids []string) (bool, error) {
	instances, err := n.instances.Lookup(ctx, n.run, slices.DeleteFunc(ids, func(id string) bool { return !providerid.IsInstance(id) }))
	for _, instance := range instances {
		if instance.Lagging || slices.Contains(instance.SecurityGroups, nodeGroup) {
			return true, nil
		}
	}
	return false, err
}
