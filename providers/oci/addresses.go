package oci

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/core"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

// ipv6Label on a Node, with any value, asks for its IPv6 addresses.
const ipv6Label = "oci.oraclecloud.com/ip-family-ipv6"

// addresses returns those that the stock CCM gives a Node, and any other address of
// the instance that the Node already uses.
func (l *lookup) addresses(ctx context.Context, query providers.Query, instance *core.Instance) ([]v1.NodeAddress, error) {
	vnics, err := l.nodeVNICs(instance)
	if err != nil {
		return nil, err
	}
	_, withIPv6 := query.Node.Labels[ipv6Label]
	addresses := addressesOf(vnics, withIPv6)

	inService := nodeip.InService(query)
	for _, ip := range slices.Concat(inService, nodeip.Provided(query.Node)) {
		// A --node-ip may be listed as either type, but an InternalIP stays one.
		listed := slices.Contains(addresses, internalIP(ip)) || !slices.Contains(inService, ip) && lists(addresses, ip)
		if listed {
			continue
		}
		has, err := l.hasAddress(ctx, instance, []netip.Addr{ip})
		if err != nil {
			return nil, err
		}
		if has {
			addresses = append(addresses, internalIP(ip))
		}
	}
	if len(inService) > 0 {
		addresses = withFirstInternalIP(addresses, internalIP(inService[0]))
	}
	return addresses, nil
}

// withFirstInternalIP moves an InternalIP ahead of the others, because Kubernetes uses the first.
func withFirstInternalIP(addresses []v1.NodeAddress, wanted v1.NodeAddress) []v1.NodeAddress {
	first := slices.IndexFunc(addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP })
	at := slices.Index(addresses, wanted)
	if at < 0 {
		return addresses
	}
	return slices.Insert(slices.Delete(addresses, at, at+1), first, wanted)
}

func internalIP(ip netip.Addr) v1.NodeAddress {
	return v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.String()}
}

func lists(addresses []v1.NodeAddress, ips ...netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(a v1.NodeAddress) bool { return slices.Contains(ips, nodeip.Parse(a.Address)) })
}

// hasAddress reports whether any VNIC of an instance has one of ips. Secondary private
// addresses cost a further call for each VNIC, so they come last.
func (l *lookup) hasAddress(ctx context.Context, instance *core.Instance, ips []netip.Addr) (bool, error) {
	attachments, err := l.attachmentsOf(instance)
	if err != nil {
		return false, err
	}
	for _, attachment := range attachments {
		vnic, err := l.vnic(*attachment.VnicId)
		if err != nil {
			return false, err
		}
		if lists(addressesOf([]core.Vnic{vnic}, true), ips...) {
			return true, nil
		}
	}
	for _, attachment := range attachments {
		privateIPs, err := l.listPrivateIPs(ctx, core.ListPrivateIpsRequest{VnicId: attachment.VnicId})
		if err != nil {
			return false, err
		}
		for _, private := range privateIPs {
			if slices.Contains(ips, nodeip.Parse(ptr.Deref(private.IpAddress, ""))) {
				return true, nil
			}
		}
	}
	return false, nil
}

// nodeVNICs returns the primary VNIC, followed by the secondary ones that OpenShift has
// tagged. On its bare-metal hosts, the primary VNIC serves only the iSCSI boot volume.
func (l *lookup) nodeVNICs(instance *core.Instance) ([]core.Vnic, error) {
	attachments, err := l.attachmentsOf(instance)
	if err != nil {
		return nil, err
	}
	var primary, tagged []core.Vnic
	for _, attachment := range attachments {
		if len(primary) > 0 && !isOpenShift(instance) {
			break
		}
		vnic, err := l.vnic(*attachment.VnicId)
		switch {
		case err != nil:
			return nil, err
		case ptr.Deref(vnic.IsPrimary, false):
			primary = append(primary, vnic)
		case hasISCSITag(vnic):
			tagged = append(tagged, vnic)
		}
	}
	if len(primary) == 0 {
		return nil, errors.New("the instance has no primary VNIC attached")
	}
	return append(primary, tagged...), nil
}

func isOpenShiftNamespace(namespace string) bool { return strings.HasPrefix(namespace, "openshift-") }

// isOpenShift reports whether an instance has a tag of Oracle's OpenShift installer.
func isOpenShift(instance *core.Instance) bool {
	for namespace := range instance.DefinedTags {
		if isOpenShiftNamespace(namespace) {
			return true
		}
	}
	return false
}

func hasISCSITag(vnic core.Vnic) bool {
	for namespace, tags := range vnic.DefinedTags {
		if isOpenShiftNamespace(namespace) && tags["boot-volume-type"] == "ISCSI" {
			return true
		}
	}
	return false
}

func addressesOf(vnics []core.Vnic, withIPv6 bool) []v1.NodeAddress {
	var addresses []v1.NodeAddress
	add := func(kind v1.NodeAddressType, text string) {
		if ip, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, v1.NodeAddress{Type: kind, Address: ip.String()})
		}
	}
	for _, vnic := range vnics {
		add(v1.NodeInternalIP, ptr.Deref(vnic.PrivateIp, ""))
		add(v1.NodeExternalIP, ptr.Deref(vnic.PublicIp, ""))
		for _, text := range vnic.Ipv6Addresses {
			ip, _ := netip.ParseAddr(text)
			if withIPv6 && ip.IsPrivate() {
				add(v1.NodeInternalIP, text)
			} else if withIPv6 {
				add(v1.NodeExternalIP, text)
			}
		}
	}
	return addresses
}
