package oci

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/core"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

// claim finds the instance of a Node without a providerID. The Node's name must
// match exactly one live instance of the compartment: its display name or else, in
// the cluster's VCN, its host name label or address.
func (l *lookup) claim(ctx context.Context, node *v1.Node) (*core.Instance, error) {
	listed, err := l.instances()
	if err != nil {
		return nil, err
	}
	instances := listed.byID
	matches, err := l.filterCandidates(ctx, node, instances, listed.byName[strings.ToLower(node.Name)])
	if err == nil && len(matches) == 0 && l.vcn != "" {
		matches, err = l.matchInVCN(ctx, node, instances)
	}
	switch {
	case err != nil:
		return nil, err
	case len(matches) == 0:
		return nil, errNoMatch
	case len(matches) > 1:
		return nil, fmt.Errorf("%w: %s", providers.ErrAmbiguous, strings.Join(matches, ", "))
	}
	return instances[matches[0]], nil
}

// matchInVCN takes the Node's name for a host name label or an address. A name cannot
// hold colons, so an IPv6 address has dashes in their place.
func (l *lookup) matchInVCN(ctx context.Context, node *v1.Node, instances map[string]*core.Instance) ([]string, error) {
	hosts, err := l.hosts(v1.IPv4Protocol)
	if err != nil {
		return nil, err
	}
	label, _, _ := strings.Cut(node.Name, ".")
	candidates := slices.Concat(hosts[node.Name], hosts[label])
	if ip := nodeip.Parse(strings.ReplaceAll(node.Name, "-", ":")); ip.Is6() {
		hosts, err = l.hosts(v1.IPv6Protocol)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, hosts[ip.String()]...)
	}
	return l.filterCandidates(ctx, node, instances, candidates)
}

// filterCandidates drops the instances that are terminated, are in another VCN, or
// lack the address that the kubelet reports.
func (l *lookup) filterCandidates(ctx context.Context, node *v1.Node, instances map[string]*core.Instance, ids []string) ([]string, error) {
	var kept []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if instances[id] == nil || terminated(instances[id]) {
			continue
		}
		fits, err := l.matchesNode(ctx, node, instances[id])
		if err != nil {
			return nil, err
		}
		if fits {
			kept = append(kept, id)
		}
	}
	return kept, nil
}

func (l *lookup) matchesNode(ctx context.Context, node *v1.Node, instance *core.Instance) (bool, error) {
	reported := nodeip.Reported(node)
	if l.vcn == "" && len(reported) == 0 {
		return true, nil
	}
	attachments, err := l.attachmentsOf(instance)
	if err != nil {
		return false, err
	}
	// To rule this instance out would let another one of the same name be claimed for good.
	if len(attachments) == 0 {
		return false, fmt.Errorf("the instance %s has the Node's name, but shows no VNIC yet", *instance.Id)
	}
	inVCN, err := l.inVCN(attachments)
	if err != nil || !inVCN || len(reported) == 0 {
		return inVCN, err
	}
	return l.hasAddress(ctx, instance, reported)
}

// inVCN is true for every instance if no VCN is configured.
func (l *lookup) inVCN(attachments []core.VnicAttachment) (bool, error) {
	if l.vcn == "" {
		return true, nil
	}
	for _, attachment := range attachments {
		if attachment.SubnetId == nil {
			continue
		}
		vcn, err := l.vcnOf(*attachment.SubnetId)
		if err != nil || vcn == l.vcn {
			return err == nil, err
		}
	}
	return false, nil
}

// readHosts maps the addresses of one family in the cluster's VCN to instances. The IPv4
// ones come with their host name labels.
func (l *lookup) readHosts(ctx context.Context, family v1.IPFamily) (map[string][]string, error) {
	byInstance, err := l.attachments()
	if err != nil {
		return nil, err
	}
	instanceOf, subnets := map[string]string{}, map[string]bool{}
	for id, attachments := range byInstance {
		for _, attachment := range attachments {
			instanceOf[*attachment.VnicId] = id
			if attachment.SubnetId != nil {
				subnets[*attachment.SubnetId] = true
			}
		}
	}
	hosts := map[string][]string{}
	add := func(name string, vnic *string) { hosts[name] = append(hosts[name], instanceOf[ptr.Deref(vnic, "")]) }
	for subnet := range subnets {
		vcn, err := l.vcnOf(subnet)
		if err == nil && vcn == l.vcn {
			err = l.visitHosts(ctx, subnet, family, add)
		}
		if err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func (l *lookup) visitHosts(ctx context.Context, subnet string, family v1.IPFamily, visit func(name string, vnic *string)) error {
	if family == v1.IPv6Protocol {
		addresses, err := l.listIPv6s(ctx, subnet)
		for _, address := range addresses {
			visit(nodeip.Parse(ptr.Deref(address.IpAddress, "")).String(), address.VnicId)
		}
		return err
	}
	addresses, err := l.listPrivateIPs(ctx, core.ListPrivateIpsRequest{SubnetId: &subnet})
	for _, address := range addresses {
		visit(ptr.Deref(address.IpAddress, ""), address.VnicId)
		visit(strings.ToLower(ptr.Deref(address.HostnameLabel, "")), address.VnicId)
	}
	return err
}
