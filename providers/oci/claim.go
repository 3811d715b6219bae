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
)

// claim finds the instance of a Node without a providerID. The Node's name must
// match exactly one live instance of the compartment: its display name or else, in
// the cluster's VCN, its host name label or address.
func (l *lookup) claim(ctx context.Context, node *v1.Node) (*core.Instance, error) {
	instances, err := l.instances()
	if err != nil {
		return nil, err
	}
	var named []string
	for id, instance := range instances {
		if strings.EqualFold(ptr.Deref(instance.DisplayName, ""), node.Name) {
			named = append(named, id)
		}
	}
	matches, err := l.filterCandidates(ctx, node, instances, named)
	if err == nil && len(matches) == 0 && l.vcn != "" {
		var hosts map[string][]string
		hosts, err = l.hosts()
		if err == nil {
			label, _, _ := strings.Cut(node.Name, ".")
			matches, err = l.filterCandidates(ctx, node, instances, slices.Concat(hosts[node.Name], hosts[label]))
		}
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
	attachments, err := l.attachmentsOf(ctx, instance)
	if err != nil {
		return false, err
	}
	reported := slices.DeleteFunc(slices.Clone(node.Status.Addresses), func(a v1.NodeAddress) bool { return a.Type != v1.NodeInternalIP })
	inVCN, hasAddress := l.vcn == "", len(reported) == 0
	for _, attachment := range attachments {
		if !inVCN && attachment.SubnetId != nil {
			vcn, err := l.vcnOf(ctx, *attachment.SubnetId)
			if err != nil {
				return false, err
			}
			inVCN = vcn == l.vcn
		}
		if !hasAddress {
			vnic, err := l.getVNIC(ctx, attachment.VnicId)
			if err != nil {
				return false, err
			}
			hasAddress = slices.ContainsFunc(addressesOf([]core.Vnic{vnic}, true), func(own v1.NodeAddress) bool {
				return slices.Contains(reported, v1.NodeAddress{Type: v1.NodeInternalIP, Address: own.Address})
			})
		}
	}
	return inVCN && hasAddress, nil
}

// readHosts maps the host name labels and private addresses of the cluster's VCN to instances.
func (l *lookup) readHosts(ctx context.Context) (map[string][]string, error) {
	byInstance, err := l.attachments()
	if err != nil {
		return nil, err
	}
	owners, subnets := map[string]string{}, map[string]bool{}
	for id, attachments := range byInstance {
		for _, attachment := range attachments {
			owners[*attachment.VnicId] = id
			if attachment.SubnetId != nil {
				subnets[*attachment.SubnetId] = true
			}
		}
	}
	hosts := map[string][]string{}
	for subnet := range subnets {
		var addresses []core.PrivateIp
		vcn, err := l.vcnOf(ctx, subnet)
		if err == nil && vcn == l.vcn {
			addresses, err = l.listPrivateIPs(ctx, subnet)
		}
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			for _, name := range []string{ptr.Deref(address.IpAddress, ""), strings.ToLower(ptr.Deref(address.HostnameLabel, ""))} {
				hosts[name] = append(hosts[name], owners[ptr.Deref(address.VnicId, "")])
			}
		}
	}
	return hosts, nil
}
