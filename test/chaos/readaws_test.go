package chaos

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// These are the stock CCM's conventions, which both programs must keep.
var (
	groupName       = regexp.MustCompile(`^k8s-(?:elb-(\w+)|default-([a-z]+)-\w+)$`)
	ruleDescription = regexp.MustCompile(`^kubernetes\.io/rule/nlb/(client|health)=(\w+)$`)
)

// awsReader is the cloudReader of a moto account.
type awsReader struct {
	*moto.Balancing
	router *moto.Router
	table  string
	// hops holds the instance that each destination led to at the last reading.
	// EC2 stops showing it when the instance is terminated.
	hops map[string]string
}

func (*awsReader) describe(call faultproxy.Call) *cloudCall {
	described := &cloudCall{operation: call.Operation, class: balancerWrite}
	switch {
	// The other listings of route tables are to tell public subnets from private ones.
	case call.Operation == "DescribeRouteTables" && call.Form.Get("Filter.1.Name") == "tag-key":
		return &cloudCall{operation: call.Operation, listsRoutes: true}
	case strings.HasPrefix(call.Operation, "Describe") || strings.HasPrefix(call.Operation, "Get"):
		return nil
	case strings.HasSuffix(call.Operation, "Route") || call.Form.Has("SourceDestCheck.Value"):
		described.class = routeWrite
	}
	for key := range call.Form {
		value := call.Form.Get(key)
		if strings.HasPrefix(value, "arn:") {
			described.names = append(described.names, strings.Split(value, "/")...)
		} else {
			described.names = append(described.names, value)
		}
	}
	if subject := cmp.Or(call.Form.Get("DestinationCidrBlock"), call.Form.Get("LoadBalancerName"), call.Form.Get("Name")); subject != "" {
		described.operation += " " + subject
	}
	return described
}

// objects reads no more than a write can have changed, as moto is slow.
func (a *awsReader) objects(ctx context.Context, write *faultproxy.Call) (map[objectKind][]object, error) {
	found := map[objectKind][]object{}
	for _, listing := range []struct {
		// suffixes are those of the operations that can change the listing.
		suffixes []string
		read     func(context.Context, map[objectKind][]object) error
	}{
		{[]string{"CreateLoadBalancer", "DeleteLoadBalancer"}, a.readBalancers},
		{[]string{"CreateTargetGroup", "DeleteTargetGroup"}, a.readTargetGroups},
		{[]string{"SecurityGroup", "Ingress", "SecurityGroupRules"}, a.readSecurityGroups},
		{[]string{"Route"}, a.readRoutes},
	} {
		needed := write == nil
		for _, suffix := range listing.suffixes {
			needed = needed || strings.HasSuffix(write.Operation, suffix)
		}
		if !needed {
			continue
		}
		if err := listing.read(ctx, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (a *awsReader) readBalancers(ctx context.Context, found map[objectKind][]object) error {
	classics, err := a.Classic.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})
	if err != nil {
		return err
	}
	networks, err := a.Network.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
	if err != nil {
		return err
	}
	found[classicBalancer], found[networkBalancer] = nil, nil
	add := func(kind objectKind, name string) {
		found[kind] = append(found[kind], object{kind: kind, id: name, handle: name, service: name})
	}
	for _, balancer := range classics.LoadBalancerDescriptions {
		add(classicBalancer, *balancer.LoadBalancerName)
	}
	for _, balancer := range networks.LoadBalancers {
		add(networkBalancer, *balancer.LoadBalancerName)
	}
	return nil
}

func (a *awsReader) readTargetGroups(ctx context.Context, found map[objectKind][]object) error {
	out, err := a.Network.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{})
	if err != nil {
		return err
	}
	found[targetGroup] = nil
	for _, group := range out.TargetGroups {
		name := *group.TargetGroupName
		found[targetGroup] = append(found[targetGroup], object{
			kind: targetGroup, id: name, handle: name, service: serviceOfGroup(name), port: aws.ToInt32(group.Port),
		})
	}
	return nil
}

// serviceOfGroup takes the name of a target group or a security group.
func serviceOfGroup(name string) string {
	match := groupName.FindStringSubmatch(name)
	if match == nil {
		return ""
	}
	return cmp.Or(match[1], match[2])
}

// ingressRule is one source of a security group's permission.
type ingressRule struct {
	group, protocol string
	port            int32
	// source is a range or a group's ID.
	source, description string
}

// securityGroups returns the names of the VPC's groups by ID, and their rules.
func (a *awsReader) securityGroups(ctx context.Context) (map[string]string, []ingressRule, error) {
	out, err := a.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{{Name: aws.String("vpc-id"), Values: []string{a.VPC}}},
	})
	if err != nil {
		return nil, nil, err
	}
	names := map[string]string{}
	var rules []ingressRule
	for _, group := range out.SecurityGroups {
		names[*group.GroupId] = *group.GroupName
		for _, permission := range group.IpPermissions {
			add := func(source, description *string) {
				rules = append(rules, ingressRule{
					*group.GroupId, *permission.IpProtocol, aws.ToInt32(permission.FromPort), aws.ToString(source), aws.ToString(description),
				})
			}
			for _, source := range permission.IpRanges {
				add(source.CidrIp, source.Description)
			}
			for _, source := range permission.UserIdGroupPairs {
				add(source.GroupId, source.Description)
			}
		}
	}
	return names, rules, nil
}

func (a *awsReader) readSecurityGroups(ctx context.Context, found map[objectKind][]object) error {
	names, rules, err := a.securityGroups(ctx)
	found[securityGroup], found[securityRule] = nil, nil
	for id, name := range names {
		// The product may write to the Nodes' group. What it does there shows in the rules.
		if id != a.NodeGroup {
			found[securityGroup] = append(found[securityGroup], object{kind: securityGroup, id: name + " " + id, handle: id, service: serviceOfGroup(name)})
		}
	}
	for _, rule := range rules {
		found[securityRule] = append(found[securityRule], rule.object(names))
	}
	return err
}

func (r ingressRule) object(groupNames map[string]string) object {
	sourceName, fromGroup := groupNames[r.source]
	o := object{
		kind:    securityRule,
		id:      fmt.Sprintf("%s/%d from %s in %s %s %q", r.protocol, r.port, cmp.Or(sourceName, r.source), groupNames[r.group], r.group, r.description),
		service: cmp.Or(serviceOfGroup(groupNames[r.group]), serviceOfGroup(sourceName)),
	}
	if match := ruleDescription.FindStringSubmatch(r.description); match != nil {
		o.service = match[2]
		if match[1] == "health" {
			return o // Its source is a subnet, and its port need not be the Service's.
		}
	}
	if r.protocol == "tcp" && !fromGroup {
		o.port = r.port
	}
	if !fromGroup {
		o.source = r.source
	}
	return o
}

func (a *awsReader) readRoutes(ctx context.Context, found map[objectKind][]object) error {
	routes, err := a.router.Routes(ctx, a.table)
	if err != nil {
		return err
	}
	hops := map[string]string{}
	found[awsRoute] = nil
	for _, route := range routes {
		destination := aws.ToString(route.DestinationCidrBlock)
		hop := cmp.Or(aws.ToString(route.InstanceId), a.hops[destination])
		hops[destination] = hop
		found[awsRoute] = append(found[awsRoute], object{
			kind: awsRoute, id: destination + " to " + hop, handle: destination, destination: destination, hop: hop,
		})
	}
	a.hops = hops
	return nil
}
