package oci

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/core"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/providers"
)

const (
	faultDomainLabel = "oci.oraclecloud.com/fault-domain"
	ipv6Label        = "oci.oraclecloud.com/ip-family-ipv6"
)

func terminated(instance *core.Instance) bool {
	return instance.LifecycleState == core.InstanceLifecycleStateTerminating || instance.LifecycleState == core.InstanceLifecycleStateTerminated
}

// describe returns an instance's state and its Machine, without the addresses.
func describe(instance *core.Instance, scope string) providers.Result {
	state := providers.Running
	_, known := core.GetMappingInstanceLifecycleStateEnum(string(instance.LifecycleState))
	switch {
	case !known:
		return providers.Result{Err: fmt.Errorf("the instance is in the unknown state %q", instance.LifecycleState)}
	case terminated(instance):
		return providers.Result{State: providers.Terminated, Machine: providers.Machine{Scope: scope}}
	case instance.LifecycleState == core.InstanceLifecycleStateStopping, instance.LifecycleState == core.InstanceLifecycleStateStopped:
		state = providers.Stopped
	}
	domain := ptr.Deref(instance.AvailabilityDomain, "")
	machine := providers.Machine{
		ProviderID:   scheme + "://" + ptr.Deref(instance.Id, ""),
		Scope:        scope,
		InstanceType: ptr.Deref(instance.Shape, ""),
		Zone:         domain[strings.Index(domain, ":")+1:], // The prefix is the tenancy's.
		Region:       ptr.Deref(instance.Region, ""),
	}
	if instance.FaultDomain != nil {
		machine.Labels = map[string]string{faultDomainLabel: *instance.FaultDomain}
	}
	return providers.Result{State: state, Machine: machine}
}

// addresses reads the addresses of an instance. IPv6 ones need ipv6Label on the Node.
func (l *lookup) addresses(ctx context.Context, node *v1.Node, instance *core.Instance) ([]v1.NodeAddress, error) {
	vnics, err := l.vnicsOf(ctx, instance)
	if err != nil {
		return nil, err
	}
	return addressesOf(vnics, node.Labels[ipv6Label] != "" && node.Labels[ipv6Label] != "false"), nil
}

// vnicsOf returns the primary VNIC, followed by the secondary ones if the instance
// boots over iSCSI.
func (l *lookup) vnicsOf(ctx context.Context, instance *core.Instance) ([]core.Vnic, error) {
	attachments, err := l.attachmentsOf(ctx, instance)
	if err != nil {
		return nil, err
	}
	var primary, others []core.Vnic
	all := bootsOverISCSI(instance)
	for _, attachment := range attachments {
		if len(primary) > 0 && !all {
			break
		}
		vnic, err := l.getVNIC(ctx, attachment.VnicId)
		switch {
		case err != nil:
			return nil, err
		case ptr.Deref(vnic.IsPrimary, false):
			primary = append(primary, vnic)
		case all:
			others = append(others, vnic)
		}
	}
	if len(primary) == 0 {
		return nil, errors.New("the instance has no primary VNIC attached")
	}
	return append(primary, others...), nil
}

func (l *lookup) attachmentsOf(ctx context.Context, instance *core.Instance) ([]core.VnicAttachment, error) {
	compartment := ptr.Deref(instance.CompartmentId, l.compartment)
	if !l.useListing || compartment != l.compartment {
		return l.listAttachments(ctx, compartment, instance.Id)
	}
	byInstance, err := l.attachments()
	return byInstance[*instance.Id], err
}

// bootsOverISCSI reports whether an instance is an OpenShift bare-metal host, whose
// primary VNIC serves only the boot volume.
func bootsOverISCSI(instance *core.Instance) bool {
	for namespace, tags := range instance.DefinedTags {
		if strings.HasPrefix(namespace, "openshift-") && tags["boot-volume-type"] == "ISCSI" {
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
