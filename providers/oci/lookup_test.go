package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

func TestContract(t *testing.T) {
	f := newFixture(t, 2)
	providertest.Run(t, providertest.Fixture{
		Type: Type(), ConfigPath: writeFile(t, f.Config()), AbsentID: "oci://ocid1.instance.oc1.phx.absent",
		Create: func(testing.TB) (withID, withoutID *v1.Node) {
			instance := f.Launch(ocidouble.Instance{})
			return instance.Node(), cluster.NodeSpec{Name: instance.Name, Uninitialized: true}.Node()
		},
		Stop:    func(_ testing.TB, node *v1.Node) { f.SetState(node.Spec.ProviderID, "STOPPED") },
		Destroy: func(_ testing.TB, node *v1.Node) { f.SetState(node.Spec.ProviderID, "TERMINATED") },
		CutOff: func(testing.TB) func() {
			return f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()}).Remove
		},
		Requests: func() int { return f.Proxy.Count() },
	})
}

func TestStates(t *testing.T) {
	f := newFixture(t, 2)
	for state, want := range map[string]providers.State{
		"PROVISIONING": providers.Running, "MOVING": providers.Running, "STOPPING": providers.Stopped, "STOPPED": providers.Stopped,
		"TERMINATING": providers.Terminated, "TERMINATED": providers.Terminated, "HIBERNATING": providers.Unknown,
	} {
		f.expect(want, f.Launch(ocidouble.Instance{Name: state, State: state}).Node())
	}
	elsewhere := f.Launch(ocidouble.Instance{Compartment: "ocid1.compartment.oc1..other"})
	if machine := f.expect(providers.Running, elsewhere.Node()).Machine; len(machine.Addresses) == 0 {
		t.Errorf("an instance of another compartment is %+v", machine)
	}
}

func TestTheAmbiguous404IsNeverTerminatedAndNoFaultIsAMiss(t *testing.T) {
	f := newFixture(t, 2)
	f.expect(providers.NotFound, f.Launch(ocidouble.Instance{Hidden: true}).Node())
	f.Launch(ocidouble.Instance{})
	f.Launch(ocidouble.Instance{})
	node := f.Launch(ocidouble.Instance{}).Node()

	f.Blind(true)
	f.expect(providers.Unknown, node)
	if err := f.probe().Err; err == nil || errors.Is(err, providers.ErrRejected) {
		t.Errorf("without rights, the probe gives %v", err)
	}
	f.Blind(false)
	for _, fault := range []faultproxy.Fault{
		faultproxy.Reply(http.StatusNotFound, "text/html", "<html>a proxy's page</html>"),
		faultproxy.Reply(http.StatusOK, "application/json", "{}"),
		faultproxy.Reply(http.StatusOK, "application/json", "null"),
		faultproxy.Reply(http.StatusInternalServerError, "application/json", `{"code":"InternalServerError"}`),
	} {
		rule := f.Proxy.Add(faultproxy.Rule{Fault: fault})
		f.expect(providers.Unknown, node)
		rule.Remove()
	}

	throttle := f.Proxy.Add(faultproxy.Rule{Count: 2, Fault: faultproxy.Reply(http.StatusTooManyRequests, "application/json", `{"code":"TooManyRequests"}`)})
	f.expect(providers.Running, node)
	if throttle.Hits() != 2 {
		t.Errorf("%d calls were throttled", throttle.Hits())
	}
	f.RevokeKeys()
	if state := f.probe(); !errors.Is(state.Err, providers.ErrRejected) || state.Scope != "" {
		t.Errorf("with a revoked key, the probe gives %+v", state)
	}
}

func TestAddressesAndLabels(t *testing.T) {
	f := newFixture(t, 2)
	vnics := []ocidouble.VNIC{
		{PrivateIP: "10.1.0.1", Secondary: true},
		{PrivateIP: "10.0.0.1", PublicIP: "192.0.2.1", IPv6: []string{"fd00:0:0:0:0:0:0:1", "2001:db8::1"}},
	}
	plain := f.Launch(ocidouble.Instance{VNICs: vnics})
	want := providers.Machine{
		ProviderID: "oci://" + plain.ID, Scope: ocidouble.Scope, InstanceType: "VM.Standard.E5.Flex", Zone: "PHX-AD-1", Region: "phx",
		Labels:      map[string]string{"oci.oraclecloud.com/fault-domain": "FAULT-DOMAIN-2"},
		Annotations: map[string]string{"oci.oraclecloud.com/compartment-id": ocidouble.Compartment},
		Addresses:   []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}, {Type: v1.NodeExternalIP, Address: "192.0.2.1"}},
	}
	if diff := cmp.Diff(want, f.expect(providers.Running, plain.Node()).Machine); diff != "" {
		t.Error(diff)
	}

	if machine := f.expect(providers.Running, f.Launch(ocidouble.Instance{VNICs: []ocidouble.VNIC{}}).Node()).Machine; machine.Incomplete == nil {
		t.Errorf("an instance without a VNIC is %+v", machine)
	}
}

