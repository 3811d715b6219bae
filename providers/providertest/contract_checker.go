package providertest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/multiccm/multiccm/providers"
)

// checker holds the backend of one check. Its lookup and probe methods verify the
// parts of the contract that apply to every call.
type checker struct {
	Fixture
	t           testing.TB
	shard       *Shard
	backend     providers.Backend
	waitTimeout time.Duration

	// These violations can happen on any goroutine, so they are recorded here and
	// reported after the backend is closed.
	lateAnswer, lateInput atomic.Bool
}

func newChecker(t testing.TB, fixture Fixture) *checker {
	ck := &checker{Fixture: fixture, t: t, shard: NewOptions(t, fixture.ConfigPath), waitTimeout: waitTimeout}
	t.Cleanup(ck.reportViolations)
	if fixture.Prepare != nil {
		fixture.Prepare(ck.shard)
	}
	in := &watchedInputs{Inputs: ck.shard.Options.Inputs, late: &ck.lateInput}
	ck.shard.Options.Inputs = in
	ck.backend = ck.shard.Open(fixture.Type)
	in.built.Store(true)
	if follower, ok := ck.backend.(providers.TermFollower); ok {
		if err := follower.BeginTerm(t.Context()); err != nil {
			t.Fatalf("BeginTerm: %v", err)
		}
	}
	return ck
}

func (ck *checker) reportViolations() {
	if ck.lateAnswer.Load() {
		ck.t.Error("Lookup answered after it had returned")
	}
	if ck.lateInput.Load() {
		ck.t.Error("Inputs was used after New had returned")
	}
	for _, call := range ck.shard.Calls() {
		if call.Write || call.Operation == "" {
			ck.t.Errorf("Guard saw %+v, want only named reads", call)
			return
		}
	}
}

// await runs f, and ends the check if f does not return.
func (ck *checker) await(what string, f func()) {
	ck.t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(ck.waitTimeout):
		ck.t.Fatalf("%s did not return", what)
	}
}

// query returns the query that a controller makes for a new Node.
func (ck *checker) query(node *v1.Node) providers.Query {
	ck.t.Helper()
	query := providers.Query{Node: node, Initialize: true}
	if node.Spec.ProviderID != "" {
		query.ID = ck.key(node.Spec.ProviderID)
	}
	return query
}

func (ck *checker) key(providerID string) string {
	ck.t.Helper()
	key, err := ck.Type.ParseID(providerID)
	if err != nil || key == "" {
		ck.t.Fatalf("ParseID(%q) = %q, %v, want a key", providerID, key, err)
	}
	return key
}

// createKnown creates a machine and looks it up. It returns the query that a
// controller makes for the initialised Node.
func (ck *checker) createKnown() (known providers.Query, withoutID *v1.Node) {
	ck.t.Helper()
	withID, withoutID := ck.Create(ck.t)
	known = ck.query(withID)
	found := ck.expect("a new machine", known, providers.Running).Machine
	known.Scope, known.Handle, known.Initialize = found.Scope, found.Handle, false
	return known, withoutID
}

// expect looks up one machine, and ends the check unless it is in a wanted state.
func (ck *checker) expect(what string, query providers.Query, want ...providers.State) providers.Result {
	ck.t.Helper()
	result := ck.lookup(ck.t.Context(), query)[0]
	if !slices.Contains(want, result.State) {
		ck.t.Fatalf("%s is %v (error: %v), want one of %q", what, result.State, result.Err, want)
	}
	return result
}

func (ck *checker) lookup(ctx context.Context, queries ...providers.Query) []providers.Result {
	ck.t.Helper()
	finish := ck.prepareLookup(ctx, queries)
	var results []providers.Result
	var err error
	ck.await("Lookup", func() { results, err = finish() })
	if err != nil {
		ck.t.Fatal(err)
	}
	return results
}

// prepareLookup returns a lookup that may run on any goroutine. Its error says
// how the backend broke the contract.
func (ck *checker) prepareLookup(ctx context.Context, queries []providers.Query) func() ([]providers.Result, error) {
	before := make([]*v1.Node, len(queries))
	for i, query := range queries {
		before[i] = query.Node.DeepCopy()
	}
	return func() ([]providers.Result, error) {
		recorder := answerRecorder{queries: queries, results: make([]providers.Result, len(queries)), answered: make([]bool, len(queries))}
		ck.backend.Lookup(ctx, queries, func(index int, result providers.Result) {
			if !recorder.record(index, result) {
				ck.lateAnswer.Store(true)
			}
		})
		err := recorder.close()
		for i, query := range queries {
			if !equality.Semantic.DeepEqual(before[i], query.Node) {
				err = errors.Join(err, errors.New("the lookup changed a Node"))
			}
		}
		return recorder.results, err
	}
}

// probe calls Probe, and returns the endpoints that are not auxiliary.
func (ck *checker) probe(ctx context.Context) []providers.Endpoint {
	ck.t.Helper()
	var (
		mu        sync.Mutex
		endpoints []providers.Endpoint
		names     []string
	)
	ck.await("Probe", func() {
		ck.backend.Probe(ctx, func(endpoint providers.Endpoint) {
			mu.Lock()
			defer mu.Unlock()
			endpoints, names = append(endpoints, endpoint), append(names, endpoint.Name)
		})
	})
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(names)
	want := slices.Sorted(slices.Values(ck.backend.Endpoints()))
	if ctx.Err() == nil && !slices.Equal(names, want) {
		ck.t.Fatalf("Probe reported %q, want each of Endpoints %q once", names, want)
	}
	return slices.DeleteFunc(slices.Clone(endpoints), func(e providers.Endpoint) bool { return e.Auxiliary })
}

// scopes returns the endpoints' scopes, and ends the check if an endpoint is unhealthy.
func (ck *checker) scopes() []string {
	ck.t.Helper()
	var scopes []string
	for _, endpoint := range ck.probe(ck.t.Context()) {
		if endpoint.Err != nil || endpoint.Scope == "" {
			ck.t.Fatalf("Probe reported %+v, want a scope and no error", endpoint)
		}
		scopes = append(scopes, endpoint.Scope)
	}
	return scopes
}

// eventually repeats try until it succeeds.
func (ck *checker) eventually(what string, try func() bool) {
	ck.t.Helper()
	for deadline := time.Now().Add(ck.waitTimeout); !try(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ck.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// watchedInputs records any use of Inputs after Type.New has returned.
type watchedInputs struct {
	providers.Inputs
	built atomic.Bool
	late  *atomic.Bool
}

func (in *watchedInputs) use() providers.Inputs {
	if in.built.Load() {
		in.late.Store(true)
	}
	return in.Inputs
}

func (in *watchedInputs) File(path string) ([]byte, error) { return in.use().File(path) }

func (in *watchedInputs) Directory(path string) (map[string][]byte, error) {
	return in.use().Directory(path)
}

func (in *watchedInputs) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return in.use().Secret(ctx, namespace, name)
}
