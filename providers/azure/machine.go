package azure

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

func isDeleting(vm virtualMachine) bool {
	return strings.EqualFold(vm.Properties.ProvisioningState, "Deleting")
}

// stateOf takes a VM with an instance view. One that is in the middle of an operation counts as running.
func stateOf(vm virtualMachine) (state providers.State, poweredOff bool) {
	view := vm.Properties.InstanceView
	off := view.has("PowerState/stopped") || view.has("PowerState/deallocated")
	switch {
	case !strings.EqualFold(vm.Properties.ProvisioningState, "Succeeded"), !off && !view.has("PowerState/deallocating"):
		return providers.Running, false
	case view.has("HibernationState/Hibernated"):
		return providers.Stopped, false
	}
	return providers.Stopped, off
}

func (l *lookup) describe(ctx context.Context, query providers.Query, vm virtualMachine) (providers.Result, error) {
	ref, err := parseRef(vm.ID)
	switch {
	case err != nil:
		return providers.Result{}, fmt.Errorf("garbled answer: %w", err)
	case isDeleting(vm) && query.ID != "":
		return providers.Result{State: providers.Terminated, Machine: providers.Machine{Scope: l.scope()}}, nil
	case isDeleting(vm), vm.Properties.InstanceView == nil:
		return providers.Result{}, fmt.Errorf("the VM %s is being created or deleted", ref.name)
	}
	m := providers.Machine{
		ProviderID:   scheme + "://" + ref.String(),
		Scope:        l.scope(),
		Handle:       vm.Properties.VMID,
		InstanceType: cmp.Or(vm.Properties.HardwareProfile.VMSize, vm.SKU.Name),
		Region:       strings.ToLower(strings.ReplaceAll(vm.Location, " ", "")),
		Zone:         strconv.Itoa(vm.Properties.InstanceView.PlatformFaultDomain),
	}
	if len(vm.Zones) > 0 {
		m.Zone = m.Region + "-" + vm.Zones[0]
	}
	if l.opts.CloudAllocator && len(query.Node.Spec.PodCIDRs) == 0 {
		if m.PodCIDRSizes, err = l.podCIDRSizes(ref, vm); err != nil {
			return providers.Result{}, err
		}
	}
	// A Node that is not Ready is polled, and only for the state of its machine.
	if query.Initialize || nodeinfo.ReadinessOf(query.Node).Ready {
		m.Addresses, m.Incomplete = l.addresses(ctx, query, vm)
	}
	result := providers.Result{Machine: m}
	result.State, result.Machine.PoweredOff = stateOf(vm)
	return result, nil
}

// podCIDRSizes reads the tags of the VM's scale set or availability set.
func (l *lookup) podCIDRSizes(ref vmRef, vm virtualMachine) (map[v1.IPFamily]int, error) {
	id := cmp.Or(vm.Properties.VirtualMachineScaleSet.key(), vm.Properties.AvailabilitySet.key())
	if ref.set != "" {
		id = strings.ToLower(ref.setID())
	}
	if id == "" {
		return nil, nil
	}
	set, err := l.set(id)
	if err != nil {
		return nil, fmt.Errorf("reading the size of the podCIDR: %w", err)
	}
	sizes := map[v1.IPFamily]int{}
	for tag, value := range set.Tags {
		for _, family := range []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol} {
			if !strings.EqualFold(tag, "kubernetesNodeCIDRMask"+string(family)) {
				continue
			}
			if sizes[family], err = strconv.Atoi(strings.TrimSpace(value)); err != nil {
				return nil, fmt.Errorf("the tag %s of %s must be a prefix length, such as 24", tag, set.ID)
			}
		}
	}
	return sizes, nil
}
