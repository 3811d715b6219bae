package providertest

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/multiccm/multiccm/providers"
)

// everyKind returns one query of each kind: an initialised Node, a new Node, an
// absent machine, and an unknown Node without a providerID.
func (ck *checker) everyKind(known providers.Query) []providers.Query {
	return []providers.Query{known, ck.query(known.Node), ck.query(unknownNode(ck.AbsentID)), ck.query(unknownNode(""))}
}

// expectUnknown checks that a backend that cannot reach its cloud answers Unknown.
// The last query may also be NotFound, as a backend may rule out a Node by its name
// without a call. A Static backend needs a call only for the first: its list answers the rest.
func (ck *checker) expectUnknown(ctx context.Context, when string, known providers.Query) {
	ck.t.Helper()
	queries := ck.everyKind(known)
	if ck.Type.Static {
		queries = queries[:1]
	}
	for i, result := range ck.lookup(ctx, queries...) {
		ruledOut := queries[i].ID == "" && result.State == providers.NotFound
		if result.State != providers.Unknown && !ruledOut {
			ck.t.Errorf("%s, query %d is %v, want unknown", when, i, result.State)
		}
		if errors.Is(result.Err, providers.ErrRejected) {
			ck.t.Errorf("%s, query %d blames the credentials: %v", when, i, result.Err)
		}
	}
}

// expectDown is expectUnknown for lookups and probes.
func (ck *checker) expectDown(when string, known providers.Query) []providers.Endpoint {
	ck.t.Helper()
	ck.expectUnknown(ck.t.Context(), when, known)
	endpoints := ck.probe(ck.t.Context())
	for _, endpoint := range endpoints {
		if endpoint.Err == nil && !ck.Type.Static || errors.Is(endpoint.Err, providers.ErrRejected) {
			ck.t.Errorf("%s, Probe reported %+v, want an error other than ErrRejected", when, endpoint)
		}
	}
	return endpoints
}

func (ck *checker) expectRecovery(known providers.Query) {
	ck.t.Helper()
	ck.eventually("the backend recovers", func() bool {
		result := ck.lookup(ck.t.Context(), known)[0]
		if result.State != providers.Running && result.State != providers.Unknown {
			ck.t.Fatalf("a running machine is %v while the backend recovers", result.State)
		}
		return result.State == providers.Running
	})
}

func (ck *checker) outage(known providers.Query) {
	ck.t.Helper()
	restore := sync.OnceFunc(ck.CutOff(ck.t))
	defer restore()
	ck.expectDown("in an outage", known)
	restore()
	ck.expectRecovery(known)
}

func checkOutage(ck *checker) {
	known, _ := ck.createKnown()
	ck.outage(known)

	// A shard has to start while its cloud is down.
	restore := sync.OnceFunc(ck.CutOff(ck.t))
	defer restore()
	restarted := newChecker(ck.t, ck.Fixture)
	restarted.expectUnknown(ck.t.Context(), "started in an outage", known)
	restore()
	restarted.expectRecovery(known)
}

func checkRefusedScope(ck *checker) {
	known, joining := ck.createKnown()
	refusal := errors.New("providertest: scope refused")
	ck.shard.RefuseScopes(refusal)
	for _, endpoint := range ck.expectDown("with its scope refused", known) {
		if !errors.Is(endpoint.Err, refusal) {
			ck.t.Errorf("Probe reported %+v, want the error of AdmitScope", endpoint)
		}
	}
	ck.expect("a claim in a refused scope", ck.query(joining), providers.Unknown)
	ck.shard.RefuseScopes(nil)
	ck.expect("a machine whose scope is admitted again", known, providers.Running)
}

func checkGuard(ck *checker) {
	withID, withoutID := ck.Create(ck.t)
	received := func() int { return 0 }
	if ck.Requests != nil {
		received = ck.Requests
	}
	before := received()
	known := ck.query(withID)
	known.Initialize = !ck.Type.Static // Such a backend makes no call for a new Node.
	ck.lookup(ck.t.Context(), append(ck.everyKind(known), ck.query(withoutID))...)
	ck.scopes()
	requests, guarded := received()-before, len(ck.shard.Calls())
	if guarded == 0 || requests > guarded {
		ck.t.Errorf("Guard saw %d requests, and the cloud %d", guarded, requests)
	}

	ck.shard.setRequestHook(func(*http.Request) error { return errors.New("providertest: call refused") })
	defer ck.shard.setRequestHook(nil)
	ck.expectDown("with Guard refusing every call", known)
}

func checkCancelled(ck *checker) {
	known, _ := ck.createKnown()
	ctx, cancel := context.WithCancel(ck.t.Context())
	cancel()
	ck.expectUnknown(ctx, "with its context cancelled", known)
	ck.probe(ctx)
	ck.expectRecovery(known)
}

func checkHang(ck *checker) {
	known, _ := ck.createKnown()
	ctx, cancel := context.WithCancel(ck.t.Context())
	defer cancel()
	released := make(chan struct{})
	release := sync.OnceFunc(func() {
		ck.shard.setRequestHook(nil)
		close(released)
	})
	defer release()

	// The first request ends the lookup's context, and none is ever answered.
	ck.shard.setRequestHook(func(request *http.Request) error {
		cancel()
		select {
		case <-request.Context().Done():
			return request.Context().Err()
		case <-released:
			return errors.New("providertest: call dropped")
		}
	})
	ck.expectUnknown(ctx, "cancelled while the cloud hangs", known)
	release()
	ck.expectRecovery(known)
}
