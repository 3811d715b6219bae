package network

import (
	"context"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

const (
	crossZoneAttribute = "load_balancing.cross_zone.enabled"
	logAttribute       = "access_logs.s3.enabled"
	logBucketAttribute = "access_logs.s3.bucket"
	logPrefixAttribute = "access_logs.s3.prefix"
)

func (b *Balancer) syncAttributes(ctx context.Context) error {
	have := map[string]string{crossZoneAttribute: "false", logAttribute: "false", logPrefixAttribute: ""}
	if b.exists {
		out, err := b.run.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: b.actual.LoadBalancerArn})
		if err != nil {
			return cloud.Explain(err)
		}
		for _, attribute := range out.Attributes {
			have[aws.ToString(attribute.Key)] = aws.ToString(attribute.Value)
		}
	}
	a := b.run.Want.Attributes
	want := map[string]string{crossZoneAttribute: strconv.FormatBool(a.CrossZone), logAttribute: strconv.FormatBool(a.Log)}
	if a.Log {
		want[logBucketAttribute], want[logPrefixAttribute] = a.LogBucket, a.LogPrefix
	}
	changes := reconcile.Pairs(reconcile.Missing(want, have), func(key, value *string) types.LoadBalancerAttribute {
		return types.LoadBalancerAttribute{Key: key, Value: value}
	})
	if len(changes) == 0 {
		return nil
	}
	return b.run.Change("set the attributes of "+b.title, func() error {
		_, err := b.run.ELBv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{LoadBalancerArn: b.actual.LoadBalancerArn, Attributes: changes})
		return err
	})
}

// syncGroupAttributes applies the target-group-attributes annotation. Without it no
// call is made, as the stock IAM policy does not allow these calls.
func (b *Balancer) syncGroupAttributes(ctx context.Context, g *group) error {
	want, have := b.run.Want.TargetGroupAttributes, map[string]string{}
	if len(want) > 0 && !g.isNew {
		out, err := b.run.ELBv2.DescribeTargetGroupAttributes(ctx, &elbv2.DescribeTargetGroupAttributesInput{TargetGroupArn: &g.arn})
		if err != nil {
			return cloud.Explain(err)
		}
		for _, attribute := range out.Attributes {
			have[aws.ToString(attribute.Key)] = aws.ToString(attribute.Value)
		}
	}
	input := &elbv2.ModifyTargetGroupAttributesInput{TargetGroupArn: &g.arn}
	input.Attributes = reconcile.Pairs(reconcile.Missing(want, have), func(key, value *string) types.TargetGroupAttribute {
		return types.TargetGroupAttribute{Key: key, Value: value}
	})
	if len(input.Attributes) == 0 {
		return nil
	}
	return b.run.Change("set the attributes of "+g.String(), func() error {
		_, err := b.run.ELBv2.ModifyTargetGroupAttributes(ctx, input)
		return err
	})
}
