package status_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/status"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func statusOf(shards []snapshot.Shard, nodes ...*v1.Node) status.Report {
	read := inspect.Snapshot{Now: snapshot.Now(), Namespace: snapshot.Namespace, Leases: snapshot.Leases(shards...), Nodes: nodes}
	return status.Of(inspect.NewCluster(read, snapshot.Types()))
}

func TestEachNodeIsCountedOrHasAReason(t *testing.T) {
	type spec = cluster.NodeSpec
	owned, ignored := snapshot.OwnedBy("acme"), map[string]string{sharding.IgnoreLabel: "true"}
	for name, tc := range map[string]struct {
		node    *v1.Node
		counts  status.Counts
		unowned sharding.Reason
	}{
		"running":                {node: snapshot.Node(spec{ProviderID: "acme://a"}, owned), counts: status.Counts{Owned: 1}},
		"found, but tainted":     {node: snapshot.Node(spec{ProviderID: "acme://a", Uninitialized: true}, owned), counts: status.Counts{Owned: 1, Waiting: 1}},
		"stopped":                {node: snapshot.Node(spec{ProviderID: "acme://a", NotReady: true}, owned, snapshot.Stopped), counts: status.Counts{Owned: 1, Stopped: 1}},
		"missing":                {node: snapshot.Node(spec{ProviderID: "acme://a", NotReady: true}, owned, snapshot.Missing), counts: status.Counts{Owned: 1, Missing: 1}},
		"not found yet":          {node: snapshot.Node(spec{ProviderID: "acme://a", Uninitialized: true}), counts: status.Counts{Waiting: 1}, unowned: "Unstamped"},
		"another provider's":     {node: snapshot.Node(spec{ProviderID: "kind://a"}), unowned: "OtherProvider"},
		"a malformed providerID": {node: snapshot.Node(spec{ProviderID: "acme://"}), unowned: "MalformedProviderID"},
		"opted out":              {node: snapshot.Node(spec{ProviderID: "acme://a", Labels: ignored}, owned), unowned: "OptedOut"},
		"of no cloud":            {node: snapshot.Node(spec{}), unowned: "NotExternal"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.node.Name = "a"
			report := statusOf([]snapshot.Shard{{Name: "acme"}}, tc.node)
			if got := report.Shards[0].Nodes; got != tc.counts {
				t.Errorf("the counts are %+v, want %+v", got, tc.counts)
			}
			want := []status.Group{}
			if tc.unowned != "" {
				want = append(want, status.Group{Reason: tc.unowned, Nodes: []string{"a"}})
			}
			if diff := cmp.Diff(want, report.Unowned); diff != "" {
				t.Errorf("unowned (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTheBackendIsAsBadAsItsWorstEndpoint(t *testing.T) {
	endpoints := map[string]shardstatus.EndpointHealth{}
	for _, worse := range []shardstatus.EndpointState{"healthy", "pending", "failing", "rejected", "wrong-scope"} {
		endpoints[string(worse)] = shardstatus.EndpointHealth{State: worse}
		report := statusOf([]snapshot.Shard{{Name: "acme", Health: shardstatus.Health{Endpoints: endpoints}}})
		if got := report.Shards[0].Backend; got != worse {
			t.Errorf("the backend is %s, want %s", got, worse)
		}
	}
}

func TestAnExpiredLeaseSaysNothingOfHolderOrBackend(t *testing.T) {
	got := statusOf([]snapshot.Shard{{Name: "acme", ExpiredFor: time.Second}}).Shards[0]
	if got.Holder != "" || got.Acting || got.Backend != "unknown" {
		t.Errorf("the shard is %+v", got)
	}
}

func TestAnEmptyClusterHasEmptyLists(t *testing.T) {
	got, err := json.Marshal(statusOf(nil))
	if want := `{"time":"2026-03-01T12:00:00Z","leaseNamespace":"kube-system","shards":[],"unowned":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestTheOutputIsCurrent(t *testing.T) {
	shards := []snapshot.Shard{
		{Name: "acme", Health: shardstatus.Health{
			Endpoints:   map[string]shardstatus.EndpointHealth{"api": {State: shardstatus.EndpointFailing, Message: "connection refused"}},
			ConfigError: "acme.conf: line 2: a fault",
			Disabled:    map[string]string{"routes": "no router"},
		}},
		{Name: "acme-edge", Selector: labels.Set{"pool": "edge"}, Health: shardstatus.Health{WaitingForLease: "cloud-controller-manager"}},
		{Name: "zeta", ExpiredFor: time.Minute},
	}
	nodes := []*v1.Node{
		snapshot.Node(cluster.NodeSpec{Name: "running", ProviderID: "acme://running"}, snapshot.OwnedBy("acme")),
		snapshot.Node(cluster.NodeSpec{Name: "stopped", ProviderID: "acme://stopped", NotReady: true}, snapshot.OwnedBy("acme"), snapshot.Stopped),
		snapshot.Node(cluster.NodeSpec{Name: "new", ProviderID: "zeta://new", Uninitialized: true}),
	}
	for _, name := range []string{"kind-1", "kind-2", "kind-3", "kind-4", "kind-5"} {
		nodes = append(nodes, snapshot.Node(cluster.NodeSpec{Name: name, ProviderID: "kind://" + name}))
	}
	report := statusOf(shards, nodes...)

	const testdata = "cmd/multiccm/internal/inspect/status/testdata/"
	golden.ExpectJSON(t, testdata+"report.json", report)
	golden.Expect(t, testdata+"report.txt", report.Text(false))
	golden.Expect(t, testdata+"wide.txt", report.Text(true))
}

func TestTheOutputForServicesAndRoutesIsCurrent(t *testing.T) {
	health := snapshot.Networking(snapshot.Problem(shardstatus.ServiceController, "SyncLoadBalancerFailed", "service/shop/new", "quota exceeded"))
	routed := snapshot.Node(cluster.NodeSpec{Name: "routed", ProviderID: "acme://routed"}, snapshot.OwnedBy("acme"))
	routed.Status.Conditions = append(routed.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse})
	read := inspect.Snapshot{
		Now:       snapshot.Now(),
		Namespace: snapshot.Namespace,
		Leases:    snapshot.Leases(snapshot.Shard{Name: "acme", Health: health}, snapshot.Shard{Name: "zeta"}),
		Nodes:     []*v1.Node{routed, snapshot.Node(cluster.NodeSpec{Name: "unrouted", ProviderID: "acme://unrouted"}, snapshot.OwnedBy("acme"))},
	}
	c := inspect.NewCluster(read, snapshot.Types())
	report := status.Of(c)
	report.AddServices(c, []*v1.Service{
		snapshot.Service("served", "acme"),
		snapshot.Service("new", "", snapshot.Requesting("acme")),
		snapshot.Service("old", "acme", snapshot.Deleted),
		snapshot.Service("typo", "", snapshot.Requesting("acne")),
		snapshot.Service("classless", ""),
	})

	const testdata = "cmd/multiccm/internal/inspect/status/testdata/"
	golden.ExpectJSON(t, testdata+"services.json", report)
	golden.Expect(t, testdata+"services.txt", report.Text(false))
}
