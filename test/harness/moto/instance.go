package moto

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
)

// InstanceOptions describes an instance. The zero value is a cluster-tagged
// m5.large in zone a, with one private address.
type InstanceOptions struct {
	Type, Zone string
	Untagged   bool
	PublicIP   bool

	// ExtraInterfaces are attached after the first. Each interface gets
	// SecondaryIPs more IPv4 addresses, and with IPv6 one of those.
	ExtraInterfaces, SecondaryIPs int32
	IPv6                          bool
}

// Launch starts one instance.
func (a *Account) Launch(ctx context.Context, options InstanceOptions) (awsaccess.Host, error) {
	zone := cmp.Or(options.Zone, a.Region+"a")
	subnet, ok := a.Subnets[zone]
	if !ok {
		return awsaccess.Host{}, fmt.Errorf("launch an instance: no subnet in zone %s", zone)
	}
	input := &ec2.RunInstancesInput{
		ImageId:      aws.String("ami-12345678"),
		InstanceType: types.InstanceType(cmp.Or(options.Type, "m5.large")),
		MinCount:     aws.Int32(1),
		MaxCount:     aws.Int32(1),
		Placement:    &types.Placement{AvailabilityZone: &zone},
	}
	for device := range options.ExtraInterfaces + 1 {
		input.NetworkInterfaces = append(input.NetworkInterfaces, types.InstanceNetworkInterfaceSpecification{
			DeviceIndex: aws.Int32(device), SubnetId: &subnet, AssociatePublicIpAddress: aws.Bool(options.PublicIP && device == 0),
		})
	}
	if !options.Untagged {
		input.TagSpecifications = a.clusterTags(types.ResourceTypeInstance)
	}
	out, err := a.EC2.RunInstances(ctx, input)
	if err != nil {
		return awsaccess.Host{}, fmt.Errorf("launch an instance: %w", err)
	}

	instance := out.Instances[0]
	for _, eni := range instance.NetworkInterfaces {
		if err := a.addAddresses(ctx, eni.NetworkInterfaceId, options); err != nil {
			return awsaccess.Host{}, fmt.Errorf("add addresses: %w", err)
		}
	}
	return awsaccess.Host{
		ID:             aws.ToString(instance.InstanceId),
		Zone:           zone,
		PrivateIP:      aws.ToString(instance.PrivateIpAddress),
		PrivateDNSName: aws.ToString(instance.PrivateDnsName),
	}, nil
}

func (a *Account) addAddresses(ctx context.Context, eni *string, options InstanceOptions) error {
	if options.SecondaryIPs > 0 {
		input := &ec2.AssignPrivateIpAddressesInput{NetworkInterfaceId: eni, SecondaryPrivateIpAddressCount: &options.SecondaryIPs}
		if _, err := a.EC2.AssignPrivateIpAddresses(ctx, input); err != nil {
			return err
		}
	}
	if !options.IPv6 {
		return nil
	}
	address := fmt.Sprintf("2001:db8::%x", a.ipv6.Add(1))
	_, err := a.EC2.AssignIpv6Addresses(ctx, &ec2.AssignIpv6AddressesInput{NetworkInterfaceId: eni, Ipv6Addresses: []string{address}})
	return err
}

// Stop stops instances at once.
func (a *Account) Stop(ctx context.Context, ids ...string) error {
	_, err := a.EC2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids})
	return err
}

// Resume starts stopped instances at once.
func (a *Account) Resume(ctx context.Context, ids ...string) error {
	_, err := a.EC2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: ids})
	return err
}

// Terminate terminates instances at once. moto lists them for ever after.
func (a *Account) Terminate(ctx context.Context, ids ...string) error {
	_, err := a.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	return err
}
