package vsphere

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/providers"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// operations counts the calls that f makes, by their name at the guard. The
// feed's long polls are left out.
func (r *rig) operations(f func()) map[string]int {
	before, counts := len(r.shard.Calls()), map[string]int{}
	f()
	for _, call := range r.shard.Calls()[before:] {
		counts[call.Operation]++
	}
	delete(counts, "WaitForUpdatesEx")
	return counts
}

func (r *rig) expectCalls(want map[string]int, f func()) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.operations(f)); diff != "" {
		r.t.Errorf("calls (-want +got):\n%s", diff)
	}
}

func TestAThousandNodesCostAtMostFiftyCalls(t *testing.T) {
	server := sim.NewForTest(t)
	vms := slices.Concat(seed(t, server, 400, sim.VM{Zone: "a"}), seed(t, server, 300, sim.VM{Zone: "b"}), seed(t, server, 300, sim.VM{Zone: "c"}))
	r := newRig(t, sim.ConfigWithZones(server))
	check(t, r.probe(0).Err)
	r.startFeed()
	for batch := range slices.Chunk(vms, 100) {
		for i, result := range r.lookup(each(batch, func(vm sim.VM) providers.Query { return claim(vm.Name, vm.SwappedUUID()) })...) {
			if result.Machine.Handle != batch[i].Ref || result.Machine.Zone != batch[i].Zone {
				t.Fatalf("%s got %+v", batch[i].Name, result)
			}
		}
		r.clock.Step(time.Second)
	}
	t.Logf("%d calls", server.Proxy.Count())
	if calls := server.Proxy.Count(); calls > 50 {
		t.Errorf("%d calls, want at most 50: %v", calls, server.Proxy.Counts())
	}
}

func TestOneNewNodeCostsOneRead(t *testing.T) {
	home, other := sim.NewForTest(t), sim.NewForTest(t)
	r := newRig(t, sim.Config(home, other))
	r.startFeed()
	vm := create(t, home, sim.VM{})
	eventually(t, "the feed has seen the VM", func() bool { return r.vcenters[0].Index.Len() == 1 })
	r.expectCalls(map[string]int{"RetrievePropertiesEx": 1}, func() { r.expectVM(claim(vm.Name, vm.UUID), home, vm) })
}

func TestKnownNodesCostOneReadInTheirOwnVCenter(t *testing.T) {
	p := newPair(t)
	vms := seed(t, p.first, 50, sim.VM{})
	p.Probe(t.Context(), func(providers.Endpoint) {})
	p.expectCalls(map[string]int{"RetrievePropertiesEx": 1}, func() {
		p.expect(providers.Running, each(vms, func(vm sim.VM) providers.Query { return recorded(p.first, vm) })...)
	})
	p.expectCalls(map[string]int{"RetrievePropertiesEx": 2}, func() { p.Probe(t.Context(), func(providers.Endpoint) {}) })
}

func TestAFewMissingNodesDoNotListTheInventory(t *testing.T) {
	server := sim.NewForTest(t)
	dead, r := seed(t, server, 3, sim.VM{}), newRig(t, sim.Config(server))
	for _, vm := range dead {
		check(t, server.Destroy(vm))
	}
	reread := func() {
		r.expect(providers.Vanished, each(dead, func(vm sim.VM) providers.Query { return recorded(server, vm) })...)
	}
	reread()
	r.expectCalls(map[string]int{"RetrievePropertiesEx": 2, "FindAllByUuid": 6}, reread)
}

func TestAListingIsReadToItsLastPage(t *testing.T) {
	const pageSize = 2000
	server := sim.NewForTest(t)
	vms, r := seed(t, server, pageSize+20, sim.VM{}), newRig(t, sim.Config(server))
	check(t, r.probe(0).Err)
	r.expectCalls(map[string]int{"CreateContainerView": 1, "RetrievePropertiesEx": 2, "ContinueRetrievePropertiesEx": 1, "DestroyView": 1}, func() {
		r.expect(providers.Running, each(vms[pageSize:], byID)...)
	})
}

func TestManyDestroyedVMsCostOneListingAndOneFilter(t *testing.T) {
	server := sim.NewForTest(t)
	vms, r := seed(t, server, 101, sim.VM{}), newRig(t, sim.Config(server))
	r.startFeed()
	queries := each(vms, func(vm sim.VM) providers.Query { return recorded(server, vm) })
	r.expect(providers.Running, queries...)
	for _, vm := range vms[1:] {
		check(t, server.Destroy(vm))
	}
	eventually(t, "the feed has seen them go", func() bool { return r.vcenters[0].Index.Len() == 1 })

	reread := func() { r.expect(providers.Vanished, queries[1:]...) }
	r.expectCalls(map[string]int{"RetrievePropertiesEx": 1, "CreatePropertyCollector": 1, "CreateFilter": 1, "DestroyPropertyCollector": 1}, reread)
	r.expectCalls(map[string]int{"RetrievePropertiesEx": 1}, reread)
}
