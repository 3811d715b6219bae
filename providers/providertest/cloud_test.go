package providertest

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multiccm/multiccm/providers"
)

func TestCloudClaims(t *testing.T) {
	cloud := NewCloud("memory")
	cloud.Put(Instance{ID: "a", HostName: "a", SystemUUID: "uuid-a"})
	cloud.Put(Instance{ID: "b", HostName: "twin"})
	cloud.Put(Instance{ID: "c", HostName: "twin"})
	for name, tc := range map[string]struct {
		node, uuid, want string
		err              error
	}{
		"UUID beats name":       {"twin", "UUID-A", "memory://a", nil},
		"name alone":            {"a", "", "memory://a", nil},
		"UUID contradicts name": {"a", "other", "", nil},
		"two of one name":       {"twin", "", "", providers.ErrAmbiguous},
	} {
		t.Run(name, func(t *testing.T) {
			node := unknownNode("")
			node.Name, node.Status.NodeInfo.SystemUUID = tc.node, tc.uuid
			got := newChecker(t, Fixture{Type: cloud.Type()}).lookup(t.Context(), providers.Query{Node: node})[0]
			if got.Machine.ProviderID != tc.want || !errors.Is(got.Err, tc.err) {
				t.Errorf("result = %+v, want %q and error %v", got, tc.want, tc.err)
			}
		})
	}
}

func TestCloudReadsItsConfigurationAndCountsBackends(t *testing.T) {
	cloud, path := NewCloud("memory"), filepath.Join(t.TempDir(), "config")
	build := func() (providers.Backend, error) { return cloud.Type().New(t.Context(), NewOptions(t, path).Options) }
	if _, err := build(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without the file, error = %v", err)
	}
	for _, content := range []string{"invalid\n", "fine"} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		backend, err := build()
		if valid := content == "fine"; valid != (err == nil) || valid != (cloud.OpenBackends() == 1) {
			t.Fatalf("%q gave error %v and %d backends", content, err, cloud.OpenBackends())
		}
		if err == nil && (backend.Close(t.Context()) != nil || cloud.OpenBackends() != 0) {
			t.Error("the backend did not close")
		}
	}
}

func TestCloudProbesShowScopeAndFailure(t *testing.T) {
	cloud := NewCloud("memory")
	ck := newChecker(t, Fixture{Type: cloud.Type()})
	cloud.SetScope("other")
	if diff := cmp.Diff([]string{"other"}, ck.scopes()); diff != "" {
		t.Error(diff)
	}
	cloud.FailProbe(providers.ErrRejected)
	if got := ck.probe(t.Context())[0]; !errors.Is(got.Err, providers.ErrRejected) || got.Scope != "" {
		t.Errorf("Probe reported %+v, want a rejection and no scope", got)
	}
}

func TestShardRefusesOnlyWrites(t *testing.T) {
	shard, refusal, passed := NewOptions(t, ""), errors.New("no Lease"), errors.New("passed")
	guarded := shard.Options.Guard(
		transport(func(*http.Request) (*http.Response, error) { return nil, passed }),
		func(r *http.Request) providers.Call { return providers.Call{Write: r.Method == http.MethodPost} },
	)
	for _, step := range []struct {
		refusal error
		method  string
		want    error
	}{{refusal, http.MethodGet, passed}, {refusal, http.MethodPost, refusal}, {nil, http.MethodPost, passed}} {
		shard.RefuseWrites(step.refusal)
		if _, err := guarded.RoundTrip(httptest.NewRequestWithContext(t.Context(), step.method, "/", nil)); !errors.Is(err, step.want) { //nolint:bodyclose // No response is ever made.
			t.Errorf("%+v gave %v", step, err)
		}
	}
	if diff := cmp.Diff([]providers.Call{{}, {Write: true}, {Write: true}}, shard.Calls()); diff != "" {
		t.Error(diff)
	}
}

func TestShardServesSecretsAndRecordsReports(t *testing.T) {
	shard, data := NewOptions(t, ""), map[string][]byte{"user": []byte("ann")}
	shard.SetSecret("ns", "login", data)
	if got, err := shard.Options.Inputs.Secret(t.Context(), "ns", "login"); err != nil || !cmp.Equal(got, data) {
		t.Errorf("Secret = %q, %v", got, err)
	}
	shard.SetSecret("ns", "login", nil)
	if _, err := shard.Options.Inputs.Secret(t.Context(), "ns", "login"); !apierrors.IsNotFound(err) {
		t.Errorf("a deleted Secret gave %v", err)
	}

	shard.Options.Warn("unknown key")
	shard.Options.Disable("routes", fs.ErrInvalid)
	if !cmp.Equal(shard.Warnings(), []string{"unknown key"}) || !errors.Is(shard.Disabled()["routes"], fs.ErrInvalid) {
		t.Errorf("recorded %q and %v", shard.Warnings(), shard.Disabled())
	}
}
