package aws

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
)

// instanceAddresses lists an instance's addresses family by family. Kubernetes
// takes the first InternalIP as the Node's, and EC2 promises no order, so the
// primary address of the primary interface is put first.
func instanceAddresses(instance *types.Instance, families []v1.IPFamily) ([]v1.NodeAddress, error) {
	interfaces := interfacesInUse(instance)
	var list addressList
	for _, family := range families {
		if family == v1.IPv6Protocol {
			for _, eni := range interfaces {
				if len(eni.Ipv6Addresses) > 0 {
					list.addIP(v1.NodeInternalIP, eni.Ipv6Addresses[0].Ipv6Address)
				}
			}
			continue
		}
		for _, eni := range interfaces {
			list.addIP(v1.NodeInternalIP, eni.PrivateIpAddress)
			for _, address := range eni.PrivateIpAddresses {
				list.addIP(v1.NodeInternalIP, address.PrivateIpAddress)
			}
		}
		list.addIP(v1.NodeExternalIP, instance.PublicIpAddress)
		list.add(v1.NodeInternalDNS, instance.PrivateDnsName)
		list.add(v1.NodeHostName, instance.PrivateDnsName)
		list.add(v1.NodeExternalDNS, instance.PublicDnsName)
	}
	return list.addresses, list.err
}

// interfacesInUse returns the attached interfaces, sorted by device index and then
// by network card.
func interfacesInUse(instance *types.Instance) []*types.InstanceNetworkInterface {
	var interfaces []*types.InstanceNetworkInterface
	for i := range instance.NetworkInterfaces {
		eni := &instance.NetworkInterfaces[i]
		if eni.Status == types.NetworkInterfaceStatusInUse {
			interfaces = append(interfaces, eni)
		}
	}
	slices.SortStableFunc(interfaces, func(a, b *types.InstanceNetworkInterface) int {
		deviceA, cardA := position(a.Attachment)
		deviceB, cardB := position(b.Attachment)
		return cmp.Or(cmp.Compare(deviceA, deviceB), cmp.Compare(cardA, cardB))
	})
	return interfaces
}

func position(attachment *types.InstanceNetworkInterfaceAttachment) (device, card int32) {
	if attachment == nil {
		return math.MaxInt32, 0
	}
	return aws.ToInt32(attachment.DeviceIndex), aws.ToInt32(attachment.NetworkCardIndex)
}

func fargateAddresses(eni *types.NetworkInterface, families []v1.IPFamily) ([]v1.NodeAddress, error) {
	var list addressList
	for _, family := range families {
		switch {
		case family == v1.IPv4Protocol:
			list.addIP(v1.NodeInternalIP, eni.PrivateIpAddress)
		case len(eni.Ipv6Addresses) > 0:
			list.addIP(v1.NodeInternalIP, eni.Ipv6Addresses[0].Ipv6Address)
		default:
			continue
		}
		list.add(v1.NodeInternalDNS, eni.PrivateDnsName)
	}
	return list.addresses, list.err
}

// addressList collects a Node's addresses. It skips empty values and duplicates,
// which the API server rejects.
type addressList struct {
	addresses []v1.NodeAddress
	err       error
}

func (l *addressList) add(kind v1.NodeAddressType, value *string) {
	address := v1.NodeAddress{Type: kind, Address: aws.ToString(value)}
	if address.Address != "" && !slices.Contains(l.addresses, address) {
		l.addresses = append(l.addresses, address)
	}
}

func (l *addressList) addIP(kind v1.NodeAddressType, value *string) {
	if aws.ToString(value) == "" {
		return
	}
	ip, err := netip.ParseAddr(*value)
	if err != nil {
		l.err = errors.Join(l.err, err)
		return
	}
	l.add(kind, aws.String(ip.String()))
}
