// Package nodeip reads the IP addresses that a Node already uses. A backend that
// lists only some of a machine's addresses must not leave these out.
package nodeip

import (
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
)

// Parse returns the zero Addr for text that is no IP address. Two spellings of one
// address give equal results.
func Parse(text string) netip.Addr {
	ip, _ := netip.ParseAddr(strings.TrimSpace(text))
	return ip.Unmap()
}

// Provided returns the addresses of the kubelet's --node-ip.
func Provided(node *v1.Node) []netip.Addr {
	var ips []netip.Addr
	for text := range strings.SplitSeq(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",") {
		if ip := Parse(text); ip.IsValid() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// InService returns the first InternalIP of each family, in the Node's order. For a
// Node that is not initialised yet it returns none: nothing depends on its addresses,
// so the backend's own rules choose them.
func InService(query providers.Query) []netip.Addr {
	if query.Initialize {
		return nil
	}
	var firsts []netip.Addr
	for _, ip := range internal(query.Node) {
		if !slices.ContainsFunc(firsts, func(first netip.Addr) bool { return first.Is4() == ip.Is4() }) {
			firsts = append(firsts, ip)
		}
	}
	return firsts
}

// Reported returns the --node-ip and every InternalIP. They are evidence of which
// machine a Node without a providerID runs on.
func Reported(node *v1.Node) []netip.Addr { return append(Provided(node), internal(node)...) }

func internal(node *v1.Node) []netip.Addr {
	var ips []netip.Addr
	for _, address := range node.Status.Addresses {
		if ip := Parse(address.Address); address.Type == v1.NodeInternalIP && ip.IsValid() {
			ips = append(ips, ip)
		}
	}
	return ips
}
