package classic

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

func (b *Balancer) syncAttributes(ctx context.Context) error {
	want := b.run.Want.Attributes
	if b.exists {
		out, err := b.run.ELB.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerName: b.name})
		if err != nil || attributesMatch(out.LoadBalancerAttributes, want) {
			return cloud.Explain(err)
		}
	}
	attributes := &types.LoadBalancerAttributes{
		AccessLog:              &types.AccessLog{Enabled: want.Log},
		ConnectionDraining:     &types.ConnectionDraining{Enabled: want.Draining},
		ConnectionSettings:     &types.ConnectionSettings{IdleTimeout: &want.IdleTimeout},
		CrossZoneLoadBalancing: &types.CrossZoneLoadBalancing{Enabled: want.CrossZone},
	}
	if want.Log {
		attributes.AccessLog = &types.AccessLog{Enabled: true, S3BucketName: &want.LogBucket, S3BucketPrefix: &want.LogPrefix, EmitInterval: &want.LogInterval}
	}
	if want.Draining {
		attributes.ConnectionDraining.Timeout = &want.DrainingTimeout
	}
	return b.run.Change("set the attributes of "+b.title, func() error {
		_, err := b.run.ELB.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{LoadBalancerName: b.name, LoadBalancerAttributes: attributes})
		return err
	})
}

func (b *Balancer) syncHealthCheck(ctx context.Context) error {
	want := b.run.Want.Health
	if healthMatches(b.actual.HealthCheck, want) {
		return nil
	}
	target := healthTarget(want)
	return b.run.Change("set the health check of "+b.title+" to "+target, func() error {
		_, err := b.run.ELB.ConfigureHealthCheck(ctx, &elb.ConfigureHealthCheckInput{LoadBalancerName: b.name, HealthCheck: &types.HealthCheck{
			Target: &target, Interval: &want.Interval, Timeout: &want.Timeout, HealthyThreshold: &want.Healthy, UnhealthyThreshold: &want.Unhealthy,
		}})
		return err
	})
}

// syncInstances registers new instances before it deregisters old ones, so that
// capacity does not drop in between.
func (b *Balancer) syncInstances(ctx context.Context, pool *targets.Pool) targets.Destinations {
	present := sets.New[string]()
	for _, instance := range b.actual.Instances {
		present.Insert(aws.ToString(instance.InstanceId))
	}
	pool.KeepUnidentified(ctx, present)
	add, remove := pool.Diff(model.Classic, present, nil)
	b.run.RecordError(pool.Register(ctx, model.Classic, b.title, add, func(ids []string) error {
		_, err := b.run.ELB.RegisterInstancesWithLoadBalancer(ctx, &elb.RegisterInstancesWithLoadBalancerInput{LoadBalancerName: b.name, Instances: sdkInstances(ids)})
		return err
	}))
	for batch := range slices.Chunk(remove, targets.BatchSize) {
		b.run.RecordError(b.run.ChangeTargets("deregister "+reconcile.Summarize(batch)+" from "+b.title, func() error {
			_, err := b.run.ELB.DeregisterInstancesFromLoadBalancer(ctx, &elb.DeregisterInstancesFromLoadBalancerInput{LoadBalancerName: b.name, Instances: sdkInstances(batch)})
			return err
		}))
	}
	b.run.RecordError(pool.PendingError(model.Classic, present))
	return pool.Destinations(present)
}

func sdkInstances(ids []string) []types.Instance {
	instances := make([]types.Instance, len(ids))
	for i := range ids {
		instances[i].InstanceId = &ids[i]
	}
	return instances
}
