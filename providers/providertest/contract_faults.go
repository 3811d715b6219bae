package providertest

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/multiccm/multiccm/providers"
)

// everyKind adds to a known machine's query one of each other kind.
func (tr *trial) everyKind(known providers.Query) []providers.Query {
	return []providers.Query{known, tr.query(known.Node), tr.query(stranger(tr.AbsentID)), tr.query(stranger(""))}
}

// expectBlind checks that a backend that cannot ask its cloud concludes nothing.
// The last query is spared, as a backend may rule out a stranger without asking.
func (tr *trial) expectBlind(ctx context.Context, when string, known providers.Query) {
	tr.t.Helper()
	queries := tr.everyKind(known)
	for i, result := range tr.lookup(ctx, queries...) {
		ruledOut := i == len(queries)-1 && result.State == providers.NotFound
		if result.State != providers.Unknown && !ruledOut {
			tr.t.Errorf("%s, query %d is %v, want unknown", when, i, result.State)
		}
		if errors.Is(result.Err, providers.ErrRejected) {
			tr.t.Errorf("%s, query %d blames the credentials: %v", when, i, result.Err)
		}
	}
}

// expectDown is expectBlind for lookups and probes.
func (tr *trial) expectDown(when string, known providers.Query) []providers.Endpoint {
	tr.t.Helper()
	tr.expectBlind(tr.t.Context(), when, known)
	endpoints := tr.probe(tr.t.Context())
	for _, endpoint := range endpoints {
		if endpoint.Err == nil || errors.Is(endpoint.Err, providers.ErrRejected) {
			tr.t.Errorf("%s, Probe reported %+v, want an error other than ErrRejected", when, endpoint)
		}
	}
	return endpoints
}

func (tr *trial) expectRecovery(known providers.Query) {
	tr.t.Helper()
	tr.eventually("the backend recovers", func() bool {
		result := tr.lookup(tr.t.Context(), known)[0]
		if result.State != providers.Running && result.State != providers.Unknown {
			tr.t.Fatalf("a running machine is %v while the backend recovers", result.State)
		}
		return result.State == providers.Running
	})
}

func (tr *trial) outage(known providers.Query) {
	tr.t.Helper()
	restore := sync.OnceFunc(tr.CutOff(tr.t))
	defer restore()
	tr.expectDown("in an outage", known)
	restore()
	tr.expectRecovery(known)
}

func checkOutage(tr *trial) {
	known, _ := tr.adopt()
	tr.outage(known)

	// A shard has to start while its cloud is down.
	restore := sync.OnceFunc(tr.CutOff(tr.t))
	defer restore()
	restarted := newTrial(tr.t, tr.Fixture)
	restarted.expectBlind(tr.t.Context(), "started in an outage", known)
	restore()
	restarted.expectRecovery(known)
}

func checkRefusedScope(tr *trial) {
	known, joining := tr.adopt()
	refusal := errors.New("providertest: scope refused")
	tr.shard.RefuseScopes(refusal)
	for _, endpoint := range tr.expectDown("with its scope refused", known) {
		if !errors.Is(endpoint.Err, refusal) {
			tr.t.Errorf("Probe reported %+v, want the error of AdmitScope", endpoint)
		}
	}
	tr.expect("a claim in a refused scope", tr.query(joining), providers.Unknown)
	tr.shard.RefuseScopes(nil)
	tr.expect("a machine whose scope is admitted again", known, providers.Running)
}

func checkGuard(tr *trial) {
	withID, withoutID := tr.Create(tr.t)
	received := func() int { return 0 }
	if tr.Requests != nil {
		received = tr.Requests
	}
	before := received()
	known := tr.query(withID)
	tr.lookup(tr.t.Context(), append(tr.everyKind(known), tr.query(withoutID))...)
	tr.scopes()
	if requests, guarded := received()-before, len(tr.shard.Calls()); guarded == 0 || requests > guarded {
		tr.t.Errorf("Guard saw %d requests, and the cloud %d", guarded, requests)
	}

	tr.shard.setGate(func(*http.Request) error { return errors.New("providertest: call refused") })
	defer tr.shard.setGate(nil)
	tr.expectDown("with Guard refusing every call", known)
}

func checkCancelled(tr *trial) {
	known, _ := tr.adopt()
	ctx, cancel := context.WithCancel(tr.t.Context())
	cancel()
	tr.expectBlind(ctx, "with its context cancelled", known)
	tr.probe(ctx)
	tr.expectRecovery(known)
}

func checkHang(tr *trial) {
	known, _ := tr.adopt()
	ctx, cancel := context.WithCancel(tr.t.Context())
	defer cancel()
	released := make(chan struct{})
	release := sync.OnceFunc(func() {
		tr.shard.setGate(nil)
		close(released)
	})
	defer release()

	// The first request ends the lookup's context, and none is ever answered.
	tr.shard.setGate(func(request *http.Request) error {
		cancel()
		select {
		case <-request.Context().Done():
			return request.Context().Err()
		case <-released:
			return errors.New("providertest: call dropped")
		}
	})
	tr.expectBlind(ctx, "cancelled while the cloud hangs", known)
	release()
	tr.expectRecovery(known)
}
