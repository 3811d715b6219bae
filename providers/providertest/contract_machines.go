package providertest

import (
	"context"
	"errors"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/providers"
)

// unknownNode returns a Node that resembles no machine.
func unknownNode(providerID string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "providertest-stranger"},
		Spec:       v1.NodeSpec{ProviderID: providerID},
		Status:     v1.NodeStatus{NodeInfo: v1.NodeSystemInfo{SystemUUID: "0badc0de-5eed-4000-8000-00000000cafe"}},
	}
}

func checkRunning(ck *checker) {
	node, _ := ck.Create(ck.t)
	query := ck.query(node)
	machine := ck.expect("a new machine", query, providers.Running).Machine
	if key := ck.key(machine.ProviderID); key != query.ID {
		ck.t.Errorf("the machine's providerID has the key %q, want the Node's %q", key, query.ID)
	}
	if scopes := ck.scopes(); !slices.Contains(scopes, machine.Scope) {
		ck.t.Errorf("the machine's scope is %q, want one that Probe reports: %q", machine.Scope, scopes)
	}
	if ck.Type.InScope != nil && !ck.Type.InScope(machine.ProviderID, machine.Scope) {
		ck.t.Errorf("InScope rules %q out of %q, where it was found", machine.ProviderID, machine.Scope)
	}
	if len(machine.Addresses) == 0 || machine.Incomplete != nil {
		ck.t.Errorf("the machine cannot initialise its Node: %+v", machine)
	}

	query.Scope, query.Handle, query.Initialize = machine.Scope, machine.Handle, false
	again := newChecker(ck.t, ck.Fixture).expect("the machine, after a restart,", query, providers.Running).Machine
	if again.Scope != machine.Scope || again.Handle != machine.Handle || !slices.Equal(again.Addresses, machine.Addresses) {
		ck.t.Errorf("the machine was %+v, and %+v after a restart", machine, again)
	}
}

func checkStopped(ck *checker) {
	known, _ := ck.createKnown()
	ck.Stop(ck.t, known.Node)
	got := ck.expect("a stopped machine", known, providers.Stopped).Machine
	if got.Scope != known.Scope {
		ck.t.Errorf("stopping changed the scope from %q to %q", known.Scope, got.Scope)
	}
	if got.PoweredOff != ck.Type.ReportsPowerOff {
		ck.t.Errorf("PoweredOff is %t for a machine that was powered off, and ReportsPowerOff is %t", got.PoweredOff, ck.Type.ReportsPowerOff)
	}
}

func checkDestroyed(ck *checker) {
	if ck.Type.Static {
		ck.t.Skip("a list cannot tell that a machine is gone")
	}
	known, _ := ck.createKnown()
	ck.Destroy(ck.t, known.Node)
	result := ck.expect("a destroyed machine", known, providers.Terminated, providers.Vanished, providers.NotFound)
	if result.Machine.Scope != known.Scope && !slices.Contains(result.Searched, known.Scope) {
		ck.t.Errorf("the answer does not name the machine's scope %q: %+v", known.Scope, result)
	}
	_, isFeed := ck.backend.(providers.ChangeFeed)
	if result.State == providers.Vanished && !isFeed {
		ck.t.Error("the backend answers Vanished but is no ChangeFeed")
	}
	ck.expect("a destroyed machine that was never seen", ck.query(known.Node), providers.Terminated, providers.NotFound)

	// A machine that was last seen in another scope must not be reported as Vanished.
	known.Scope = "providertest-elsewhere"
	ck.expect("a machine of another scope", known, providers.Terminated, providers.NotFound, providers.Unknown)
}

func checkAbsent(ck *checker) {
	absent := []*v1.Node{unknownNode(ck.AbsentID)}
	if !ck.Type.Static {
		// In a cloud the providerID decides, even if the Node's name or UUID matches another machine.
		_, lookalike := ck.Create(ck.t)
		lookalike = lookalike.DeepCopy()
		lookalike.Spec.ProviderID = ck.AbsentID
		absent = append(absent, lookalike)
	}
	for _, node := range absent {
		result := ck.expect("a machine that never existed", ck.query(node), providers.NotFound)
		if scopes := ck.scopes(); !sameSet(result.Searched, scopes) {
			ck.t.Errorf("Searched = %q, want every scope: %q", result.Searched, scopes)
		}
	}
}

