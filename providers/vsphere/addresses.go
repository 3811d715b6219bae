package vsphere

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// guestOnlyDevice marks an interface that has no virtual NIC, such as a CNI's.
const guestOnlyDevice = -1

type guestAddress struct {
	ip            netip.Addr
	text, network string
}

// nodeAddresses follows the stock CPI to the letter, as a Node whose address
// changes with its controller loses its logs, its exec and its certificates.
func nodeAddresses(g vcenter.Guest, families []v1.IPFamily, internal, external config.AddressRule) ([]v1.NodeAddress, error) {
	if g.HostName == "" || len(g.NICs) == 0 {
		return nil, errors.New("the guest reports no host name or no network interface; it needs VMware Tools running")
	}
	nics := slices.DeleteFunc(slices.Clone(g.NICs), func(nic types.GuestNicInfo) bool { return nic.DeviceConfigId == guestOnlyDevice })
	onNamedNetwork := func(nic types.GuestNicInfo) bool {
		return strings.EqualFold(nic.Network, internal.Network) || strings.EqualFold(nic.Network, external.Network)
	}
	if internal.Network != "" && external.Network != "" && !slices.ContainsFunc(nics, onNamedNetwork) {
		return nil, fmt.Errorf("the guest is on neither network %q nor %q", internal.Network, external.Network)
	}
	usable := usableAddresses(nics)
	if len(usable) > 1 {
		staticFirst(usable, staticAddresses(g.Metadata, g.MetadataEncoding))
	}

	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: g.HostName}}
	for _, family := range families {
		inside, outside := allowed(internal, usable, family), allowed(external, usable, family)
		internalIP, externalIP := choose(internal, inside), choose(external, outside)
		if internalIP == "" && externalIP == "" {
			internalIP, externalIP = first(inside), first(outside)
		}
		if internalIP == "" && externalIP == "" {
			return nil, fmt.Errorf("the guest reports no usable %s address", family)
		}
		addresses = append(addresses,
			v1.NodeAddress{Type: v1.NodeInternalIP, Address: internalIP}, v1.NodeAddress{Type: v1.NodeExternalIP, Address: externalIP})
	}
	return slices.DeleteFunc(addresses, func(a v1.NodeAddress) bool { return a.Address == "" }), nil
}

func usableAddresses(nics []types.GuestNicInfo) []guestAddress {
	var usable []guestAddress
	for _, nic := range nics {
		for _, text := range nic.IpAddress {
			ip, err := netip.ParseAddr(text)
			ip = ip.Unmap()
			local := ip.IsUnspecified() || ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast()
			if err == nil && ip.Zone() == "" && !local {
				usable = append(usable, guestAddress{ip: ip, text: text, network: nic.Network})
			}
		}
	}
	return usable
}

func staticFirst(addresses []guestAddress, static []netip.Addr) {
	order := func(a guestAddress) int {
		if i := slices.Index(static, a.ip); i >= 0 {
			return i
		}
		return len(static)
	}
	slices.SortStableFunc(addresses, func(a, b guestAddress) int { return cmp.Compare(order(a), order(b)) })
}

func allowed(r config.AddressRule, addresses []guestAddress, family v1.IPFamily) []guestAddress {
	return slices.DeleteFunc(slices.Clone(addresses), func(a guestAddress) bool {
		excluded := slices.ContainsFunc(r.Excludes, func(subnet netip.Prefix) bool { return subnet.Contains(a.ip) })
		return excluded || a.ip.Is4() != (family == v1.IPv4Protocol)
	})
}

// choose returns "" if the rule matches no address.
func choose(r config.AddressRule, addresses []guestAddress) string {
	for _, subnet := range r.Subnets {
		for _, a := range addresses {
			if subnet.Contains(a.ip) {
				return a.text
			}
		}
	}
	for _, a := range addresses {
		if r.Network != "" && strings.EqualFold(a.network, r.Network) {
			return a.text
		}
	}
	return ""
}

func first(addresses []guestAddress) string {
	if len(addresses) == 0 {
		return ""
	}
	return addresses[0].text
}