func TestClaims(t *testing.T) {
	f := newFixture(t, 2)
	launch := func(name, state string, vnic ocidouble.VNIC) string {
		return "oci://" + f.Launch(ocidouble.Instance{Name: name, State: state, VNICs: []ocidouble.VNIC{vnic}}).ID
	}
	launch("Worker", "TERMINATING", ocidouble.VNIC{})
	launch("worker", "", ocidouble.VNIC{VCN: "ocid1.vcn.oc1.phx.other", HostnameLabel: "stranger"})
	launch("twin", "", ocidouble.VNIC{})
	launch("twin", "", ocidouble.VNIC{})
	worker, labelled := launch("Worker", "", ocidouble.VNIC{PrivateIP: "10.0.0.1"}), launch("", "", ocidouble.VNIC{PrivateIP: "10.0.0.2", HostnameLabel: "node1"})
	further := launch("further", "", ocidouble.VNIC{SecondaryIPs: []string{"10.0.0.9"}, IPv6: []string{"fd00:0001:2:3:4:5:6:7"}})

	for _, tc := range []struct{ name, reports, want string }{
		{"fd00-1-2-3-4-5-6-7", "", further}, {"fd00-1-2-3-4-5-6-8", "", ""}, {"further", "10.0.0.9", further},
		{"worker", "", worker}, {"worker", "10.0.0.1", worker}, {"worker", "192.168.0.1", ""},
		{"node1", "", labelled}, {"node1.sub.vcn.oraclevcn.com", "", labelled}, {"10.0.0.2", "", labelled},
		{"node10", "", ""}, {"stranger", "", ""},
	} {
		spec, state := cluster.NodeSpec{Name: tc.name}, providers.Running
		if tc.reports != "" {
			spec.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: tc.reports}}
		}
		if tc.want == "" {
			state = providers.NotFound
		}
		if got := f.expect(state, spec.Node()).Machine.ProviderID; got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
	if err := f.expect(providers.Unknown, cluster.NodeSpec{Name: "twin"}.Node()).Err; !errors.Is(err, providers.ErrAmbiguous) {
		t.Errorf("two instances of one name give %v", err)
	}
}

func TestCallsForABatch(t *testing.T) {
	f := newFixture(t, 100)
	f.FullPages()
	var joining, refreshed, lost []providers.Query
	for range 300 {
		spec := f.Launch(ocidouble.Instance{}).NodeSpec()
		query := queryFor(spec.Node())
		joining = append(joining, query)
		query.Initialize = false
		refreshed = append(refreshed, query)
		spec.NotReady = true
		query.Node = spec.Node()
		lost = append(lost, query)
	}
	for _, tc := range []struct {
		queries []providers.Query
		want    string
	}{
		{joining[:1], "map[GetInstance:1 GetVnic:1 ListVnicAttachments:1]"},
		{joining, "map[GetVnic:300 ListInstances:3 ListVnicAttachments:3]"},
		{refreshed, "map[GetVnic:200 ListInstances:3 ListVnicAttachments:3]"},
		{lost, "map[ListInstances:3]"},
	} {
		for _, result := range f.lookup(tc.queries...) {
			if result.State != providers.Running {
				t.Fatalf("got %+v", result)
			}
		}
		if got := fmt.Sprint(f.TakeCalls()); got != tc.want {
			t.Errorf("got the calls %s, want %s", got, tc.want)
		}
	}
}

// launchJoining launches instances, and returns the queries for their new Nodes, which have no providerID.
func (f *fixture) launchJoining(count int) (queries []providers.Query) {
	for range count {
		queries = append(queries, queryFor(cluster.NodeSpec{Name: f.Launch(ocidouble.Instance{}).Name, Uninitialized: true}.Node()))
	}
	return queries
}

