package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// EC2 is the actions of the SDK's client that the backend calls.
//
// It does not hold the client, because Go's linker keeps every method of a type that
// reflection can reach. EC2's other 700 actions would be a fifth of the program.
type EC2 struct {
	AuthorizeSecurityGroupIngress   action[ec2.AuthorizeSecurityGroupIngressInput, ec2.AuthorizeSecurityGroupIngressOutput]
	CreateRoute                     action[ec2.CreateRouteInput, ec2.CreateRouteOutput]
	CreateSecurityGroup             action[ec2.CreateSecurityGroupInput, ec2.CreateSecurityGroupOutput]
	CreateTags                      action[ec2.CreateTagsInput, ec2.CreateTagsOutput]
	DeleteRoute                     action[ec2.DeleteRouteInput, ec2.DeleteRouteOutput]
	DeleteSecurityGroup             action[ec2.DeleteSecurityGroupInput, ec2.DeleteSecurityGroupOutput]
	DeleteTags                      action[ec2.DeleteTagsInput, ec2.DeleteTagsOutput]
	DescribeAvailabilityZones       action[ec2.DescribeAvailabilityZonesInput, ec2.DescribeAvailabilityZonesOutput]
	DescribeInstanceTopology        action[ec2.DescribeInstanceTopologyInput, ec2.DescribeInstanceTopologyOutput]
	DescribeInstances               action[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	DescribeNetworkInterfaces       action[ec2.DescribeNetworkInterfacesInput, ec2.DescribeNetworkInterfacesOutput]
	DescribeRouteTables             action[ec2.DescribeRouteTablesInput, ec2.DescribeRouteTablesOutput]
	DescribeSecurityGroupRules      action[ec2.DescribeSecurityGroupRulesInput, ec2.DescribeSecurityGroupRulesOutput]
	DescribeSecurityGroups          action[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput]
	DescribeSubnets                 action[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput]
	ModifyInstanceAttribute         action[ec2.ModifyInstanceAttributeInput, ec2.ModifyInstanceAttributeOutput]
	ModifyNetworkInterfaceAttribute action[ec2.ModifyNetworkInterfaceAttributeInput, ec2.ModifyNetworkInterfaceAttributeOutput]
	RevokeSecurityGroupIngress      action[ec2.RevokeSecurityGroupIngressInput, ec2.RevokeSecurityGroupIngressOutput]
}

type action[Input, Output any] func(context.Context, *Input, ...func(*ec2.Options)) (*Output, error)

func newEC2(config aws.Config, options ...func(*ec2.Options)) *EC2 {
	client := ec2.NewFromConfig(config, options...)
	return &EC2{
		AuthorizeSecurityGroupIngress:   client.AuthorizeSecurityGroupIngress,
		CreateRoute:                     client.CreateRoute,
		CreateSecurityGroup:             client.CreateSecurityGroup,
		CreateTags:                      client.CreateTags,
		DeleteRoute:                     client.DeleteRoute,
		DeleteSecurityGroup:             client.DeleteSecurityGroup,
		DeleteTags:                      client.DeleteTags,
		DescribeAvailabilityZones:       client.DescribeAvailabilityZones,
		DescribeInstanceTopology:        client.DescribeInstanceTopology,
		DescribeInstances:               client.DescribeInstances,
		DescribeNetworkInterfaces:       client.DescribeNetworkInterfaces,
		DescribeRouteTables:             client.DescribeRouteTables,
		DescribeSecurityGroupRules:      client.DescribeSecurityGroupRules,
		DescribeSecurityGroups:          client.DescribeSecurityGroups,
		DescribeSubnets:                 client.DescribeSubnets,
		ModifyInstanceAttribute:         client.ModifyInstanceAttribute,
		ModifyNetworkInterfaceAttribute: client.ModifyNetworkInterfaceAttribute,
		RevokeSecurityGroupIngress:      client.RevokeSecurityGroupIngress,
	}
}
