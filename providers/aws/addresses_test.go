package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

// busyInstance lists its interfaces in the worst order.
func busyInstance() ec2double.Instance {
	return ec2double.Instance{
		Host:     awsaccess.Host{PrivateIP: "10.9.0.9", PrivateDNSName: "ip-10-9-0-9.ec2.internal"},
		PublicIP: "203.0.113.7", PublicDNSName: "public.example",
		Interfaces: []ec2double.Interface{
			{Device: 2, IPv4: []string{"10.9.2.1"}},
			{Device: 3, IPv4: []string{"10.9.3.1"}, IPv6: []string{"2001:db8::3"}, Detached: true},
			{Device: 1, IPv4: []string{"10.9.1.1"}, IPv6: []string{"2001:db8:0:0:0:0:0:11"}},
			{Device: 0, IPv4: []string{"10.9.0.9", "10.9.0.2"}, IPv6: []string{"2001:db8::9", "2001:db8::2"}},
		},
	}
}

func spell(addresses []v1.NodeAddress) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, string(address.Type)+" "+address.Address)
	}
	return texts
}

func TestInstanceAddresses(t *testing.T) {
	v4 := []string{
		"InternalIP 10.9.0.9", "InternalIP 10.9.0.2", "InternalIP 10.9.1.1", "InternalIP 10.9.2.1", "ExternalIP 203.0.113.7",
		"InternalDNS ip-10-9-0-9.ec2.internal", "Hostname ip-10-9-0-9.ec2.internal", "ExternalDNS public.example",
	}
	v6 := []string{"InternalIP 2001:db8::9", "InternalIP 2001:db8::11"}
	cards := ec2double.Instance{Host: awsaccess.Host{PrivateDNSName: "name"}, Interfaces: []ec2double.Interface{
		{Card: 1, IPv4: []string{"10.0.1.1"}}, {Card: 2}, {Card: 0, IPv4: []string{"10.0.0.1"}},
	}}
	for _, test := range []struct {
		name, families string
		instance       ec2double.Instance
		want           []string
	}{
		{"IPv4 by default", "", busyInstance(), v4},
		{"IPv6 alone has no names", "ipv6", busyInstance(), v6},
		{"IPv4 first", "ipv4, ipv6", busyInstance(), append(v4, v6...)},
		{"IPv6 first", "ipv6, ipv4", busyInstance(), append(v6, v4...)},
		{"the first network card comes first", "", cards, []string{"InternalIP 10.0.0.1", "InternalIP 10.0.1.1", "InternalDNS name", "Hostname name"}},
		{"a family that the instance lacks", "ipv6", cards, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t, "NodeIPFamilies = "+test.families)
			result := f.expect(known(f.Launch(test.instance)), providers.Running)[0]
			expectEqual(t, "addresses", test.want, spell(result.Machine.Addresses))
		})
	}
}

func TestPrimaryAddressComesFirstWhereverEC2ListsIt(t *testing.T) {
	got, err := instanceAddresses(&types.Instance{NetworkInterfaces: []types.InstanceNetworkInterface{{
		Status:             types.NetworkInterfaceStatusInUse,
		PrivateIpAddress:   aws.String("10.0.0.9"),
		PrivateIpAddresses: []types.InstancePrivateIpAddress{{PrivateIpAddress: aws.String("10.0.0.2")}, {PrivateIpAddress: aws.String("10.0.0.9")}},
	}}}, []v1.IPFamily{v1.IPv4Protocol})
	must(t, err)
	expectEqual(t, "addresses", []string{"InternalIP 10.0.0.9", "InternalIP 10.0.0.2"}, spell(got))
}
