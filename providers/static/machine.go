package static

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
	"github.com/multiccm/multiccm/providers/static/internal/config"
)

// describe returns the machine that an entry gives a Node.
func describe(entry *config.Entry, query providers.Query, scope string) providers.Machine {
	machine := providers.Machine{
		ProviderID:   providerIDOf(entry, query.Node),
		Scope:        scope,
		Addresses:    addressesOf(entry, query),
		InstanceType: entry.InstanceType,
		Zone:         entry.Zone,
		Region:       entry.Region,
		Labels:       entry.Labels,
		Taints:       entry.Taints,
	}
	isIP := func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP || a.Type == v1.NodeExternalIP }
	switch {
	case machine.ProviderID == "":
		machine.Incomplete = fmt.Errorf("%s has waitForProviderID, and nobody has set the providerID yet", entry.Place)
	case !slices.ContainsFunc(machine.Addresses, isIP):
		machine.Incomplete = fmt.Errorf("%s has no addresses, and the kubelet has no --node-ip. Give one of them", entry.Place)
	}
	return machine
}

// providerIDOf returns "" if somebody else is to set the providerID.
func providerIDOf(entry *config.Entry, node *v1.Node) string {
	switch {
	case node.Spec.ProviderID != "" || entry.WaitForProviderID:
		return node.Spec.ProviderID
	case !entry.UUID.IsZero():
		return config.Scheme + "://" + entry.UUID.String()
	}
	return config.Scheme + "://" + node.Name
}

// addressesOf returns the entry's addresses. Those of a type that it does not
// list stay as the Node has them, behind the kubelet's --node-ip.
func addressesOf(entry *config.Entry, query providers.Query) []v1.NodeAddress {
	internal := slices.Clone(entry.Addresses)
	// Pods and the API server use the first of each family, so that one stays first.
	inService := nodeip.InService(query)
	rank := func(ip netip.Addr) int { return slices.Index(append(inService, ip), ip) }
	slices.SortStableFunc(internal, func(a, b netip.Addr) int { return rank(a) - rank(b) })
	if len(internal) == 0 {
		isExternal := func(ip netip.Addr) bool { return slices.Contains(entry.ExternalAddresses, ip) }
		internal = slices.DeleteFunc(nodeip.Provided(query.Node), isExternal)
	}

	var addresses []v1.NodeAddress
	for _, ip := range internal {
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.String()})
	}
	for _, ip := range entry.ExternalAddresses {
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: ip.String()})
	}
	for _, own := range query.Node.Status.Addresses {
		replaced := own.Type == v1.NodeInternalIP && len(internal) > 0 || own.Type == v1.NodeExternalIP && len(entry.ExternalAddresses) > 0
		if !replaced {
			addresses = append(addresses, own)
		}
	}
	return addresses
}
