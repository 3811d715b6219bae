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

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

const maxTagARNs = 20

func (b *Balancer) readPlan(ctx context.Context) (plan, error) {
	listed, err := b.run.TargetGroups(ctx, nil)
	if err != nil {
		return plan{}, err
	}
	detached, _ := b.detached(listed)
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
	listed, err := b.run.TargetGroups(ctx, nil)
	if err != nil {
		return nil, err
	}
	groups, unknown := b.detached(listed)
	_, err = b.run.TagCache.ReadTags(func() error {
		for batch := range slices.Chunk(unknown, maxTagARNs) {
			tagged, err := b.tagged(ctx, batch)
			if err != nil {
				return err
			}
			groups = append(groups, tagged...)
		}
		return nil
	})
	return slices.Concat(b.attached(listed), groups), err
}

func (b *Balancer) tagged(ctx context.Context, groups []*group) ([]*group, error) {
	input := &elbv2.DescribeTagsInput{}
	for _, g := range groups {
		input.ResourceArns = append(input.ResourceArns, g.arn)
	}
	out, err := b.run.ELBv2.DescribeTags(ctx, input)
	if err != nil {
		return nil, err
	}
	want := map[string]string{model.ServiceTag: b.run.Want.Service.String(), cloud.ClusterTagPrefix + b.run.Cluster.ID: "owned"}
	own := sets.New[string]()
	for _, description := range out.TagDescriptions {
		have := map[string]string{}
		for _, tag := range description.Tags {
			have[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
		}
		if len(reconcile.Missing(want, have)) == 0 {
			own.Insert(aws.ToString(description.ResourceArn))
		}
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !own.Has(g.arn) }), nil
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
		if b.run.TagCache.Detached(want.Name, g.arn) || want.NamedTargetGroup(b.run.Cluster.ID, g.name, g.spec) {
			own = append(own, g)
		} else if strings.HasPrefix(g.name, want.NamePrefix()) || strings.HasPrefix(g.name, "k8s-tg-") {
			unknown = append(unknown, g)
		}
	}
	return own, unknown
}

func convert(listed []types.TargetGroup, keep func(loadBalancerARNs []string) bool) []*group {
	var groups []*group
	for _, g := range listed {
		if !keep(g.LoadBalancerArns) {
			continue
		}
		health := model.HealthCheck{
			Protocol: strings.ToUpper(string(g.HealthCheckProtocol)), Port: aws.ToString(g.HealthCheckPort), Interval: aws.ToInt32(g.HealthCheckIntervalSeconds),
			Healthy: aws.ToInt32(g.HealthyThresholdCount), Unhealthy: aws.ToInt32(g.UnhealthyThresholdCount),
		}
		if health.Protocol != model.TCP {
			health.Path = aws.ToString(g.HealthCheckPath)
		}
		groups = append(groups, &group{
			name: aws.ToString(g.TargetGroupName), arn: aws.ToString(g.TargetGroupArn), health: health,
			spec:        model.TargetGroupSpec{NodePort: aws.ToInt32(g.Port), Protocol: string(g.Protocol), HealthProtocol: health.Protocol, HealthInterval: health.Interval},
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
