package network

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

func healthPath(check model.HealthCheck) *string {
	if check.Path == "" {
		return nil
	}
	return &check.Path
}

func (b *Balancer) createGroup(ctx context.Context, g *group) error {
	return b.run.Change("create "+g.String(), func() error {
		out, err := b.run.ELBv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
			Name: &g.name, VpcId: &b.run.VPC, TargetType: types.TargetTypeEnumInstance, Tags: b.tags(),
			Port: &g.spec.NodePort, Protocol: types.ProtocolEnum(g.spec.Protocol),
			HealthCheckProtocol: types.ProtocolEnum(g.health.Protocol), HealthCheckPort: &g.health.Port, HealthCheckPath: healthPath(g.health),
			HealthCheckIntervalSeconds: &g.health.Interval, HealthyThresholdCount: &g.health.Healthy, UnhealthyThresholdCount: &g.health.Unhealthy,
		})
		if err != nil {
			return err
		}
		created, err := only(out.TargetGroups)
		g.arn = aws.ToString(created.TargetGroupArn)
		return err
	})
}

func (b *Balancer) syncHealthCheck(ctx context.Context, g *group) error {
	want := b.run.Want.Health
	if g.health == want {
		return nil
	}
	input := &elbv2.ModifyTargetGroupInput{
		TargetGroupArn: &g.arn, HealthCheckPort: &want.Port, HealthCheckPath: healthPath(want),
		HealthyThresholdCount: &want.Healthy, UnhealthyThresholdCount: &want.Unhealthy,
	}
	// These differ only if the group was edited by hand. It cannot be replaced, as the
	// new group would have the same name.
	if g.health.Protocol != want.Protocol || g.health.Interval != want.Interval {
		input.HealthCheckProtocol, input.HealthCheckIntervalSeconds = types.ProtocolEnum(want.Protocol), &want.Interval
	}
	return b.run.Change("set the health check of "+g.String(), func() error {
		_, err := b.run.ELBv2.ModifyTargetGroup(ctx, input)
		return err
	})
}

// syncTargets deregisters old targets before it registers new ones, since a load
// balancer has a quota of targets.
func (b *Balancer) syncTargets(ctx context.Context, g *group, pool *targets.Pool, inherited sets.Set[string]) error {
	present := sets.New[string]()
	var leaving []types.TargetDescription
	for _, member := range g.members {
		if member.Port == nil || *member.Port == g.spec.NodePort {
			present.Insert(aws.ToString(member.Id))
		} else {
			leaving = append(leaving, member)
		}
	}
	add, remove := pool.Diff(model.Network, present, inherited)
	for batch := range slices.Chunk(append(leaving, g.targets(remove)...), targets.BatchSize) {
		var ids []string
		for _, target := range batch {
			ids = append(ids, aws.ToString(target.Id))
		}
		b.run.RecordError(b.run.ChangeTargets("deregister "+reconcile.Summarize(ids)+" from "+g.String(), func() error {
			_, err := b.run.ELBv2.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{TargetGroupArn: &g.arn, Targets: batch})
			return err
		}))
	}
	return pool.Register(ctx, model.Network, g.String(), add, func(ids []string) error {
		_, err := b.run.ELBv2.RegisterTargets(ctx, &elbv2.RegisterTargetsInput{TargetGroupArn: &g.arn, Targets: g.targets(ids)})
		return err
	})
}

func (g *group) targets(ids []string) []types.TargetDescription {
	var list []types.TargetDescription
	for _, id := range ids {
		list = append(list, types.TargetDescription{Id: &id, Port: &g.spec.NodePort})
	}
	return list
}

// recordDetached notes groups that are about to be detached. Their names may not
// identify the Service, and they must still be found for deletion.
func (b *Balancer) recordDetached(groups []*group) {
	b.run.Memory.Note(b.run.Want.Name, func(n *reconcile.Notes) {
		for _, g := range groups {
			n.TargetGroups.Insert(g.arn)
		}
	})
}

func (b *Balancer) deleteGroups(ctx context.Context, groups []*group) {
	for _, g := range groups {
		b.run.RecordError(b.run.RemoveWhenFree("delete "+g.String(), func() error {
			_, err := b.run.ELBv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &g.arn})
			return err
		}))
	}
}
