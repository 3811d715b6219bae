package chaos

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func (a *awsReader) loadBalancers(ctx context.Context, foreign []object) ([]loadBalancer, error) {
	isForeign := func(name *string) bool {
		return slices.ContainsFunc(foreign, func(o object) bool { return o.id == *name })
	}
	_, rules, err := a.securityGroups(ctx)
	if err != nil {
		return nil, err
	}
	classics, err := a.Classic.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})
	if err != nil {
		return nil, err
	}
	networks, err := a.Network.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
	if err != nil {
		return nil, err
	}

	var balancers []loadBalancer
	for _, description := range classics.LoadBalancerDescriptions {
		if !isForeign(description.LoadBalancerName) {
			balancers = append(balancers, a.classicBalancer(description, rules))
		}
	}
	for _, description := range networks.LoadBalancers {
		if isForeign(description.LoadBalancerName) {
			continue
		}
		balancer, err := a.networkBalancer(ctx, description, rules)
		if err != nil {
			return nil, err
		}
		balancers = append(balancers, balancer)
	}
	return balancers, nil
}

func (a *awsReader) classicBalancer(description elbtypes.LoadBalancerDescription, rules []ingressRule) loadBalancer {
	var targets []string
	for _, instance := range description.Instances {
		targets = append(targets, *instance.InstanceId)
	}
	slices.Sort(targets)
	balancer := loadBalancer{kind: classicBalancer, service: *description.LoadBalancerName}
	for _, entry := range description.ListenerDescriptions {
		l := listener{address: *description.DNSName, port: entry.Listener.LoadBalancerPort, nodePort: *entry.Listener.InstancePort, targets: targets}
		if overlaps(admitted(rules, []string{a.NodeGroup}, l.nodePort), description.SecurityGroups) {
			l.sources = admitted(rules, description.SecurityGroups, l.port)
		}
		balancer.listeners = append(balancer.listeners, l)
	}
	return balancer
}

func (a *awsReader) networkBalancer(ctx context.Context, description elbv2types.LoadBalancer, rules []ingressRule) (loadBalancer, error) {
	balancer := loadBalancer{kind: networkBalancer, service: *description.LoadBalancerName}
	listeners, err := a.Network.DescribeListeners(ctx, &elbv2.DescribeListenersInput{LoadBalancerArn: description.LoadBalancerArn})
	if err != nil {
		return balancer, err
	}
	// No client comes in by a rule for health checks, or by one for another load balancer's group.
	rules = slices.DeleteFunc(slices.Clone(rules), func(r ingressRule) bool {
		match := ruleDescription.FindStringSubmatch(r.description)
		otherGroup := strings.HasPrefix(r.source, "sg-") && !slices.Contains(description.SecurityGroups, r.source)
		return otherGroup || match != nil && match[1] == "health"
	})
	for _, entry := range listeners.Listeners {
		l := listener{address: *description.DNSName, port: aws.ToInt32(entry.Port)}
		l.nodePort, l.targets, err = a.readTargets(ctx, entry.DefaultActions[0].TargetGroupArn)
		if err != nil {
			return balancer, err
		}
		// An NLB keeps the client's address, so the Nodes' group filters clients too.
		l.sources = admitted(rules, []string{a.NodeGroup}, l.nodePort)
		if len(description.SecurityGroups) > 0 {
			l.sources = behindGroups(l.sources, description.SecurityGroups, admitted(rules, description.SecurityGroups, l.port))
		}
		balancer.listeners = append(balancer.listeners, l)
	}
	return balancer, nil
}

// behindGroups returns the ranges that pass both an NLB's groups and the Nodes'.
func behindGroups(atNodes, groups, atBalancer []string) []string {
	if overlaps(atNodes, groups) || slices.Contains(atNodes, anywhere) {
		return atBalancer
	}
	return slices.DeleteFunc(atNodes, func(source string) bool {
		return !slices.Contains(atBalancer, source) && !slices.Contains(atBalancer, anywhere)
	})
}

func (a *awsReader) readTargets(ctx context.Context, group *string) (nodePort int32, targets []string, err error) {
	groups, err := a.Network.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{TargetGroupArns: []string{aws.ToString(group)}})
	if err != nil {
		return 0, nil, err
	}
	health, err := a.Network.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: group})
	if err != nil {
		return 0, nil, err
	}
	for _, target := range health.TargetHealthDescriptions {
		// A draining target has been deregistered.
		if target.TargetHealth == nil || target.TargetHealth.State != elbv2types.TargetHealthStateEnumDraining {
			targets = append(targets, *target.Target.Id)
		}
	}
	slices.Sort(targets)
	return aws.ToInt32(groups.TargetGroups[0].Port), targets, nil
}

// admitted returns the sources, sorted, that some of the groups let reach a TCP port.
func admitted(rules []ingressRule, groups []string, port int32) []string {
	var sources []string
	for _, rule := range rules {
		if slices.Contains(groups, rule.group) && (rule.protocol == "-1" || rule.protocol == "tcp" && rule.port == port) {
			sources = append(sources, rule.source)
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

func overlaps(these, those []string) bool {
	return slices.ContainsFunc(these, func(s string) bool { return slices.Contains(those, s) })
}
