package moto_test

import (
	"errors"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"

	"github.com/multiccm/multiccm/test/harness/moto"
)

// Other tests pass by not meeting these refusals, so this one shows that they happen.
func TestBalancingRefusesWhatAWSRefuses(t *testing.T) {
	var server moto.Shared
	t.Cleanup(server.Close)
	ctx := t.Context()
	expect := func(what, wantCode string, err error) {
		t.Helper()
		var refusal smithy.APIError
		if wantCode == "" && err != nil || wantCode != "" && (!errors.As(err, &refusal) || refusal.ErrorCode() != wantCode) {
			t.Fatalf("%s: got %v, want the code %q", what, err, wantCode)
		}
	}
	b, err := server.Account(t, moto.AccountOptions{}).ForLoadBalancers(ctx)
	expect("preparing the account", "", err)
	group, err := b.NewSecurityGroup(ctx, "front")
	expect("creating a security group", "", err)

	balancer := &elbv2.CreateLoadBalancerInput{
		Name: aws.String("shop"), Type: types.LoadBalancerTypeEnumNetwork, Subnets: []string{b.Subnet}, SecurityGroups: []string{group},
	}
	first, err := b.Network.CreateLoadBalancer(ctx, balancer)
	expect("creating an NLB", "", err)
	arn := first.LoadBalancers[0].LoadBalancerArn
	second, err := b.Network.CreateLoadBalancer(ctx, balancer)
	expect("creating it again", "", err)
	if got := *second.LoadBalancers[0].LoadBalancerArn; got != *arn {
		t.Errorf("a repeated create gave %s, want %s", got, *arn)
	}
	balancer.Scheme = types.LoadBalancerSchemeEnumInternal
	_, err = b.Network.CreateLoadBalancer(ctx, balancer)
	expect("creating it with another scheme", "DuplicateLoadBalancerName", err)

	pool, err := b.Network.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
		Name: aws.String("pool"), Protocol: types.ProtocolEnumTcp, Port: aws.Int32(30080), VpcId: &b.VPC,
	})
	expect("creating a target group", "", err)
	listener := &elbv2.CreateListenerInput{
		LoadBalancerArn: arn, Protocol: types.ProtocolEnumTcp, Port: aws.Int32(80),
		DefaultActions: []types.Action{{Type: types.ActionTypeEnumForward, TargetGroupArn: pool.TargetGroups[0].TargetGroupArn}},
	}
	for range 2 {
		_, err = b.Network.CreateListener(ctx, listener)
		expect("creating a listener", "", err)
	}
	listener.Protocol = types.ProtocolEnumTls
	_, err = b.Network.CreateListener(ctx, listener)
	expect("creating another listener on the port", "DuplicateListener", err)

	b.EnforceStockPolicy()
	viaProxy := func(o *elbv2.Options) { o.BaseEndpoint = &b.URL }
	_, err = b.Network.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{*arn}}, viaProxy)
	expect("reading tags under the stock policy", "AccessDenied", err)

	_, err = b.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &group})
	expect("deleting the NLB's security group", "DependencyViolation", err)
	_, err = b.Network.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: arn}, viaProxy)
	expect("deleting the NLB under the stock policy", "", err)
	_, err = b.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &group})
	expect("deleting the freed security group", "", err)

	if writes := b.Writes(); len(writes) != 1 || writes[0].Operation != "DeleteLoadBalancer" {
		t.Errorf("got the writes %v, want only DeleteLoadBalancer", writes)
	}
}
