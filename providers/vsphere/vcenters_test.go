package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// pair is a backend with two vCenters.
type pair struct {
	*rig
	first, second *sim.Server
}

func newPair(t *testing.T, adjust ...func(*setup)) pair {
	first, second := sim.NewForTest(t), sim.NewForTest(t)
	return pair{newRig(t, sim.Config(first, second), adjust...), first, second}
}

// markHung lets a probe of the first vCenter run out of time.
func (p pair) markHung() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := p.vcenters[0].Probe(ctx).Err; !errors.Is(err, context.DeadlineExceeded) {
		p.t.Fatalf("probe: %v, want a timeout", err)
	}
}

func TestAHitIsAnsweredWhileAnotherVCenterHangs(t *testing.T) {
	p := newPair(t)
	vm, hang := create(t, p.second, sim.VM{}), inject(p.first, "", faultproxy.Hang())
	var states []providers.State
	p.Lookup(t.Context(), []providers.Query{byID(sim.VM{UUID: sampleUUID}), byID(vm)}, func(_ int, result providers.Result) {
		states = append(states, result.State)
		hang.Remove()
	})
	if want := []providers.State{providers.Running, providers.NotFound}; !slices.Equal(states, want) {
		t.Errorf("answers came as %v, want %v", states, want)
	}
}

func TestAClaimWaitsOnlyAMomentForASilentVCenter(t *testing.T) {
	p := newPair(t, func(s *setup) { s.timeouts.duplicate = time.Millisecond })
	vm := create(t, p.second, sim.VM{})
	inject(p.first, "", faultproxy.Hang())
	p.expectVM(claim("node", vm.UUID), p.second, vm)
	if p.vcenters[0].Down() {
		t.Error("the claim waited until the silent vCenter had timed out")
	}
}

func TestAClaimDoesNotWaitForAVCenterKnownToBeDown(t *testing.T) {
	p := newPair(t)
	vm := create(t, p.second, sim.VM{})
	inject(p.first, "", faultproxy.Hang())
	p.markHung()
	ctx, cancel := context.WithTimeout(t.Context(), never/2)
	defer cancel()
	p.Lookup(ctx, []providers.Query{claim("node", vm.UUID)}, func(_ int, result providers.Result) {
		if result.State != providers.Running {
			t.Errorf("the claim is %v: %v", result.State, result.Err)
		}
	})
}

func TestAClaimOnTwoHealthyVCentersIsAmbiguous(t *testing.T) {
	p := newPair(t)
	vm := create(t, p.first, sim.VM{})
	p.expectVM(claim("node", vm.UUID), p.first, vm)
	create(t, p.second, vm)
	inject(p.second, "", faultproxy.Delay(20*time.Millisecond))
	if err := p.expect(providers.Unknown, claim("node", vm.UUID)).Err; !errors.Is(err, providers.ErrAmbiguous) {
		t.Errorf("error = %v, want ErrAmbiguous", err)
	}
	p.expectVM(recorded(p.first, vm), p.first, vm)
}

func TestADeadVCenterHoldsBackWhatNeedsCertainty(t *testing.T) {
	p := newPair(t)
	dead, named := create(t, p.second, sim.VM{}), create(t, p.second, sim.VM{})
	original := create(t, p.first, sim.VM{})
	create(t, p.second, sim.VM{UUID: original.UUID, PoweredOff: true})
	check(t, p.second.Destroy(dead))

	outage := inject(p.first, "", faultproxy.CutBefore())
	p.expect(providers.Unknown, recorded(p.second, dead), claim(named.HostName, ""), recorded(p.first, original))
	outage.Remove()

	p.expect(providers.Running, claim(named.HostName, ""), recorded(p.first, original))
	searched, want := p.expect(providers.Vanished, recorded(p.second, dead)).Searched, []string{p.first.Scope(), p.second.Scope()}
	if slices.Sort(want); !slices.Equal(searched, want) {
		t.Errorf("Searched = %q, want %q", searched, want)
	}
}

func TestAVMIsFollowedToAnotherVCenter(t *testing.T) {
	for name, leave := range map[string]func(*sim.Server, sim.VM){
		"by migration": func(s *sim.Server, vm sim.VM) { check(t, s.Destroy(vm)) },
		"by failover":  func(s *sim.Server, _ sim.VM) { inject(s, "", faultproxy.CutBefore()) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			vm := create(t, p.first, sim.VM{})
			check(t, errors.Join(p.probe(0).Err, p.probe(1).Err))
			p.expectVM(recorded(p.first, vm), p.first, vm)
			leave(p.first, vm)
			p.expectVM(recorded(p.first, vm), p.second, create(t, p.second, vm))
		})
	}
}

func TestOneVMThroughTwoEntriesIsOneVM(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.Config(server, server))
	r.expectVM(claim("node", vm.UUID), server, vm)
	check(t, server.Destroy(vm))
	if got := r.expect(providers.Vanished, recorded(server, vm)).Searched; !slices.Equal(got, []string{server.Scope()}) {
		t.Errorf("Searched = %q, want the one scope", got)
	}
}

func TestNothingPilesUpBehindAHungVCenter(t *testing.T) {
	p := newPair(t)
	hang := inject(p.first, "Login", faultproxy.HangAfter())
	p.markHung()

	// Of many lookups, one waits for the vCenter and the rest return.
	const callers = 10
	var group sync.WaitGroup
	results := make(chan providers.Result, callers)
	for i := range callers {
		group.Go(func() { results <- p.lookup(claim(fmt.Sprint("stranger-", i), sampleUUID))[0] })
	}
	for range callers - 1 {
		if result := <-results; result.State != providers.Unknown {
			t.Errorf("a lookup is %v while a vCenter hangs", result.State)
		}
	}
	eventually(t, "the login is held", func() bool { return hang.Hits() > 0 })
	hang.Remove()
	group.Wait()
	if result := <-results; result.State != providers.NotFound {
		t.Errorf("the lookup that waited is %v: %v", result.State, result.Err)
	}
	if got := p.first.Sessions(); got != 1 {
		t.Errorf("%d sessions are open, want 1", got)
	}
}

func TestACallThatHangsRunsOutOfTime(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{})
	r := newRig(t, sim.Config(server), func(s *setup) { s.timeouts.Call = 20 * time.Millisecond })
	inject(server, "", faultproxy.Hang())
	if err := r.expect(providers.Unknown, recorded(server, vm)).Err; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want a timeout", err)
	}
}
