package static

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
)

const sampleUUID = "4c4c4544-0042-3510-8052-b4c04f565931"

// fixture is a backend and the shard around it.
type fixture struct {
	*providertest.Shard
	*backend
	t *testing.T
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// open builds a backend whose file has these entries, each in YAML's flow style without its braces.
func open(t *testing.T, entries ...string) fixture {
	t.Helper()
	shard := providertest.NewOptions(t, writeList(t, entries...))
	return fixture{Shard: shard, backend: shard.Open(Type()).(*backend), t: t}
}

func writeList(t testing.TB, entries ...string) string {
	t.Helper()
	return writeFile(t, "static.yaml", "machines:\n- {"+strings.Join(entries, "}\n- {")+"}\nschemes: [metal3]\n")
}

func (f fixture) lookup(query providers.Query) (result providers.Result) {
	f.Lookup(f.t.Context(), []providers.Query{query}, func(_ int, r providers.Result) { result = r })
	return result
}

// joining returns the query for a Node that has just registered.
func joining(spec cluster.NodeSpec) providers.Query {
	return providers.Query{Node: spec.Node(), Initialize: true}
}

// silent returns the query for an initialised Node whose kubelet has stopped reporting.
func silent(name string, system *redfishdouble.System) providers.Query {
	spec := cluster.NodeSpec{Name: name, ProviderID: "static://" + name, SystemUUID: system.UUID, NotReady: true}
	return providers.Query{Node: spec.Node(), ID: name}
}

// probeBMCs returns the state of the endpoint that stands for them.
func (f fixture) probeBMCs() (err error) {
	f.Probe(f.t.Context(), func(endpoint providers.Endpoint) {
		if endpoint.Name == bmcEndpoint {
			err = endpoint.Err
		}
	})
	return err
}

func expectError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
	if err != nil && strings.Contains(err.Error(), "s3cret") {
		t.Errorf("the error shows the password: %v", err)
	}
}

// addresses reads "TYPE=ADDRESS ...".
func addresses(text string) (all []v1.NodeAddress) {
	for field := range strings.FieldsSeq(text) {
		kind, address, _ := strings.Cut(field, "=")
		all = append(all, v1.NodeAddress{Type: v1.NodeAddressType(kind), Address: address})
	}
	return all
}
