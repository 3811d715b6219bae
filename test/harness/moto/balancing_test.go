package moto_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
	testingclock "k8s.io/utils/clock/testing"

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

	listeners, err := b.Network.DescribeListeners(ctx, &elbv2.DescribeListenersInput{LoadBalancerArn: arn})
	expect("listing listeners", "", err)
	_, err = b.Network.ModifyListener(ctx, &elbv2.ModifyListenerInput{ListenerArn: listeners.Listeners[0].ListenerArn, Protocol: types.ProtocolEnumTls})
	expect("turning on TLS without a policy", "ValidationError", err)
	_, err = b.Network.SetSecurityGroups(ctx, &elbv2.SetSecurityGroupsInput{LoadBalancerArn: arn, SecurityGroups: []string{"sg-0123456789abcdef0"}})
	expect("attaching a group that does not exist", "InvalidSecurityGroup", err)
	_, err = b.Network.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: slices.Repeat([]string{*arn}, 21)})
	expect("reading the tags of 21 resources", "ValidationError", err)
	bare, err := b.Network.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{Name: aws.String("bare"), Type: balancer.Type, Subnets: balancer.Subnets})
	expect("creating an NLB without groups", "", err)
	_, err = b.Network.SetSecurityGroups(ctx, &elbv2.SetSecurityGroupsInput{LoadBalancerArn: bare.LoadBalancers[0].LoadBalancerArn, SecurityGroups: []string{group}})
	expect("giving it one", "InvalidConfigurationRequest", err)

	b.SetLimits(moto.Limits{Clock: testingclock.NewFakeClock(time.Now()), Throttle: true, PageSize: 1})
	for range 40 {
		page, err := b.Network.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
		expect("a read within the bucket", "", err)
		if len(page.LoadBalancers) != 1 || page.NextMarker == nil {
			t.Fatalf("got a page of %d with the marker %v, want one load balancer and a marker", len(page.LoadBalancers), page.NextMarker)
		}
	}
	_, err = b.Network.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{}, func(o *elbv2.Options) { o.RetryMaxAttempts = 1 })
	expect("another read of the same API", "Throttling", err)
	_, err = b.Network.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: arn}, func(o *elbv2.Options) { o.RetryMaxAttempts = 1 })
	expect("a write to the same API", "Throttling", err)
	b.SetLimits(moto.Limits{})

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
