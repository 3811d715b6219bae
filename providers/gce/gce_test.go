package gce

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
)

type fixture struct {
	*testing.T
	*gcedouble.Server
	shard   *providertest.Shard
	backend providers.Backend
}

// newFixture points the metadata client at the double. The lines of more go into the file.
func newFixture(t *testing.T, more ...string) *fixture {
	f := &fixture{T: t, Server: gcedouble.NewForTest(t)}
	f.SetPageSize(3)
	t.Setenv("GCE_METADATA_HOST", f.Proxy.Addr())
	t.Setenv(credentialsVariable, "")
	f.open(f.Config(more...))
	return f
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "gce.conf")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (f *fixture) open(config string) {
	f.Helper()
	f.shard = providertest.NewOptions(f, writeFile(f, config))
	f.backend = f.shard.Open(Type())
}

func (f *fixture) expect(want providers.State, spec cluster.NodeSpec) providers.Result {
	f.Helper()
	result := providertest.Lookup(f.Context(), Type(), f.backend, spec.Node())[0]
	if result.State != want {
		f.Errorf("%s is %+v, want %v", spec.Name, result, want)
	}
	return result
}

func (f *fixture) probe() (state providers.Endpoint) {
	f.backend.Probe(f.Context(), func(e providers.Endpoint) { state = e })
	return state
}

func TestContract(t *testing.T) {
	f := newFixture(t)
	byName := map[string]gcedouble.Instance{}
	providertest.Run(t, providertest.Fixture{
		Type: Type(), ConfigPath: writeFile(t, f.Config()), AbsentID: gcedouble.Instance{Name: "absent", Zone: gcedouble.Zones()[0]}.ProviderID(),
		Create: func(testing.TB) (*v1.Node, *v1.Node) {
			i := f.AddInstance(gcedouble.Instance{})
			byName[i.Name] = i
			return i.NodeSpec().Node(), cluster.NodeSpec{Name: i.Name, Uninitialized: true}.Node()
		},
		Stop:     func(_ testing.TB, node *v1.Node) { f.SetStatus(byName[node.Name], "TERMINATED") },
		Destroy:  func(_ testing.TB, node *v1.Node) { f.DeleteInstance(byName[node.Name]) },
		CutOff:   func(testing.TB) func() { return f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()}).Remove },
		Requests: func() int { return f.Proxy.Count() },
	})
}

func TestWhatANodeGets(t *testing.T) {
	f := newFixture(t)
	i := f.AddInstance(gcedouble.Instance{Zone: "us-east1-b", IP: "10.0.0.2", ExternalIP: "198.19.0.2", IPv6: "fd20::1:0:0", SecondIP: "10.1.0.2", AliasRange: "10.244.3.0/24"})
	m := f.expect(providers.Running, i.NodeSpec()).Machine
	const want = "e2-standard-4 us-east1 us-east1-b [{InternalIP 10.0.0.2} {ExternalIP 198.19.0.2} {InternalIP 10.1.0.2} {InternalIP fd20::1:0:0}] [10.244.3.0/24 fd20::1:0:0/112]"
	if got := fmt.Sprint(m.InstanceType, " ", m.Region, " ", m.Zone, " ", m.Addresses, m.PodCIDRs); got != want {
		t.Errorf("got %s", got)
	}
	f.open(f.Config("stack-type = IPV6"))
	if got := f.expect(providers.Running, i.NodeSpec()).Machine.Addresses; got[0].Address != i.IPv6 {
		t.Errorf("with IPv6 first, got %v", got)
	}
	for status, want := range map[string]providers.State{"STOPPING": providers.Running, "TERMINATED": providers.Stopped, "SUSPENDED": providers.Stopped, "NEW": providers.Unknown} {
		f.SetStatus(i, status)
		if m := f.expect(want, i.NodeSpec()).Machine; m.PoweredOff != (status == "TERMINATED") {
			t.Errorf("%s: PoweredOff is %t", status, m.PoweredOff)
		}
	}
}

func TestANameInTwoZonesIsToldApartByItsAddress(t *testing.T) {
	f := newFixture(t)
	f.AddInstance(gcedouble.Instance{Name: "twin", Zone: gcedouble.Zones()[0]})
	second := f.AddInstance(gcedouble.Instance{Name: "twin", Zone: gcedouble.Zones()[1]})
	spec := cluster.NodeSpec{Name: "twin.c.example.internal"}
	if err := f.expect(providers.Unknown, spec).Err; !errors.Is(err, providers.ErrAmbiguous) {
		t.Errorf("got %v", err)
	}
	spec.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: second.IP}
	if id := f.expect(providers.Running, spec).Machine.ProviderID; id != second.ProviderID() {
		t.Errorf("got %s", id)
	}
	f.open(f.Config("multizone = false"))
	f.expect(providers.NotFound, spec)
}

func TestNoFaultIsAMiss(t *testing.T) {
	f := newFixture(t)
	spec := f.AddInstance(gcedouble.Instance{}).NodeSpec()
	f.expect(providers.Running, spec)
	const json = "application/json"
	for _, fault := range []faultproxy.Fault{
		faultproxy.Reply(http.StatusNotFound, json, `{"error":{"errors":[{"reason":"notFound"}]}}`),
		faultproxy.Reply(http.StatusForbidden, json, `{"error":{"errors":[{"reason":"rateLimitExceeded"}]}}`),
		faultproxy.Reply(http.StatusOK, json, "{}"),
		faultproxy.Reply(http.StatusOK, json, `{"kind":"compute#instanceList","items":[`),
		faultproxy.Reply(http.StatusOK, json, `{"kind":"compute#instanceList","warning":{"code":"PARTIAL_SUCCESS"}}`),
	} {
		rule := f.Proxy.Add(faultproxy.Rule{Fault: fault})
		f.expect(providers.Unknown, spec)
		rule.Remove()
	}
	f.expect(providers.Unknown, cluster.NodeSpec{Name: "a", ProviderID: "gce://another-project/europe-west1-b/a"})
	f.expect(providers.Unknown, cluster.NodeSpec{Name: "a", ProviderID: "gce://" + gcedouble.Project + "/no-zone/a"})
	f.Deny(true)
	if err := errors.Join(f.expect(providers.Unknown, spec).Err, f.probe().Err); strings.Count(fmt.Sprint(err), "compute.instances.list") != 2 {
		t.Errorf("without rights, got %v", err)
	}
	f.Deny(false)
	f.open(f.Config("project-id = typo"))
	if state := f.probe(); !strings.Contains(fmt.Sprint(state.Err), "projects/typo") || state.Scope != "" {
		t.Errorf("with a wrong project, the probe gives %+v", state)
	}
}

func TestABatchCostsACallForEachZone(t *testing.T) {
	f := newFixture(t)
	f.SetPageSize(500)
	var nodes []*v1.Node
	for i := range 3 * namesPerCall {
		nodes = append(nodes, f.AddInstance(gcedouble.Instance{Name: fmt.Sprintf("n%062d", i), Zone: gcedouble.Zones()[i%3]}).NodeSpec().Node())
	}
	f.probe()
	f.Proxy.ResetCalls()
	if last := providertest.Lookup(t.Context(), Type(), f.backend, nodes...)[len(nodes)-1]; last.State != providers.Running || f.Proxy.Count() != 3 {
		t.Errorf("got %+v after the calls %v", last, f.Proxy.Counts())
	}
}
