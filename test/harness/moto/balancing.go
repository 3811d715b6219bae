package moto

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// Balancing is an Account that is ready for load balancers. Its own Subnets are
// private, and it has a public one in each of their zones.
type Balancing struct {
	*Account

	// Classic and Network reach the account without passing Proxy.
	Classic *elb.Client
	Network *elbv2.Client

	// PublicSubnets holds subnet IDs by zone. Their Name tags are "public-ZONE".
	PublicSubnets map[string]string

	// NodeGroup is the cluster-tagged security group, named "nodes", of LaunchNodes.
	NodeGroup string

	mender *mender
}

// ForLoadBalancers builds the network, and from now on mends the answers in
// which moto differs from AWS. Call it once, before any load balancer exists.
func (a *Account) ForLoadBalancers(ctx context.Context) (*Balancing, error) {
	b := &Balancing{Account: a, Classic: elb.NewFromConfig(a.SDK), Network: elbv2.NewFromConfig(a.SDK), PublicSubnets: map[string]string{}}
	b.mender = &mender{balancers: map[string]*notes{}}
	a.direct.Add(faultproxy.Rule{Fault: b.mender.fault})

	s := &script{ctx: ctx, account: a}
	gateway := s.call("CreateInternetGateway").text("internetGatewayId")
	s.call("AttachInternetGateway", "InternetGatewayId", gateway, "VpcId", a.VPC)
	table := s.call("CreateRouteTable", "VpcId", a.VPC).text("routeTableId")
	s.call("CreateRoute", "RouteTableId", table, "DestinationCidrBlock", "0.0.0.0/0", "GatewayId", gateway)
	for i, zone := range []string{a.Region + "a", a.Region + "b"} {
		subnet := s.call("CreateSubnet", "VpcId", a.VPC, "AvailabilityZone", zone, "CidrBlock", fmt.Sprintf("10.0.%d.0/24", 128+i)).text("subnetId")
		s.call("AssociateRouteTable", "RouteTableId", table, "SubnetId", subnet)
		s.tag(subnet, a.ClusterTag(), "shared", "kubernetes.io/role/elb", "1", "Name", "public-"+zone)
		s.tag(a.Subnets[zone], "kubernetes.io/role/internal-elb", "1", "Name", "private-"+zone)
		b.PublicSubnets[zone] = subnet
	}
	b.NodeGroup = s.securityGroup("nodes")
	s.tag(b.NodeGroup, a.ClusterTag(), "owned")
	// An operator's rule, which every load balancer must leave alone.
	s.call("AuthorizeSecurityGroupIngress", "GroupId", b.NodeGroup, "IpPermissions.1.IpProtocol", "tcp",
		"IpPermissions.1.FromPort", "22", "IpPermissions.1.ToPort", "22", "IpPermissions.1.IpRanges.1.CidrIp", "192.0.2.0/24")

	// moto imports each API on first use, which would count against a caller's timeout.
	_, classicErr := a.query(ctx, apiClassic(), "DescribeLoadBalancers")
	_, networkErr := a.query(ctx, apiNetwork(), "DescribeLoadBalancers")
	if err := errors.Join(s.err, classicErr, networkErr); err != nil {
		return nil, fmt.Errorf("prepare for load balancers: %w", err)
	}
	return b, nil
}

// LaunchNodes starts cluster-tagged instances in zone a, in one request. With no
// groups given they are in NodeGroup.
func (b *Balancing) LaunchNodes(ctx context.Context, count int, groups ...string) ([]awsaccess.Host, error) {
	pairs := []string{
		"ImageId", "ami-12345678", "InstanceType", "m5.large", "SubnetId", b.Subnet, "Placement.AvailabilityZone", b.Region + "a",
		"MinCount", strconv.Itoa(count), "MaxCount", strconv.Itoa(count), "TagSpecification.1.ResourceType", "instance",
		"TagSpecification.1.Tag.1.Key", b.ClusterTag(), "TagSpecification.1.Tag.1.Value", "owned",
	}
	if len(groups) == 0 {
		groups = []string{b.NodeGroup}
	}
	for i, group := range groups {
		pairs = append(pairs, fmt.Sprintf("SecurityGroupId.%d", i+1), group)
	}
	reservation, err := b.query(ctx, apiEC2(), "RunInstances", pairs...)
	if err != nil {
		return nil, err
	}
	var hosts []awsaccess.Host
	for _, instance := range reservation.find("instancesSet").Children {
		hosts = append(hosts, awsaccess.Host{
			ID: instance.text("instanceId"), Zone: b.Region + "a",
			PrivateIP: instance.text("privateIpAddress"), PrivateDNSName: instance.text("privateDnsName"),
		})
	}
	return hosts, nil
}

// NewSecurityGroup creates a group with no tags and no ingress, and returns its ID.
func (b *Balancing) NewSecurityGroup(ctx context.Context, name string) (string, error) {
	s := &script{ctx: ctx, account: b.Account}
	id := s.securityGroup(name)
	return id, s.err
}

// NewAddress allocates an Elastic IP and returns its allocation ID.
func (b *Balancing) NewAddress(ctx context.Context) (string, error) {
	s := &script{ctx: ctx, account: b.Account}
	id := s.call("AllocateAddress", "Domain", "vpc").text("allocationId")
	return id, s.err
}

// NewCertificate uploads a server certificate to IAM and returns its ARN.
func (b *Balancing) NewCertificate(ctx context.Context, name string) (string, error) {
	uploaded, err := b.query(ctx, api{"iam", "2010-05-08"}, "UploadServerCertificate",
		"ServerCertificateName", name, "CertificateBody", "simulated", "PrivateKey", "simulated")
	if err != nil {
		return "", err
	}
	return uploaded.text("Arn"), nil
}

// script makes calls until one fails, and keeps that error.
type script struct {
	ctx     context.Context
	account *Account
	err     error
}

func (s *script) ask(api api, action string, pairs ...string) *element {
	if s.err != nil {
		return &element{}
	}
	var result *element
	if result, s.err = s.account.query(s.ctx, api, action, pairs...); s.err != nil {
		return &element{}
	}
	return result
}

func (s *script) call(action string, pairs ...string) *element {
	return s.ask(apiEC2(), action, pairs...)
}

func (s *script) securityGroup(name string) string {
	return s.call("CreateSecurityGroup", "VpcId", s.account.VPC, "GroupName", name, "GroupDescription", name).text("groupId")
}

func (s *script) tag(id string, keysAndValues ...string) {
	pairs := []string{"ResourceId.1", id}
	for i, text := range keysAndValues {
		pairs = append(pairs, fmt.Sprintf("Tag.%d.%s", i/2+1, []string{"Key", "Value"}[i%2]), text)
	}
	s.call("CreateTags", pairs...)
}
