package azure

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/armdouble"
)

type fixture struct {
	*testing.T
	*armdouble.Server
	shard   *providertest.Shard
	backend providers.Backend
}

// newFixture points the managed identity at the double. The members of more go into the file.
func newFixture(t *testing.T, more ...string) *fixture {
	f := &fixture{T: t, Server: armdouble.NewForTest(t)}
	f.SetPageSize(3)
	for _, variable := range f.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	f.open(f.Config(more...))
	return f
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "azure.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// open makes the backend trust the double's login host.
func (f *fixture) open(config string) {
	f.Helper()
	f.shard = providertest.NewOptions(f, writeFile(f, config))
	f.shard.Options.CloudAllocator = true
	guard := f.shard.Options.Guard
	f.shard.Options.Guard = func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
		roots := x509.NewCertPool()
		roots.AddCert(f.Login.Certificate())
		next.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
		return guard(next, classify)
	}
	f.backend = f.shard.Open(Type())
}

func (f *fixture) lookup(nodes ...*v1.Node) []providers.Result {
	return providertest.Lookup(f.Context(), Type(), f.backend, nodes...)
}

// expect looks a Node up both alone and in a batch that is answered from listings.
func (f *fixture) expect(want providers.State, node *v1.Node) providers.Result {
	f.Helper()
	batch := make([]*v1.Node, maxDirectGets+1)
	for i := range batch {
		batch[i] = node
	}
	alone, batched := f.lookup(node)[0], f.lookup(batch...)[0]
	if alone.State != want || batched.State != want || len(alone.Machine.Addresses) != len(batched.Machine.Addresses) || alone.Machine.Zone != batched.Machine.Zone {
		f.Errorf("%s is %+v alone and %+v in a batch, want %v", node.Name, alone, batched, want)
	}
	return batched
}

func (f *fixture) probe() (state providers.Endpoint) {
	f.backend.Probe(f.Context(), func(e providers.Endpoint) { state = e })
	return state
}
