package vsphere

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// never is a timeout that only a failing test reaches.
const never = 2 * time.Minute

// rig is a backend with a fake clock, and with timeouts that no slow machine hits.
type rig struct {
	*backend
	t     *testing.T
	shard *providertest.Shard
	clock *clocktesting.FakeClock
}

// setup is what a test may change before the backend is built.
type setup struct {
	shard    *providertest.Shard
	env      []string
	labels   map[string]string
	timeouts timeouts
}

func newSetup(t *testing.T, config string, adjust ...func(*setup)) *setup {
	s := &setup{
		shard:    providertest.NewOptions(t, writeFile(t, "vsphere.conf", config)),
		timeouts: timeouts{Timeouts: vcenter.Timeouts{Call: never, Login: never, Probe: never, Cleanup: never, SharedRead: never}, duplicate: never},
	}
	for _, f := range adjust {
		f(s)
	}
	return s
}

func (s *setup) load(ctx context.Context) (config.Config, error) {
	return config.Load(ctx, s.shard.Options, s.env, s.labels)
}

func secret(name string, data map[string]string) func(*setup) {
	raw := map[string][]byte{}
	for key, value := range data {
		raw[key] = []byte(value)
	}
	return func(s *setup) { s.shard.SetSecret("ns", name, raw) }
}

func newRig(t *testing.T, config string, adjust ...func(*setup)) *rig {
	t.Helper()
	s, clock := newSetup(t, config, adjust...), clocktesting.NewFakeClock(time.Now())
	s.shard.Options.Clock = clock
	loaded, err := s.load(t.Context())
	check(t, err)
	r := &rig{backend: newBackend(loaded, s.shard.Options, s.timeouts, new(cloudapi.LoginBackoffs)), t: t, shard: s.shard, clock: clock}
	t.Cleanup(func() {
		// The context has ended by now, so a vCenter left hanging delays nothing.
		_ = r.Close(t.Context())
	})
	return r
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB, server *sim.Server, spec sim.VM) sim.VM {
	t.Helper()
	created, err := server.CreateVM(spec)
	check(t, err)
	return created
}

func seed(t testing.TB, server *sim.Server, n int, like sim.VM) []sim.VM {
	t.Helper()
	created, err := server.Seed(n, like)
	check(t, err)
	return created
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, never, true, poll) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func expectText(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error = %v, want one with %q", err, text)
		}
	}
}

func keyOf(vm sim.VM) string { return smbios.ParseUUID(vm.UUID).Canonical().String() }

// byID is the query for a new Node that has a providerID.
func byID(vm sim.VM) providers.Query {
	return providers.Query{Node: vm.Node(), ID: keyOf(vm), Initialize: true}
}

// recorded is the query for a Node whose VM has been seen on server.
func recorded(server *sim.Server, vm sim.VM) providers.Query {
	return providers.Query{Node: vm.Node(), ID: keyOf(vm), Scope: server.Scope(), Handle: vm.Ref}
}

func claim(name, systemUUID string) providers.Query {
	node := &v1.Node{}
	node.Name, node.Status.NodeInfo.SystemUUID = name, systemUUID
	return providers.Query{Node: node, Initialize: true}
}

func each(vms []sim.VM, query func(sim.VM) providers.Query) []providers.Query {
	queries := make([]providers.Query, len(vms))
	for i, vm := range vms {
		queries[i] = query(vm)
	}
	return queries
}

func (r *rig) lookup(queries ...providers.Query) []providers.Result {
	results := make([]providers.Result, len(queries))
	r.Lookup(r.t.Context(), queries, func(i int, result providers.Result) { results[i] = result })
	return results
}

// expect checks the state of every query, and returns the first result.
func (r *rig) expect(state providers.State, queries ...providers.Query) providers.Result {
	r.t.Helper()
	results := r.lookup(queries...)
	for i, result := range results {
		if result.State != state || state == providers.Unknown && result.Err == nil {
			r.t.Fatalf("query %d is %v (error: %v), want %v", i, result.State, result.Err, state)
		}
	}
	return results[0]
}

// expectVM checks that a query finds one VM in particular, running and complete.
func (r *rig) expectVM(query providers.Query, server *sim.Server, vm sim.VM) {
	r.t.Helper()
	got := r.expect(providers.Running, query).Machine
	if got.Scope != server.Scope() || got.Handle != vm.Ref || got.ProviderID != vm.ProviderID() || got.Incomplete != nil {
		r.t.Fatalf("found %+v, want %s (%s) in %s", got, vm.Ref, vm.ProviderID(), server.Scope())
	}
}

func (r *rig) probe(i int) providers.Endpoint { return r.vcenters[i].Probe(r.t.Context()) }

// inject applies a fault to one operation, or with "" to all.
func inject(server *sim.Server, operation string, fault faultproxy.Fault) *faultproxy.ActiveRule {
	return server.Proxy.Add(faultproxy.Rule{Operation: operation, Fault: fault})
}

func soapReply(status int, body string) faultproxy.Fault {
	return faultproxy.Reply(status, "text/xml", `<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"`+
		` xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><e:Body>`+body+`</e:Body></e:Envelope>`)
}

func soapFault(name string) faultproxy.Fault {
	return soapReply(500, `<e:Fault><faultcode>ServerFaultCode</faultcode><faultstring>`+name+`</faultstring>`+
		`<detail><`+name+`Fault xmlns="urn:vim25" xsi:type="`+name+`"/></detail></e:Fault>`)
}
