package firewall

import (
	"cmp"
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

// otherBalancers are the region's other load balancers. They can share a rule on a
// Node's group, so they are checked before one is revoked. Each list is read at most
// once, and only when needed.
type otherBalancers struct {
	run       *reconcile.Run
	instances *targets.Cache

	classics     func() ([]elbtypes.LoadBalancerDescription, error)
	networks     func() ([]v2types.LoadBalancer, error)
	targetGroups func() ([]v2types.TargetGroup, error)
	subnets      func() (subnets.All, error)
}

func (f *Frontend) otherBalancers(ctx context.Context) *otherBalancers {
	run := f.run
	return &otherBalancers{
		run: run, instances: f.instances,
		classics: sync.OnceValues(func() ([]elbtypes.LoadBalancerDescription, error) {
			all, err := reconcile.IgnoreUnusedAPI(run.Classics(ctx))
			return slices.DeleteFunc(all, func(lb elbtypes.LoadBalancerDescription) bool {
				return aws.ToString(lb.LoadBalancerName) == run.Want.Name
			}), err
		}),
		networks: sync.OnceValues(func() ([]v2types.LoadBalancer, error) {
			all, err := reconcile.IgnoreUnusedAPI(run.Networks(ctx))
			return slices.DeleteFunc(all, func(lb v2types.LoadBalancer) bool { return aws.ToString(lb.LoadBalancerName) == run.Want.Name }), err
		}),
		targetGroups: sync.OnceValues(func() ([]v2types.TargetGroup, error) { return run.TargetGroups(ctx, nil) }),
		subnets:      sync.OnceValues(func() (subnets.All, error) { return subnets.List(ctx, run) }),
	}
}

// usesGroup reports whether another load balancer has a group attached.
func (n *otherBalancers) usesGroup(id string) (bool, error) {
	classics, err := n.classics()
	if err != nil {
		return false, err
	}
	networks, err := n.networks()
	return slices.ContainsFunc(classics, func(lb elbtypes.LoadBalancerDescription) bool { return slices.Contains(lb.SecurityGroups, id) }) ||
		slices.ContainsFunc(networks, func(lb v2types.LoadBalancer) bool { return slices.Contains(lb.SecurityGroups, id) }), err
}

// keepSharedRules removes from an edit's revocations the rules that others still need.
// With an error it also removes those for which it cannot tell.
func (n *otherBalancers) keepSharedRules(ctx context.Context, e *edit, obsolete []group) error {
	var failure error
	e.revoke = slices.DeleteFunc(e.revoke, func(r rule) bool {
		var needed bool
		var err error
		if owner, isHealth := strings.CutPrefix(r.description, healthMarker); isHealth {
			needed, err = n.needHealthRule(ctx, e.group, r.ruleKey, owner)
		} else if isClassicRule(r) && !contains(obsolete, r.group) {
			needed, err = n.needSource(ctx, e.group, r.group)
		}
		failure = cmp.Or(failure, err)
		return needed || err != nil
	})
	return failure
}

// needSource reports whether another load balancer or instance in the source group
// may rely on the rule in nodeGroup.
func (n *otherBalancers) needSource(ctx context.Context, nodeGroup, source string) (bool, error) {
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
	if inGroup, err := n.anyInGroup(ctx, nodeGroup, ids); inGroup || err != nil {
		return inGroup, err
	}
	networks, err := n.networks()
	relies := func(lb v2types.LoadBalancer) bool {
		// An NLB that a CCM made has rules of its own.
		return slices.Contains(lb.SecurityGroups, source) && !model.IsLoadBalancerName(aws.ToString(lb.LoadBalancerName))
	}
	if err != nil || slices.ContainsFunc(networks, relies) {
		return true, err
	}
	members, err := n.run.FilterInstances(ctx, "instance.group-id", []string{source})
	return len(members) > 0, err
}

// needHealthRule reports whether a health check rule belongs to another load
// balancer, or lets another one's health checks in.
func (n *otherBalancers) needHealthRule(ctx context.Context, nodeGroup string, p ruleKey, owner string) (bool, error) {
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

func (n *otherBalancers) checks(ctx context.Context, lb v2types.LoadBalancer, nodeGroup string, p ruleKey) (bool, error) {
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
	if inGroup, err := n.anyInGroup(ctx, nodeGroup, ids); !inGroup || err != nil {
		return false, err
	}
	all, err := n.subnets()
	return slices.ContainsFunc(lb.AvailabilityZones, func(z v2types.AvailabilityZone) bool { return all.Get(aws.ToString(z.SubnetId)).CIDR == p.cidr }), err
}

// anyInGroup reports whether one of the instances is in nodeGroup. A new instance
// that EC2 does not show yet counts as a member.
func (n *otherBalancers) anyInGroup(ctx context.Context, nodeGroup string, ids []string) (bool, error) {
	instances, err := n.instances.Lookup(ctx, n.run, slices.DeleteFunc(ids, func(id string) bool { return !providerid.IsInstance(id) }), nil)
	for _, instance := range instances {
		if instance.MayAppear || slices.Contains(instance.SecurityGroups, nodeGroup) {
			return true, nil
		}
	}
	return false, err
}