func checkBatches(ck *checker) {
	running, joining := ck.createKnown()
	stopped, _ := ck.createKnown()
	ck.Stop(ck.t, stopped.Node)
	absent := ck.query(unknownNode(ck.AbsentID))
	batch := []providers.Query{absent, running, stopped, running, ck.query(joining), ck.query(running.Node), absent}
	want := []providers.State{
		providers.NotFound, providers.Running, providers.Stopped, providers.Running,
		providers.Running, providers.Running, providers.NotFound,
	}
	ck.lookup(ck.t.Context())

	const callers = 3
	var (
		results [callers][]providers.Result
		errs    [callers]error
		group   sync.WaitGroup
	)
	for i := range callers {
		lookup := ck.prepareLookup(ck.t.Context(), batch)
		group.Go(func() { results[i], errs[i] = lookup() })
	}
	ck.await("Lookup", group.Wait)
	if err := errors.Join(errs[:]...); err != nil {
		ck.t.Fatal(err)
	}
	for _, answers := range results {
		for i, result := range answers {
			if result.State != want[i] {
				ck.t.Errorf("query %d is %v (error: %v), want %v", i, result.State, result.Err, want[i])
			} else if id := batch[i].ID; id != "" && alive(result.State) && ck.key(result.Machine.ProviderID) != id {
				ck.t.Errorf("query %d for %q got the machine %q", i, id, result.Machine.ProviderID)
			}
		}
	}
}

func checkClaims(ck *checker) {
	ck.Create(ck.t) // A second machine catches a backend that takes the first one.
	known, joining := ck.createKnown()
	claim := ck.query(joining)
	got := ck.expect("a Node without a providerID", claim, providers.Running).Machine
	if ck.key(got.ProviderID) != known.ID {
		ck.t.Errorf("the Node was matched to %q, want %q", got.ProviderID, known.Node.Spec.ProviderID)
	}

	unidentified := unknownNode("")
	unidentified.Status = v1.NodeStatus{}
	for _, node := range []*v1.Node{unknownNode(""), unidentified} {
		ck.expect("a Node that resembles no machine", ck.query(node), providers.NotFound)
	}
	if !ck.Type.Static {
		ck.Destroy(ck.t, known.Node)
		ck.expect("a claim on a destroyed machine", claim, providers.NotFound)
	}
}

func checkMachineList(ck *checker) {
	if !ck.Type.Static {
		ck.t.Skip("the Type is not Static")
	}
	list, ok := ck.backend.(providers.MachineList)
	if !ok {
		ck.t.Fatal("the Type is Static, but its backend is no MachineList")
	}
	withID, withoutID := ck.Create(ck.t)
	if list.Match(withID) == providers.NoMatch || list.Match(withoutID) == providers.NoMatch {
		ck.t.Error("a listed machine's Node is NoMatch")
	}
	if match := list.Match(unknownNode("")); match != providers.NoMatch {
		ck.t.Errorf("Match = %v for a Node that resembles no machine", match)
	}
	if calls := ck.shard.Calls(); len(calls) > 0 {
		ck.t.Errorf("Match made calls: %+v", calls)
	}
}

func checkChangeFeed(ck *checker) {
	feed, ok := ck.backend.(providers.ChangeFeed)
	if !ok {
		ck.t.Skip("the backend is no ChangeFeed")
	}
	ctx, cancel := context.WithCancel(ck.t.Context())
	defer cancel()
	var hints sync.Map
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		feed.WatchMachines(ctx, func(id string) { hints.Store(id, true) })
	}()
	expectHint := func(when string) {
		known, _ := ck.createKnown()
		hints.Delete(known.ID)
		ck.Destroy(ck.t, known.Node)
		ck.eventually("the feed names a machine destroyed "+when, func() bool {
			_, hinted := hints.Load(known.ID)
			return hinted
		})
	}

	expectHint("while it watches")
	survivor, _ := ck.createKnown()
	ck.outage(survivor)
	expectHint("after an outage")
	select {
	case <-ended:
		ck.t.Error("WatchMachines returned before its context ended")
	default:
	}
	cancel()
	ck.await("WatchMachines", func() { <-ended })
}
