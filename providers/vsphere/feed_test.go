package vsphere

import (
	"context"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// watcher is a running feed, and the keys that it has hinted.
type watcher struct {
	t     *testing.T
	hints sync.Map
	stop  func()
}

// startFeed returns once the feed has caught up with every vCenter.
func (r *rig) startFeed() *watcher {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	w := &watcher{t: r.t, stop: func() { cancel(); running.Wait() }}
	r.t.Cleanup(w.stop)
	running.Go(func() { r.WatchMachines(ctx, func(id string) { w.hints.Store(id, true) }) })
	for _, v := range r.vcenters {
		eventually(r.t, "the feed has caught up", v.Index.Watched)
	}
	return w
}

// expectHint takes the hint for a VM, so that the next one is new.
func (w *watcher) expectHint(vm sim.VM, event string) {
	w.t.Helper()
	eventually(w.t, "the feed hints at "+event, func() bool {
		_, hinted := w.hints.LoadAndDelete(keyOf(vm))
		return hinted
	})
}

func TestTheFeedHintsAtChangesToNodesOnly(t *testing.T) {
	server := sim.NewForTest(t)
	node, other, r := create(t, server, sim.VM{}), create(t, server, sim.VM{}), newRig(t, sim.Config(server))
	r.expect(providers.Running, byID(node))
	w := r.startFeed()
	w.expectHint(node, "what was found before it began")

	check(t, server.PowerOff(other))
	check(t, server.PowerOff(node))
	w.expectHint(node, "a power-off")
	check(t, server.MakeInaccessible(node))
	w.expectHint(node, "a lost datastore")
	create(t, server, sim.VM{})
	check(t, server.Destroy(node))
	w.expectHint(node, "a removal right after a creation")
	if _, hinted := w.hints.Load(keyOf(other)); hinted {
		t.Error("the feed hinted at a VM that no lookup has asked about")
	}
}

func TestTheFeedHintsAtWhatItMissedInAnOutage(t *testing.T) {
	server := sim.NewForTest(t)
	vms, r := seed(t, server, 2, sim.VM{}), newRig(t, sim.Config(server))
	r.expect(providers.Running, each(vms, byID)...)
	w := r.startFeed()
	w.expectHint(vms[0], "the start")
	w.expectHint(vms[1], "the start")

	outage := inject(server, "", faultproxy.CutBefore())
	server.ExpireSessions()
	eventually(t, "the feed has run into the outage", func() bool { return outage.Hits() > 0 })
	check(t, server.Destroy(vms[0]))
	outage.Remove()
	w.expectHint(vms[0], "a VM destroyed in the outage")
	w.expectHint(vms[1], "every VM after a reconnect")
	check(t, server.Destroy(vms[1]))
	w.expectHint(vms[1], "a change in the new session")
}

func TestTheFeedHintsAtAVMThatCameAndWentBetweenTwoWaits(t *testing.T) {
	server := sim.NewForTest(t)
	r := newRig(t, sim.Config(server))
	w := r.startFeed()
	hang := inject(server, "WaitForUpdatesEx", faultproxy.Hang())
	create(t, server, sim.VM{})
	eventually(t, "the next wait is held", func() bool { return hang.Hits() > 0 })

	vm := create(t, server, sim.VM{})
	r.expect(providers.Running, byID(vm))
	check(t, server.Destroy(vm))
	hang.Remove()
	w.expectHint(vm, "a VM that it never saw")
}

func TestTermsLeaveNothingBehind(t *testing.T) {
	before := goleak.IgnoreCurrent()
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{Zone: "zone-a"}), newRig(t, sim.ConfigWithZones(server))
	const terms = 5
	for range terms {
		w := r.startFeed()
		r.expectVM(byID(vm), server, vm)
		w.stop()
	}
	calls := server.Proxy.Counts()
	for _, operation := range []string{"CreateContainerView", "CancelWaitForUpdates", "DestroyPropertyCollector", "DestroyView"} {
		if calls[operation] != terms {
			t.Errorf("%d calls of %s in %d terms", calls[operation], operation, terms)
		}
	}
	check(t, r.Close(t.Context()))
	expectLogins(t, server, 2, 0, 0)
	server.Close()
	eventually(t, "every goroutine has ended", func() bool { return goleak.Find(before) == nil })
}
