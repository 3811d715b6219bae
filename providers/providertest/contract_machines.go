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

// stranger returns a Node that resembles no machine.
func stranger(providerID string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "providertest-stranger"},
		Spec:       v1.NodeSpec{ProviderID: providerID},
		Status:     v1.NodeStatus{NodeInfo: v1.NodeSystemInfo{SystemUUID: "0badc0de-5eed-4000-8000-00000000cafe"}},
	}
}

func checkRunning(tr *trial) {
	node, _ := tr.Create(tr.t)
	query := tr.query(node)
	machine := tr.expect("a new machine", query, providers.Running).Machine
	if key := tr.key(machine.ProviderID); key != query.ID {
		tr.t.Errorf("the machine's providerID has the key %q, want the Node's %q", key, query.ID)
	}
	if scopes := tr.scopes(); !slices.Contains(scopes, machine.Scope) {
		tr.t.Errorf("the machine's scope is %q, want one that Probe reports: %q", machine.Scope, scopes)
	}
	if tr.Type.InScope != nil && !tr.Type.InScope(machine.ProviderID, machine.Scope) {
		tr.t.Errorf("InScope rules %q out of %q, where it was found", machine.ProviderID, machine.Scope)
	}
	if len(machine.Addresses) == 0 || machine.Incomplete != nil {
		tr.t.Errorf("the machine cannot initialise its Node: %+v", machine)
	}

	query.Scope, query.Handle, query.Initialize = machine.Scope, machine.Handle, false
	again := newTrial(tr.t, tr.Fixture).expect("the machine, after a restart,", query, providers.Running).Machine
	if again.Scope != machine.Scope || again.Handle != machine.Handle || !slices.Equal(again.Addresses, machine.Addresses) {
		tr.t.Errorf("the machine was %+v, and %+v after a restart", machine, again)
	}
}

func checkStopped(tr *trial) {
	known, _ := tr.adopt()
	tr.Stop(tr.t, known.Node)
	if got := tr.expect("a stopped machine", known, providers.Stopped).Machine; got.Scope != known.Scope {
		tr.t.Errorf("stopping changed the scope from %q to %q", known.Scope, got.Scope)
	}
}

func checkDestroyed(tr *trial) {
	known, _ := tr.adopt()
	tr.Destroy(tr.t, known.Node)
	result := tr.expect("a destroyed machine", known, providers.Terminated, providers.Vanished, providers.NotFound)
	if result.Machine.Scope != known.Scope && !slices.Contains(result.Searched, known.Scope) {
		tr.t.Errorf("the answer does not name the machine's scope %q: %+v", known.Scope, result)
	}
	if _, feeds := tr.backend.(providers.ChangeFeed); result.State == providers.Vanished && !feeds {
		tr.t.Error("the backend answers Vanished but is no ChangeFeed")
	}
	tr.expect("a destroyed machine that was never seen", tr.query(known.Node), providers.Terminated, providers.NotFound)

	// What one scope lacks says nothing about a machine that was seen in another.
	known.Scope = "providertest-elsewhere"
	tr.expect("a machine of another scope", known, providers.Terminated, providers.NotFound, providers.Unknown)
}

func checkAbsent(tr *trial) {
	// A providerID is not overruled by whatever else the Node resembles.
	_, lookalike := tr.Create(tr.t)
	lookalike = lookalike.DeepCopy()
	lookalike.Spec.ProviderID = tr.AbsentID
	for _, node := range []*v1.Node{stranger(tr.AbsentID), lookalike} {
		result := tr.expect("a machine that never existed", tr.query(node), providers.NotFound)
		if scopes := tr.scopes(); !sameSet(result.Searched, scopes) {
			tr.t.Errorf("Searched = %q, want every scope: %q", result.Searched, scopes)
		}
	}
}

func checkBatches(tr *trial) {
	running, joining := tr.adopt()
	stopped, _ := tr.adopt()
	tr.Stop(tr.t, stopped.Node)
	absent := tr.query(stranger(tr.AbsentID))
	batch := []providers.Query{absent, running, stopped, running, tr.query(joining), tr.query(running.Node), absent}
	want := []providers.State{
		providers.NotFound, providers.Running, providers.Stopped, providers.Running,
		providers.Running, providers.Running, providers.NotFound,
	}
	tr.lookup(tr.t.Context())

	const callers = 3
	var (
		results [callers][]providers.Result
		errs    [callers]error
		group   sync.WaitGroup
	)
	for i := range callers {
		lookup := tr.prepareLookup(tr.t.Context(), batch)
		group.Go(func() { results[i], errs[i] = lookup() })
	}
	tr.await("Lookup", group.Wait)
	if err := errors.Join(errs[:]...); err != nil {
		tr.t.Fatal(err)
	}
	for _, answers := range results {
		for i, result := range answers {
			if result.State != want[i] {
				tr.t.Errorf("query %d is %v (error: %v), want %v", i, result.State, result.Err, want[i])
			} else if id := batch[i].ID; id != "" && alive(result.State) && tr.key(result.Machine.ProviderID) != id {
				tr.t.Errorf("query %d for %q got the machine %q", i, id, result.Machine.ProviderID)
			}
		}
	}
}

func checkClaims(tr *trial) {
	tr.Create(tr.t) // A backend must not get by with taking the first machine.
	known, joining := tr.adopt()
	claim := tr.query(joining)
	if got := tr.expect("a Node without a providerID", claim, providers.Running).Machine; tr.key(got.ProviderID) != known.ID {
		tr.t.Errorf("the Node was matched to %q, want %q", got.ProviderID, known.Node.Spec.ProviderID)
	}

	unidentified := stranger("")
	unidentified.Status = v1.NodeStatus{}
	for _, node := range []*v1.Node{stranger(""), unidentified} {
		tr.expect("a Node that resembles no machine", tr.query(node), providers.NotFound)
	}
	tr.Destroy(tr.t, known.Node)
	tr.expect("a claim on a destroyed machine", claim, providers.NotFound)
}

func checkChangeFeed(tr *trial) {
	feed, ok := tr.backend.(providers.ChangeFeed)
	if !ok {
		tr.t.Skip("the backend is no ChangeFeed")
	}
	ctx, cancel := context.WithCancel(tr.t.Context())
	defer cancel()
	var hints sync.Map
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		feed.WatchMachines(ctx, func(id string) { hints.Store(id, true) })
	}()
	expectHint := func(when string) {
		known, _ := tr.adopt()
		hints.Delete(known.ID)
		tr.Destroy(tr.t, known.Node)
		tr.eventually("the feed names a machine destroyed "+when, func() bool {
			_, hinted := hints.Load(known.ID)
			return hinted
		})
	}

	expectHint("while it watches")
	survivor, _ := tr.adopt()
	tr.outage(survivor)
	expectHint("after an outage")
	select {
	case <-ended:
		tr.t.Error("WatchMachines returned before its context ended")
	default:
	}
	cancel()
	tr.await("WatchMachines", func() { <-ended })
}
