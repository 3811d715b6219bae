package vsphere

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/multiccm/multiccm/providers"
)

// finding is what one vCenter has to say about one want.
type finding struct {
	want    *want
	scope   string
	matches []match
	// doubt says why having no match does not mean that the VM is not there.
	doubt error
	// gone means that vCenter answered ManagedObjectNotFound for the handle.
	gone bool
}

// rank orders the VMs that share a UUID. The lowest is the Node's.
type rank int

const (
	rankHandle rank = iota
	rankRunning
	rankStopped
)

type match struct {
	vm      *vm
	vcenter string
	rank    rank
	machine providers.Machine
}

func (f finding) byHandle() bool {
	return slices.ContainsFunc(f.matches, func(m match) bool { return m.rank == rankHandle })
}

// judge turns one read into findings. It makes no call.
type judge struct {
	vcenter *vcenter
	scope   string
	seen    inventory

	datacenters map[moref]bool
	// blind is set if a datacenter that should have been searched was not.
	blind error
}

func newJudge(v *vcenter, scope string, seen inventory) judge {
	datacenters, err := seen.datacenters(v.Datacenters)
	return judge{vcenter: v, scope: scope, seen: seen, datacenters: datacenters, blind: v.blame(err)}
}

func (j judge) finding(w *want, handles []string) finding {
	f := finding{want: w, scope: j.scope}
	doubt := func(m *vm, format string, args ...any) {
		f.doubt = cmp.Or(f.doubt, j.vcenter.blame(fmt.Errorf("%v %w", m, fmt.Errorf(format, args...))))
	}
	for _, handle := range handles {
		switch m := j.seen.vms[handle]; {
		case m == nil:
		case m.unreadable != nil:
			doubt(m, "is in the inventory, but %w", m.unreadable)
		case !w.matches(m):
		case !m.standIn && j.covers(m):
			f.matches = append(f.matches, j.match(w, m))
		case w.claim: // Neither of the rest is a VM to claim, nor a reason to wait.
		case m.standIn:
			doubt(m, "has the UUID, but is a template or a placeholder")
		default:
			doubt(m, "exists, but not in the datacenters %q", j.vcenter.Datacenters)
		}
	}
	return f
}

// qualify adds to a finding what the read could not see.
func (j judge) qualify(f finding) finding {
	f.doubt = cmp.Or(f.doubt, j.blind)
	return f
}

func (j judge) covers(m *vm) bool {
	return len(j.vcenter.Datacenters) == 0 || j.datacenters[j.seen.datacenterOf(m)]
}

func (j judge) match(w *want, m *vm) match {
	nodes := j.vcenter.nodes
	found := match{vm: m, vcenter: j.vcenter.Name, rank: rankStopped}
	if m.handle == w.handleIn(j.scope) {
		found.rank = rankHandle
	} else if m.running {
		found.rank = rankRunning
	}
	found.machine = providers.Machine{ProviderID: scheme + "://" + m.id.String(), Scope: j.scope, Handle: m.handle}
	addresses, err := nodeAddresses(m.guest, j.vcenter.Families, nodes.Internal, nodes.External)
	if found.machine.Addresses = addresses; err != nil {
		found.machine.Incomplete = fmt.Errorf("%v: %w", m, err)
	}
	if w.initialize {
		found.machine.InstanceType, found.machine.Labels = instanceType(m), maps.Clone(nodes.Labels)
	}
	return found
}
