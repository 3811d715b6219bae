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

// trial is one check's backend. Its lookup and probe test, on every call, what
// must hold for all of them.
type trial struct {
	Fixture
	t        testing.TB
	shard    *Shard
	backend  providers.Backend
	patience time.Duration

	// A backend may misbehave on any goroutine and at any time, so that is only
	// noted, and reported when the backend has been closed.
	lateAnswer, lateInput atomic.Bool
}

func newTrial(t testing.TB, fixture Fixture) *trial {
	tr := &trial{Fixture: fixture, t: t, shard: NewOptions(t, fixture.ConfigPath), patience: patience}
	t.Cleanup(tr.audit)
	if fixture.Prepare != nil {
		fixture.Prepare(tr.shard)
	}
	in := &sealedInputs{Inputs: tr.shard.Options.Inputs, late: &tr.lateInput}
	tr.shard.Options.Inputs = in
	tr.backend = tr.shard.Open(fixture.Type)
	in.sealed.Store(true)
	if follower, ok := tr.backend.(providers.TermFollower); ok {
		if err := follower.BeginTerm(t.Context()); err != nil {
			t.Fatalf("BeginTerm: %v", err)
		}
	}
	return tr
}

func (tr *trial) audit() {
	if tr.lateAnswer.Load() {
		tr.t.Error("Lookup answered after it had returned")
	}
	if tr.lateInput.Load() {
		tr.t.Error("Inputs was used after New had returned")
	}
	for _, call := range tr.shard.Calls() {
		if call.Write || call.Operation == "" {
			tr.t.Errorf("Guard saw %+v, want only named reads", call)
			return
		}
	}
}

// await runs f, and ends the check if f does not return.
func (tr *trial) await(what string, f func()) {
	tr.t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(tr.patience):
		tr.t.Fatalf("%s did not return", what)
	}
}

// query asks for a Node's machine as a controller does for a new Node.
func (tr *trial) query(node *v1.Node) providers.Query {
	tr.t.Helper()
	query := providers.Query{Node: node, Initialize: true}
	if node.Spec.ProviderID != "" {
		query.ID = tr.key(node.Spec.ProviderID)
	}
	return query
}

func (tr *trial) key(providerID string) string {
	tr.t.Helper()
	key, err := tr.Type.ParseID(providerID)
	if err != nil || key == "" {
		tr.t.Fatalf("ParseID(%q) = %q, %v, want a key", providerID, key, err)
	}
	return key
}

// adopt creates and finds a machine, and returns the query for it from then on.
func (tr *trial) adopt() (known providers.Query, withoutID *v1.Node) {
	tr.t.Helper()
	withID, withoutID := tr.Create(tr.t)
	known = tr.query(withID)
	found := tr.expect("a new machine", known, providers.Running).Machine
	known.Scope, known.Handle, known.Initialize = found.Scope, found.Handle, false
	return known, withoutID
}

// expect looks up one machine, and ends the check unless it is in a wanted state.
func (tr *trial) expect(what string, query providers.Query, want ...providers.State) providers.Result {
	tr.t.Helper()
	result := tr.lookup(tr.t.Context(), query)[0]
	if !slices.Contains(want, result.State) {
		tr.t.Fatalf("%s is %v (error: %v), want one of %q", what, result.State, result.Err, want)
	}
	return result
}

func (tr *trial) lookup(ctx context.Context, queries ...providers.Query) []providers.Result {
	tr.t.Helper()
	finish := tr.prepareLookup(ctx, queries)
	var results []providers.Result
	var err error
	tr.await("Lookup", func() { results, err = finish() })
	if err != nil {
		tr.t.Fatal(err)
	}
	return results
}

// prepareLookup returns a lookup that may run on any goroutine. Its error says
// how the backend broke the contract.
func (tr *trial) prepareLookup(ctx context.Context, queries []providers.Query) func() ([]providers.Result, error) {
	before := make([]*v1.Node, len(queries))
	for i, query := range queries {
		before[i] = query.Node.DeepCopy()
	}
	return func() ([]providers.Result, error) {
		sheet := answerSheet{queries: queries, results: make([]providers.Result, len(queries)), answered: make([]bool, len(queries))}
		tr.backend.Lookup(ctx, queries, func(index int, result providers.Result) {
			if !sheet.record(index, result) {
				tr.lateAnswer.Store(true)
			}
		})
		err := sheet.close()
		for i, query := range queries {
			if !equality.Semantic.DeepEqual(before[i], query.Node) {
				err = errors.Join(err, errors.New("the lookup changed a Node"))
			}
		}
		return sheet.results, err
	}
}

// probe leaves out the auxiliary endpoints.
func (tr *trial) probe(ctx context.Context) []providers.Endpoint {
	tr.t.Helper()
	var (
		mu        sync.Mutex
		endpoints []providers.Endpoint
		names     []string
	)
	tr.await("Probe", func() {
		tr.backend.Probe(ctx, func(endpoint providers.Endpoint) {
			mu.Lock()
			defer mu.Unlock()
			endpoints, names = append(endpoints, endpoint), append(names, endpoint.Name)
		})
	})
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(names)
	if want := slices.Sorted(slices.Values(tr.backend.Endpoints())); ctx.Err() == nil && !slices.Equal(names, want) {
		tr.t.Fatalf("Probe reported %q, want each of Endpoints %q once", names, want)
	}
	return slices.DeleteFunc(slices.Clone(endpoints), func(e providers.Endpoint) bool { return e.Auxiliary })
}

// scopes returns what the endpoints reach, all of which have to work.
func (tr *trial) scopes() []string {
	tr.t.Helper()
	var scopes []string
	for _, endpoint := range tr.probe(tr.t.Context()) {
		if endpoint.Err != nil || endpoint.Scope == "" {
			tr.t.Fatalf("Probe reported %+v, want a scope and no error", endpoint)
		}
		scopes = append(scopes, endpoint.Scope)
	}
	return scopes
}

// eventually repeats try until it succeeds.
func (tr *trial) eventually(what string, try func() bool) {
	tr.t.Helper()
	for deadline := time.Now().Add(tr.patience); !try(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tr.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// sealedInputs notes any use after New.
type sealedInputs struct {
	providers.Inputs
	sealed atomic.Bool
	late   *atomic.Bool
}

func (in *sealedInputs) use() providers.Inputs {
	if in.sealed.Load() {
		in.late.Store(true)
	}
	return in.Inputs
}

func (in *sealedInputs) File(path string) ([]byte, error) { return in.use().File(path) }

func (in *sealedInputs) Directory(path string) (map[string][]byte, error) {
	return in.use().Directory(path)
}

func (in *sealedInputs) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return in.use().Secret(ctx, namespace, name)
}