func TestABurstOfNewNodesSharesOneListingThatDecidesNoDeletion(t *testing.T) {
	f := newFixture(t, 100)
	f.FullPages()
	joining := f.launchJoining(20)
	doomed := f.Launch(ocidouble.Instance{})
	f.lookup(joining[:10]...)
	f.TakeCalls()
	for _, result := range f.lookup(joining[10:]...) {
		if len(result.Machine.Addresses) == 0 {
			t.Fatalf("got %+v", result)
		}
	}
	if got := fmt.Sprint(f.TakeCalls()); got != "map[GetVnic:10]" {
		t.Errorf("the second batch made the calls %s", got)
	}

	f.SetState(doomed.ID, "TERMINATED")
	query := queryFor(doomed.Node())
	query.Initialize = false
	if got := f.lookup(query)[0]; got.State != providers.Terminated {
		t.Errorf("an initialised Node got %+v", got)
	}
	f.expect(providers.Running, cluster.NodeSpec{Name: f.Launch(ocidouble.Instance{}).Name, Uninitialized: true}.Node())
}

func TestOverlappingBatchesOfNewNodesListOnce(t *testing.T) {
	f := newFixture(t, 100)
	f.FullPages()
	joining := f.launchJoining(30)
	f.TakeCalls()
	var batches sync.WaitGroup
	for batch := range slices.Chunk(joining, 10) {
		batches.Go(func() { f.lookup(batch...) })
	}
	batches.Wait()
	if calls := f.TakeCalls(); calls["ListInstances"] != 1 || calls["ListVnicAttachments"] != 1 || calls["GetSubnet"] > 3 {
		t.Errorf("three batches made the calls %v", calls)
	}
}

func TestALookupNearItsDeadlinePostponesTheAddresses(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	if outOfTime(ctx, time.Now().Add(-5*time.Hour)) {
		t.Error("a lookup with a sixth of its time left is out of time")
	}
	if !outOfTime(ctx, time.Now().Add(-11*time.Hour)) {
		t.Error("a lookup with a twelfth of its time left is not out of time")
	}
	if outOfTime(context.WithoutCancel(ctx), time.Time{}) {
		t.Error("a lookup without a deadline is out of time")
	}
}

func TestNodesBeyondTheRateLimitArePostponed(t *testing.T) {
	f := newFixture(t, 100)
	f.FullPages()
	var queries []providers.Query
	for range 30 {
		queries = append(queries, queryFor(f.Launch(ocidouble.Instance{}).Node()))
	}
	f.open(strings.Replace(f.Config(), "disableRateLimiter: true", "rateLimitQPSRead: 0.001, rateLimitBucketRead: 12", 1))
	var initialised, postponed atomic.Int32
	f.backend.Lookup(t.Context(), queries, func(_ int, result providers.Result) {
		switch {
		case len(result.Machine.Addresses) > 0:
			initialised.Add(1)
		case errors.Is(result.Machine.Incomplete, providers.ErrPostponed):
			postponed.Add(1)
		}
	})
	if initialised.Load() != 10 || postponed.Load() != 20 {
		t.Errorf("%d Nodes got addresses and %d were postponed, want 10 and 20", initialised.Load(), postponed.Load())
	}
}

func TestInScope(t *testing.T) {
	for providerID, want := range map[string]bool{
		"ocid1.instance.oc1.phx.a": true, "oci://ocid1.instance.oc1.us-phoenix-1.a": true, "ocid1.instance.oc1.xyz.a": true,
		"ocid1.instance.oc1.iad.a": false, "oci://ocid1.instance.oc1.eu-frankfurt-1.a": false,
	} {
		if got := inScope(providerID, ocidouble.Scope); got != want {
			t.Errorf("%s: got %t", providerID, got)
		}
	}
}

func FuzzParseID(f *testing.F) {
	f.Add("oci://ocid1.instance.oc1.phx.a")
	f.Add("ocid1.instance.oc1.phx.a/../../vnics")
	f.Fuzz(func(t *testing.T, providerID string) {
		inScope(providerID, ocidouble.Scope)
		if key, err := parseID(providerID); err == nil {
			if again, err := parseID("oci://" + key); err != nil || again != key || key != url.PathEscape(key) {
				t.Errorf("%q gives the key %q, and that gives %q, %v", providerID, key, again, err)
			}
		}
	})
}

