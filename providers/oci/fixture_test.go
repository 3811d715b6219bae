package oci

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

type fixture struct {
	*testing.T
	*ocidouble.Server
	backend providers.Backend
}

// newFixture points the SDK's metadata client at the double.
func newFixture(t *testing.T, pageSize int) *fixture {
	f := &fixture{T: t, Server: ocidouble.NewForTest(t, pageSize)}
	for name, value := range f.Env() {
		t.Setenv(name, value)
	}
	f.open(f.Config())
	return f
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "cloud-provider.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (f *fixture) open(config string) {
	f.Helper()
	f.backend = providertest.NewOptions(f, writeFile(f, config)).Open(Type())
}

func queryFor(node *v1.Node) providers.Query {
	id, _ := parseID(node.Spec.ProviderID)
	return providers.Query{Node: node, ID: id, Initialize: true}
}

func (f *fixture) lookup(queries ...providers.Query) []providers.Result {
	var mu sync.Mutex
	results := make([]providers.Result, len(queries))
	f.backend.Lookup(f.Context(), queries, func(i int, result providers.Result) {
		mu.Lock()
		defer mu.Unlock()
		results[i] = result
	})
	return results
}

// expect looks a Node up both alone and in a batch that is answered from a listing.
func (f *fixture) expect(want providers.State, node *v1.Node) providers.Result {
	f.Helper()
	query := queryFor(node)
	alone, batched := f.lookup(query)[0], f.lookup(query, query, query, query, query)[0]
	if alone.State != want || batched.State != want {
		f.Errorf("%s is %v (%v) alone and %v (%v) in a batch, want %v", node.Name, alone.State, alone.Err, batched.State, batched.Err, want)
	}
	return batched
}

func (f *fixture) probe() (state providers.Endpoint) {
	f.backend.Probe(f.Context(), func(e providers.Endpoint) { state = e })
	return state
}
