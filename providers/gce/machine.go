package gce

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

// instanceFields leaves out the metadata, which is large and may hold secrets.
const instanceFields = "id,name,status,machineType,networkInterfaces"

// ipv6PodBits is the size of the IPv6 podCIDR that the stock CCM cuts out of an interface's /96.
const ipv6PodBits = 112

type instance struct {
	ID, Name, Status, MachineType string
	NetworkInterfaces             []networkInterface
}

type networkInterface struct {
	Name, NetworkIP, IPv6Address string
	AccessConfigs                []struct{ NatIP string }
	IPv6AccessConfigs            []struct{ ExternalIPv6 string }
	AliasIPRanges                []struct{ IPCIDRRange string }
}

func (l *lookup) describe(ref instanceRef, i instance) (providers.Result, error) {
	result := providers.Result{State: providers.Running, Machine: providers.Machine{
		ProviderID:   scheme + "://" + ref.String(),
		Scope:        l.scope(),
		Handle:       i.ID,
		Addresses:    i.addresses(l.ipv6First),
		InstanceType: path.Base(i.MachineType),
		Zone:         ref.zone,
		Region:       regionOf(ref.zone),
		PodCIDRs:     i.podCIDRs(),
	}}
	if len(result.Machine.Addresses) == 0 {
		result.Machine.Incomplete = errors.New("the instance has no IP address yet")
	}
	switch i.Status {
	case "PENDING", "PROVISIONING", "STAGING", "RUNNING", "REPAIRING", "PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING":
	case "TERMINATED", "STOPPED": // Despite its name, a TERMINATED instance can start again.
		result.State = providers.Stopped
		result.Machine.PoweredOff = true
	case "SUSPENDED":
		result.State = providers.Stopped
	default:
		return providers.Result{}, fmt.Errorf("the instance has the unknown status %.50q", i.Status)
	}
	return result, nil
}

// ipv6 returns the internal address, or else the external one, or the zero Addr.
func (n networkInterface) ipv6() netip.Addr {
	address := n.IPv6Address
	for _, access := range n.IPv6AccessConfigs {
		address = cmp.Or(address, access.ExternalIPv6)
	}
	return nodeip.Parse(address)
}

// addresses returns those of every interface in the API's order, with one IP family before the other.
func (i instance) addresses(ipv6First bool) []v1.NodeAddress {
	var first, second []v1.NodeAddress
	add := func(kind v1.NodeAddressType, ip netip.Addr) {
		switch {
		case !ip.IsValid():
		case ip.Is6() == ipv6First:
			first = append(first, v1.NodeAddress{Type: kind, Address: ip.String()})
		default:
			second = append(second, v1.NodeAddress{Type: kind, Address: ip.String()})
		}
	}
	for _, n := range i.NetworkInterfaces {
		add(v1.NodeInternalIP, nodeip.Parse(n.NetworkIP))
		for _, access := range n.AccessConfigs {
			add(v1.NodeExternalIP, nodeip.Parse(access.NatIP))
		}
		add(v1.NodeInternalIP, n.ipv6())
	}
	return append(first, second...)
}

// podCIDRs returns the first alias IP range of the first interface, and the start of its IPv6 range.
func (i instance) podCIDRs() (ranges []netip.Prefix) {
	if len(i.NetworkInterfaces) == 0 {
		return nil
	}
	n := i.NetworkInterfaces[max(0, slices.IndexFunc(i.NetworkInterfaces, func(n networkInterface) bool { return n.Name == "nic0" }))]
	if len(n.AliasIPRanges) > 0 {
		if alias, err := netip.ParsePrefix(n.AliasIPRanges[0].IPCIDRRange); err == nil {
			ranges = append(ranges, alias.Masked())
		}
	}
	if ip := n.ipv6(); ip.Is6() {
		ranges = append(ranges, netip.PrefixFrom(ip, ipv6PodBits).Masked())
	}
	return ranges
}