func TestWhatTheCSIDriverNeeds(t *testing.T) {
	t.Setenv("CLUSTER_IP_FAMILY", "IPv6")
	f := newFixture(t, 2)
	const compartment = "ocid1.compartment.oc1..other"
	spec := f.Launch(ocidouble.Instance{Compartment: compartment}).NodeSpec()
	if got := f.expect(providers.Running, spec.Node()).Machine.Labels["csi-ipv6-full-ad-name"]; got != "Uocm.PHX-AD-1" {
		t.Errorf("csi-ipv6-full-ad-name = %q", got)
	}

	spec.NotReady = true
	old := queryFor(spec.Node())
	old.Initialize = false
	if got := f.lookup(old)[0].Machine.Annotations["oci.oraclecloud.com/compartment-id"]; got != compartment {
		t.Errorf("an older Node gets the compartment %q, want the instance's own", got)
	}
}

func TestShowsAnyMachine(t *testing.T) {
	f := newFixture(t, 100)
	checker, ok := f.backend.(providers.ScopeChecker)
	if !ok {
		t.Fatal("the backend is no ScopeChecker")
	}
	expect := func(when string, want, wantErr bool) {
		t.Helper()
		if got, err := checker.ShowsAnyMachine(t.Context(), ocidouble.Scope); got != want || (err != nil) != wantErr {
			t.Errorf("%s: got %t, %v", when, got, err)
		}
	}
	f.Launch(ocidouble.Instance{Hidden: true})
	expect("with nothing to see", false, false)
	for range 5 {
		f.Launch(ocidouble.Instance{State: "STOPPED"})
	}
	f.TakeCalls()
	expect("behind an empty page", true, false)
	if calls := f.TakeCalls()["ListInstances"]; calls != 2 {
		t.Errorf("%d calls, want the empty page and one more", calls)
	}
	f.Blind(true)
	expect("without rights", false, true)
}

func TestAnInstanceThatTheListingsLagBehind(t *testing.T) {
	f := newFixture(t, 2)
	for _, instance := range []ocidouble.Instance{{Unlisted: true}, {VNICs: []ocidouble.VNIC{{Attaching: true}}}} {
		if machine := f.expect(providers.Running, f.Launch(instance).Node()).Machine; machine.Incomplete == nil {
			t.Errorf("%+v is complete: %+v", instance, machine)
		}
	}

	// The new instance may yet turn out to be in the VCN, so the older one is not the only match.
	f.Launch(ocidouble.Instance{Name: "twin"})
	f.Launch(ocidouble.Instance{Name: "twin", VNICs: []ocidouble.VNIC{{Attaching: true}}})
	f.expect(providers.Unknown, cluster.NodeSpec{Name: "twin"}.Node())
}

func TestAClaimReadsEachVNICOnce(t *testing.T) {
	f := newFixture(t, 100)
	instance := f.Launch(ocidouble.Instance{})
	address := v1.NodeAddress{Type: v1.NodeInternalIP, Address: instance.VNICs[0].PrivateIP}
	result := f.lookup(queryFor(cluster.NodeSpec{Name: instance.Name, Addresses: []v1.NodeAddress{address}}.Node()))[0]
	if calls := f.TakeCalls(); len(result.Machine.Addresses) != 1 || calls["GetVnic"] != 1 {
		t.Errorf("got %+v after the calls %v", result, calls)
	}
}

func TestTheConfiguredRateKeepsClearOfThrottling(t *testing.T) {
	f := newFixture(t, 100)
	var queries []providers.Query
	for range 30 {
		queries = append(queries, queryFor(f.Launch(ocidouble.Instance{}).Node()))
	}
	f.open(strings.Replace(f.Config(), "disableRateLimiter: true", "rateLimitQPSRead: 40, rateLimitBucketRead: 1", 1))
	f.Throttle(40, 2*concurrentCalls+2) // Requests in flight may arrive together.
	for _, result := range f.lookup(queries...) {
		if len(result.Machine.Addresses) == 0 {
			t.Fatalf("got %+v", result)
		}
	}
	if throttled := f.TakeCalls()["throttled"]; throttled > 0 {
		t.Errorf("%d calls were throttled", throttled)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	f := newFixture(t, 2)
	node := f.Launch(ocidouble.Instance{}).Node()
	f.Throttle(0, 0)
	f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.RewriteResponse(func(response *http.Response, body []byte) []byte {
		response.Header.Set("Retry-After", "60")
		return body
	})})
	f.expect(providers.Unknown, node)
	if sent := f.Proxy.Count(); sent != 1 {
		t.Errorf("%d requests were sent, want none after the first", sent)
	}
}
