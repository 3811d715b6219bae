package vsphere

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func withReady(query providers.Query, status v1.ConditionStatus) providers.Query {
	query.Node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status}}
	return query
}

// eachDestination runs a test in which a VM of the first vCenter turns up in either
// one, with and without the watch that the leader runs.
func eachDestination(t *testing.T, test func(t *testing.T, p pair, destination *sim.Server)) {
	for name, tc := range map[string]struct{ other, watched bool }{
		"in the same vCenter":          {false, false},
		"in the same vCenter, watched": {false, true},
		"in another vCenter":           {true, false},
		"in another vCenter, watched":  {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			check(t, errors.Join(p.probe(0).Err, p.probe(1).Err))
			if tc.watched {
				p.startFeed()
			}
			destination := p.first
			if tc.other {
				destination = p.second
			}
			test(t, p, destination)
		})
	}
}

func TestAReadyNodeFollowsAFailOver(t *testing.T) {
	eachDestination(t, func(t *testing.T, p pair, destination *sim.Server) {
		original := create(t, p.first, sim.VM{})
		check(t, p.first.PowerOff(original))
		ready := withReady(recorded(p.first, original), v1.ConditionTrue)
		p.expect(providers.Stopped, ready)

		copied := original
		copied.NICs = []sim.NIC{{Addresses: []string{"10.99.0.1"}}}
		copied = create(t, destination, copied)
		// A watch shows the copy a moment later. Without one, the first lookup must find it.
		if p.vcenters[0].Index.Watched() {
			eventually(t, "the copy is found", func() bool { return p.lookup(ready)[0].State == providers.Running })
		}
		p.expectVM(ready, destination, copied)
		if got := p.lookup(ready)[0].Machine.Addresses[1].Address; got != "10.99.0.1" {
			t.Errorf("the InternalIP is %s, want the copy's", got)
		}

		// A Node that is not Ready gives no sign that it runs on the copy.
		if got := p.expect(providers.Stopped, withReady(recorded(p.first, original), v1.ConditionUnknown)).Machine; got.Handle != original.Ref {
			t.Errorf("a Node that is not Ready got %+v, want its recorded VM", got)
		}
	})
}

func TestAStoppedVMOfAReadyNodeNeedsNoOtherVCenter(t *testing.T) {
	for name, fault := range map[string]faultproxy.Fault{"is down": faultproxy.CutBefore(), "hangs": faultproxy.Hang()} {
		t.Run("that "+name, func(t *testing.T) {
			p := newPair(t, func(s *setup) { s.timeouts.duplicate = time.Millisecond })
			vm := create(t, p.first, sim.VM{PoweredOff: true})
			inject(p.second, "", fault)
			p.expect(providers.Stopped, withReady(recorded(p.first, vm), v1.ConditionTrue))
		})
	}
}

func TestOfTwoRunningVMsTheOneWithTheNodesNameWins(t *testing.T) {
	for name, tc := range map[string]struct {
		guest string
		other sim.VM
	}{
		"over one without guest data": {"worker-1", sim.VM{NoTools: true}},
		"over one with another name":  {"worker-1", sim.VM{HostName: "worker-10"}},
		"with a domain, in capitals":  {"WORKER-1.example.com", sim.VM{NoTools: true}},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			tc.other.UUID = sampleUUID
			create(t, server, tc.other)
			vm := create(t, server, sim.VM{UUID: sampleUUID, HostName: tc.guest})
			r := newRig(t, sim.Config(server))
			r.expectVM(byID(sim.VM{UUID: sampleUUID, HostName: "worker-1"}), server, vm)
			r.expectVM(claim("worker-1", sampleUUID), server, vm)
		})
	}
}

// A Node stays Ready for a moment after its VM stops, and may then be taken for
// a clone's. That must not outlast the restart of its own VM.
func TestANodeReturnsFromACloneThatHasAnotherName(t *testing.T) {
	server := sim.NewForTest(t)
	own := create(t, server, sim.VM{UUID: sampleUUID, HostName: "worker-1"})
	clone := create(t, server, sim.VM{UUID: sampleUUID, HostName: "lab"})
	r := newRig(t, sim.Config(server))
	r.startFeed()
	query := recorded(server, own)
	query.Handle = clone.Ref
	r.expectVM(query, server, own)

	// A recorded VM whose guest is silent may well be the Node's.
	check(t, server.Update(clone, func(vm *sim.VM) { vm.NoTools = true }))
	if got := r.expect(providers.Running, query).Machine.Handle; got != clone.Ref {
		t.Errorf("got %s, want the recorded %s", got, clone.Ref)
	}
}

func TestAStoppedVMIsFoundAgainAfterAColdMove(t *testing.T) {
	eachDestination(t, func(t *testing.T, p pair, destination *sim.Server) {
		vm := create(t, p.first, sim.VM{PoweredOff: true})
		query := withReady(recorded(p.first, vm), v1.ConditionUnknown)
		p.expect(providers.Stopped, query)
		unregistered, err := p.first.Unregister(vm)
		check(t, err)
		p.expect(providers.Vanished, query)

		create(t, p.second, sim.VM{}) // It takes the reference that the VM had in the first vCenter.
		moved := create(t, destination, unregistered)
		restarted := newRig(t, sim.Config(p.first, p.second))
		for _, r := range []*rig{p.rig, restarted} {
			if got := r.expect(providers.Stopped, query).Machine; got.Scope != destination.Scope() || got.Handle != moved.Ref || got.Handle == vm.Ref {
				t.Errorf("found %+v, want the new reference %s in %s", got, moved.Ref, destination.Scope())
			}
		}
	})
}

func TestTheFeedHintsAtAMissingVMThatIsRegisteredAgain(t *testing.T) {
	p := newPair(t)
	vm := create(t, p.first, sim.VM{PoweredOff: true})
	unregistered, err := p.first.Unregister(vm)
	check(t, err)
	w := p.startFeed()
	p.expect(providers.Vanished, recorded(p.first, vm))
	create(t, p.second, unregistered)
	w.expectHint(vm, "the VM in its new vCenter")
}
