package network

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

func (b *Balancer) readPlan(ctx context.Context) (plan, error) {
	listed, err := b.run.TargetGroups(ctx, nil)
	if err != nil {
		return plan{}, err
	}
	named, _ := b.detached(listed)
	detached, err := b.confirm(ctx, named, nil)
	if err != nil {
		return plan{}, err
	}
	groups := slices.Concat(b.attached(listed), detached)
	present, err := b.readMembers(ctx, groups)
	if err != nil {
		return plan{}, err
	}
	listeners, err := b.readListeners(ctx)
	if err != nil {
		return plan{}, err
	}

	p := planPorts(b.run.Want, b.run.Cluster.ID, listeners, groups)
	p.present = present
	for _, port := range p.ports {
		// CreateTargetGroup would return the existing group, and this Service would take
		// over its targets.
		if port.group.isNew && slices.ContainsFunc(listed, func(g types.TargetGroup) bool {
			return aws.ToString(g.TargetGroupName) == port.group.name
		}) {
			return plan{}, reconcile.InvalidServicef("%s exists but is not this load balancer's: delete it, with any load balancer that an earlier Service of this name left behind", port.group)
		}
	}
	return p, nil
}

// readAllGroups returns the Service's target groups for deletion. If tags can be
// read it uses them too, to find a group with an old-style name that an interrupted
// deletion left behind.
func (b *Balancer) readAllGroups(ctx context.Context) ([]*group, error) {
	listed, err := reconcile.IgnoreUnusedAPI(b.run.TargetGroups(ctx, nil))
	if err != nil {
		return nil, err
	}
	named, unknown := b.detached(listed)
	detached, err := b.confirm(ctx, named, unknown)
	return slices.Concat(b.attached(listed), detached), err
}

// confirm reads the tags of detached groups, if it may. It returns those named for the
// Service that are no other cluster's, and the unknown ones that are tagged as its own.
func (b *Balancer) confirm(ctx context.Context, named, unknown []*group) ([]*group, error) {
	groups := slices.Concat(named, unknown)
	var arns []string
	for _, g := range groups {
		arns = append(arns, g.arn)
	}
	all, err := b.run.NetworkTags(ctx, arns...)
	if err != nil {
		return nil, err
	}
	want := b.run.Want
	return slices.DeleteFunc(groups, func(g *group) bool {
		tags := all[g.arn]
		service, uid := model.TaggedService(tags)
		tagged := service == want.Service && (uid == want.UID || b.run.Cluster.Owns(reconcile.EC2Tags(tags)))
		return want.OfAnotherCluster(tags) || !tagged && !slices.Contains(named, g)
	}), nil
}

// attached returns the groups of this load balancer. It matches the name within the
// ARN, because a group keeps the ARN for a while after the load balancer is deleted.
func (b *Balancer) attached(listed []types.TargetGroup) []*group {
	return convert(listed, func(arns []string) bool {
		return slices.ContainsFunc(arns, func(arn string) bool { return strings.Contains(arn, "/"+b.run.Want.Name+"/") })
	})
}

// detached returns the groups that no load balancer uses: those known to be the
// Service's, and those whose tags must be read to tell.
func (b *Balancer) detached(listed []types.TargetGroup) (own, unknown []*group) {
	want := b.run.Want
	for _, g := range convert(listed, func(arns []string) bool { return len(arns) == 0 }) {
		if b.run.Memory.Notes(want.Name).TargetGroups.Has(g.arn) || want.NamedTargetGroup(b.run.Cluster.ID, g.name, g.spec) {
			own = append(own, g)
		} else if strings.HasPrefix(g.name, want.NamePrefix()) || strings.HasPrefix(g.name, "k8s-tg-") {
			unknown = append(unknown, g)
		}
	}
	return own, unknown
}

// SpecOf returns the settings of a target group that its name depends on.
func SpecOf(g types.TargetGroup) model.TargetGroupSpec {
	return model.TargetGroupSpec{
		NodePort: aws.ToInt32(g.Port), Protocol: string(g.Protocol),
		HealthProtocol: strings.ToUpper(string(g.HealthCheckProtocol)), HealthInterval: aws.ToInt32(g.HealthCheckIntervalSeconds),
	}
}

func convert(listed []types.TargetGroup, keep func(loadBalancerARNs []string) bool) []*group {
	var groups []*group
	for _, g := range listed {
		if !keep(g.LoadBalancerArns) {
			continue
		}
		spec := SpecOf(g)
		health := model.HealthCheck{
			Protocol: spec.HealthProtocol, Port: aws.ToString(g.HealthCheckPort), Interval: spec.HealthInterval,
			Healthy: aws.ToInt32(g.HealthyThresholdCount), Unhealthy: aws.ToInt32(g.UnhealthyThresholdCount),
		}
		if health.Protocol != model.TCP {
			health.Path = aws.ToString(g.HealthCheckPath)
		}
		groups = append(groups, &group{
			name: aws.ToString(g.TargetGroupName), arn: aws.ToString(g.TargetGroupArn), health: health, spec: spec,
			ofInstances: g.TargetType == types.TargetTypeEnumInstance, attached: len(g.LoadBalancerArns) > 0,
		})
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.name, b.name) })
	return groups
}

// readMembers fills in the groups' members, and returns their instances.
func (b *Balancer) readMembers(ctx context.Context, groups []*group) (present sets.Set[string], err error) {
	present = sets.New[string]()
	for _, g := range groups {
		g.members, err = b.run.Members(ctx, &g.arn)
		if err != nil {
			return nil, err
		}
		for _, member := range g.members {
			present.Insert(aws.ToString(member.Id))
		}
	}
	return present, nil
}

func (b *Balancer) readListeners(ctx context.Context) ([]listener, error) {
	if !b.exists {
		return nil, nil
	}
	listed, err := reconcile.List("DescribeListeners", func(token *string) ([]types.Listener, *string, error) {
		out, err := b.run.ELBv2.DescribeListeners(ctx, &elbv2.DescribeListenersInput{LoadBalancerArn: b.actual.LoadBalancerArn, Marker: token})
		if err != nil {
			return nil, nil, err
		}
		return out.Listeners, out.NextMarker, nil
	})
	var listeners []listener
	for _, l := range listed {
		next := listener{arn: aws.ToString(l.ListenerArn), port: aws.ToInt32(l.Port), protocol: string(l.Protocol), policy: aws.ToString(l.SslPolicy)}
		if len(l.Certificates) > 0 {
			next.certificate = aws.ToString(l.Certificates[0].CertificateArn)
		}
		if len(l.DefaultActions) > 0 {
			next.groupARN = aws.ToString(l.DefaultActions[0].TargetGroupArn)
		}
		listeners = append(listeners, next)
	}
	slices.SortFunc(listeners, func(a, b listener) int { return cmp.Compare(a.port, b.port) })
	return listeners, err
}
