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

// guestOnlyDevice marks an interface that has no virtual NIC, such as a CNI's or a bond.
const guestOnlyDevice = -1

// guestAddress is an address of a guest. The zero value means that there is none.
type guestAddress struct {
	ip netip.Addr
	// text is ip as the guest spells it.
	text, network string
}

func (a guestAddress) family() v1.IPFamily {
	if a.ip.Is4() {
		return v1.IPv4Protocol
	}
	return v1.IPv6Protocol
}

// addressRules choose a Node's addresses among those of its guest.
type addressRules struct {
	families           []v1.IPFamily
	internal, external config.AddressRule

	// provided is the kubelet's --node-ip, and inService the Node's InternalIPs.
	// One that the guest has overrides the other rules.
	provided, inService []netip.Addr
}

// nodeAddresses chooses as the stock CPI does, unless that would leave out an address
// that the Node uses. A Node whose address changes loses logs, exec and its
// serving certificate.
func nodeAddresses(g vcenter.Guest, rules addressRules) ([]v1.NodeAddress, error) {
	if g.HostName == "" || len(g.NICs) == 0 {
		return nil, errors.New("the guest reports no host name or no network interface; it needs VMware Tools running")
	}
	provided := ownedBy(g, rules.provided)
	inService := ownedBy(g, rules.inService)
	inUse := slices.Concat(provided, inService)

	nics := slices.DeleteFunc(slices.Clone(g.NICs), func(nic types.GuestNicInfo) bool { return nic.DeviceConfigId == guestOnlyDevice })
	if err := rules.checkNetworks(nics); err != nil && len(inUse) == 0 {
		return nil, err
	}
	candidates := usableAddresses(nics)
	if len(candidates) > 1 {
		moveToFront(candidates, staticAddresses(g.Metadata, g.MetadataEncoding))
	}

	families := slices.Clone(rules.families)
	for _, a := range inUse {
		if !slices.Contains(families, a.family()) {
			families = append(families, a.family())
		}
	}
	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: g.HostName}}
	for _, family := range families {
		var ofFamily []guestAddress
		if slices.Contains(rules.families, family) {
			ofFamily = inFamily(candidates, family)
		}
		internal, external := rules.chooseKeeping(ofFamily, first(inFamily(provided, family)), first(inFamily(inService, family)))
		if !internal.ip.IsValid() && !external.ip.IsValid() {
			return nil, fmt.Errorf("the guest reports no usable %s address", family)
		}
		addresses = append(addresses,
			v1.NodeAddress{Type: v1.NodeInternalIP, Address: internal.text}, v1.NodeAddress{Type: v1.NodeExternalIP, Address: external.text})
	}
	return slices.DeleteFunc(addresses, func(a v1.NodeAddress) bool { return a.Address == "" }), nil
}

func (r addressRules) checkNetworks(nics []types.GuestNicInfo) error {
	onNamedNetwork := func(nic types.GuestNicInfo) bool {
		return strings.EqualFold(nic.Network, r.internal.Network) || strings.EqualFold(nic.Network, r.external.Network)
	}
	if r.internal.Network != "" && r.external.Network != "" && !slices.ContainsFunc(nics, onNamedNetwork) {
		return fmt.Errorf("the guest is on neither network %q nor %q", r.internal.Network, r.external.Network)
	}
	return nil
}

// chooseKeeping is choose for a Node that may already use addresses of the family.
func (r addressRules) chooseKeeping(candidates []guestAddress, provided, inService guestAddress) (internal, external guestAddress) {
	internal, external = r.choose(candidates)
	if provided.ip.IsValid() && provided.ip == external.ip && provided.ip != internal.ip {
		// The stock CPI accepts a --node-ip that is the ExternalIP, and leaves it there.
		return cmp.Or(inService, internal), external
	}
	kept := cmp.Or(provided, inService)
	if !kept.ip.IsValid() || kept.ip == internal.ip {
		return internal, external
	}
	// The ExternalIP follows where the rules allow it, or it would be the floating
	// address that has displaced the Node's own.
	moveToFront(candidates, []netip.Addr{kept.ip})
	_, external = r.choose(candidates)
	return kept, external
}

// choose is the stock CPI's choice among the addresses of one family.
func (r addressRules) choose(candidates []guestAddress) (internal, external guestAddress) {
	inside := withoutExcluded(r.internal, candidates)
	outside := withoutExcluded(r.external, candidates)
	internal = firstMatch(r.internal, inside)
	external = firstMatch(r.external, outside)
	if !internal.ip.IsValid() && !external.ip.IsValid() {
		return first(inside), first(outside)
	}
	return internal, external
}

// ownedBy returns those of ips that the guest has, on any kind of interface.
func ownedBy(g vcenter.Guest, ips []netip.Addr) []guestAddress {
	return slices.DeleteFunc(usableAddresses(g.NICs), func(a guestAddress) bool { return !slices.Contains(ips, a.ip) })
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

// moveToFront puts the preferred addresses first, in their order.
func moveToFront(addresses []guestAddress, preferred []netip.Addr) {
	order := func(a guestAddress) int {
		if i := slices.Index(preferred, a.ip); i >= 0 {
			return i
		}
		return len(preferred)
	}
	slices.SortStableFunc(addresses, func(a, b guestAddress) int { return cmp.Compare(order(a), order(b)) })
}

func inFamily(addresses []guestAddress, family v1.IPFamily) []guestAddress {
	return slices.DeleteFunc(slices.Clone(addresses), func(a guestAddress) bool { return a.family() != family })
}

func withoutExcluded(r config.AddressRule, addresses []guestAddress) []guestAddress {
	return slices.DeleteFunc(slices.Clone(addresses), func(a guestAddress) bool {
		return slices.ContainsFunc(r.Excludes, func(subnet netip.Prefix) bool { return subnet.Contains(a.ip) })
	})
}

// firstMatch tries the rule's subnets in order, and then its network.
func firstMatch(r config.AddressRule, addresses []guestAddress) guestAddress {
	for _, subnet := range r.Subnets {
		for _, a := range addresses {
			if subnet.Contains(a.ip) {
				return a
			}
		}
	}
	for _, a := range addresses {
		if r.Network != "" && strings.EqualFold(a.network, r.Network) {
			return a
		}
	}
	return guestAddress{}
}

func first(addresses []guestAddress) guestAddress {
	if len(addresses) == 0 {
		return guestAddress{}
	}
	return addresses[0]
}
