package vsphere

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// vcenterResult is one vCenter's answer to one query.
type vcenterResult struct {
	query   *vmQuery
	scope   string
	matches []match
	// err says why this vCenter may have the VM even if there is no match.
	err error
	// destroyed is true if vCenter answered ManagedObjectNotFound for the recorded handle.
	destroyed bool
}

func (r vcenterResult) needsNoSearch() bool {
	return slices.ContainsFunc(r.matches, func(m match) bool { return !m.rank.worthSearching() })
}

// match is a VM that may be a Node's.
type match struct {
	vm      *vcenter.VM
	client  *vcenter.Client
	rank    rank
	machine providers.Machine
}

func (m *match) setTopology(zones *vcenter.ZoneReader, inventory vcenter.Inventory) error {
	topology, err := zones.Locate(m.vm, inventory)
	if err != nil {
		return err
	}
	for _, tag := range []string{topology.Zone, topology.Region} {
		if faults := validation.IsValidLabelValue(tag); len(faults) > 0 {
			return fmt.Errorf("the tag %q cannot be a label value: %s", tag, faults[0])
		}
	}
	m.machine.Zone = topology.Zone
	m.machine.Region = topology.Region
	return nil
}

// addIncomplete adds a reason why the VM cannot initialise its Node, unless err is nil.
func (m *match) addIncomplete(subject string, err error) {
	if err != nil {
		m.machine.Incomplete = errors.Join(m.machine.Incomplete, m.client.WrapError(fmt.Errorf("%s %v: %w", subject, m.vm, err)))
	}
}

// matcher turns one read of a vCenter into results. It makes no call.
type matcher struct {
	client    *vcenter.Client
	nodes     config.Nodes
	scope     string
	inventory vcenter.Inventory

	datacenters map[types.ManagedObjectReference]bool
	// datacenterErr is set if a configured datacenter could not be searched.
	datacenterErr error
}

func newMatcher(client *vcenter.Client, nodes config.Nodes, scope string, inventory vcenter.Inventory) matcher {
	datacenters, err := inventory.Datacenters(client.Datacenters)
	return matcher{client: client, nodes: nodes, scope: scope, inventory: inventory, datacenters: datacenters, datacenterErr: client.WrapError(err)}
}

func (m matcher) result(q *vmQuery, handles []string) vcenterResult {
	result := vcenterResult{query: q, scope: m.scope}
	for _, handle := range handles {
		vm := m.inventory.VMs[handle]
		var err error
		switch {
		case vm == nil:
		case vm.Unreadable != nil:
			err = fmt.Errorf("%v is in the inventory, but %w", vm, vm.Unreadable)
		case !q.matches(vm):
		case !vm.Placeholder && m.inDatacenters(vm):
			result.matches = append(result.matches, m.match(q, vm))
		case q.isClaim():
			// The two kinds of VM below can be neither claimed nor a reason to wait.
		case vm.Placeholder:
			err = fmt.Errorf("%v has the UUID, but is a template or a placeholder", vm)
		default:
			err = fmt.Errorf("%v exists, but not in the datacenters %q", vm, m.client.Datacenters)
		}
		result.err = cmp.Or(result.err, m.client.WrapError(err))
	}
	return result
}

// withDatacenterError marks a result as uncertain if a datacenter could not be searched.
func (m matcher) withDatacenterError(result vcenterResult) vcenterResult {
	result.err = cmp.Or(result.err, m.datacenterErr)
	return result
}

func (m matcher) inDatacenters(vm *vcenter.VM) bool {
	return len(m.client.Datacenters) == 0 || m.datacenters[m.inventory.DatacenterOf(vm)]
}

func (m matcher) match(q *vmQuery, vm *vcenter.VM) match {
	found := match{
		vm:      vm,
		client:  m.client,
		rank:    rankOf(q, vm, m.scope),
		machine: providers.Machine{ProviderID: scheme + "://" + vm.UUID.String(), Scope: m.scope, Handle: vm.Handle},
	}
	addresses, err := nodeAddresses(vm.Guest, addressRules{
		families:  m.client.Families,
		internal:  m.nodes.Internal,
		external:  m.nodes.External,
		provided:  nodeip.Provided(q.Node),
		inService: nodeip.InService(q.Query),
	})
	found.machine.Addresses = addresses
	found.addIncomplete("addresses of", err)
	if q.Initialize {
		found.machine.InstanceType = instanceType(vm)
		found.machine.Labels = maps.Clone(m.nodes.Labels)
	}
	return found
}
