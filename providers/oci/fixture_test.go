package oci

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

type fixture struct {
	*testing.T
	*ocidouble.Server
	cloud   providers.Type
	shard   *providertest.Shard
	backend providers.Backend
	// ownHosts are the only ones that a request may reach.
	ownHosts []string
}

// newFixture points the SDK's metadata client at the double.
func newFixture(t *testing.T, pageSize int) *fixture {
	f := &fixture{T: t, Server: ocidouble.NewForTest(t, pageSize), cloud: Type()}
	f.ownHosts = []string{f.Proxy.Addr()}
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
	f.shard = providertest.NewOptions(f, writeFile(f, config))
	guard := f.shard.Options.Guard
	f.shard.Options.Guard = func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
		return onlyHosts{next: guard(next, classify), hosts: f.ownHosts}
	}
	f.backend = f.shard.Open(f.cloud)
}

// onlyHosts refuses a request to any other host before it is sent.
type onlyHosts struct {
	next  http.RoundTripper
	hosts []string
}

func (o onlyHosts) RoundTrip(request *http.Request) (*http.Response, error) {
	if !slices.Contains(o.hosts, request.URL.Host) {
		return nil, fmt.Errorf("not the double: %s://%s; refused", request.URL.Scheme, request.URL.Host)
	}
	return o.next.RoundTrip(request)
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	poll := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(f.Context(), 5*time.Millisecond, 2*time.Minute, true, poll) != nil {
		f.Fatalf("gave up waiting until %s", what)
	}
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
