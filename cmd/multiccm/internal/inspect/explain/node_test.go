package explain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/explain"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

// explainNode explains the only Node of a cluster with the shards "acme" and "zeta".
func explainNode(acme snapshot.Shard, node *v1.Node, events ...*v1.Event) explain.Report {
	acme.Name = "acme"
	leases := snapshot.Leases(acme, snapshot.Shard{Name: "zeta"})
	read := inspect.Snapshot{Now: snapshot.Now(), Namespace: snapshot.Namespace, Leases: leases, Nodes: []*v1.Node{node}}
	return explain.Node(inspect.NewCluster(read, snapshot.Types()), node, events)
}

func TestANodesOwnerReasonAndNextStep(t *testing.T) {
	type spec = cluster.NodeSpec
	owned, young := snapshot.OwnedBy("acme"), snapshot.Aged(time.Second)
	ready, waiting := spec{ProviderID: "acme://a"}, spec{ProviderID: "acme://a", Uninitialized: true}
	onlyLifecycle := shardstatus.Health{ControllerConfig: shardstatus.ControllerConfig{Controllers: []shardstatus.Controller{shardstatus.LifecycleController}}}
	for name, tc := range map[string]struct {
		acme   snapshot.Shard
		node   *v1.Node
		owner  sharding.Name
		reason sharding.Reason
		next   string
	}{
		"Ready":                      {node: snapshot.Node(ready, owned), owner: "acme", reason: "Stamped", next: "keeps the addresses current"},
		"found, but tainted":         {node: snapshot.Node(waiting, owned), owner: "acme", reason: "Stamped", next: "sets the addresses and labels"},
		"Ready again after a stop":   {node: snapshot.Node(ready, owned, snapshot.Stopped), owner: "acme", reason: "Stamped", next: "lifts the shutdown taint"},
		"not found yet":              {node: snapshot.Node(waiting, young), reason: "Unstamped", next: "looked for by acme."},
		"without a providerID":       {node: snapshot.Node(spec{Uninitialized: true}, young), reason: "NoProviderID", next: "looked for by acme and zeta."},
		"of no cloud":                {node: snapshot.Node(spec{}), reason: "NotExternal", next: "No shard writes"},
		"another provider's":         {node: snapshot.Node(spec{ProviderID: "kind://a", Uninitialized: true}), reason: "OtherProvider", next: "It stays tainted"},
		"with a broken providerID":   {node: snapshot.Node(spec{ProviderID: "zeta://"}), reason: "MalformedProviderID", next: "No shard writes"},
		"outside a shard's selector": {acme: snapshot.Shard{Selector: labels.Set{"pool": "edge"}}, node: snapshot.Node(ready), reason: "SelectorMismatch", next: "No shard writes"},
		"with the node controller off": {
			acme: snapshot.Shard{Health: onlyLifecycle}, node: snapshot.Node(waiting, owned),
			owner: "acme", reason: "Stamped", next: "its node controller is off",
		},
		"of a shard without a holder": {
			acme: snapshot.Shard{ExpiredFor: time.Minute}, node: snapshot.Node(waiting, owned),
			owner: "acme", reason: "Stamped", next: "Nothing while shard acme has no holder. Then: Shard acme sets",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := explainNode(tc.acme, tc.node)
			if got.Owner != tc.owner || got.Reason != tc.reason || got.Why == "" || !strings.Contains(got.Next, tc.next) {
				t.Errorf("want the owner %q, the reason %s, and next %q; got the reason %s and:\n%s", tc.owner, tc.reason, tc.next, got.Reason, got.Text(true))
			}
		})
	}
}

func TestTheOutputForANodeIsCurrent(t *testing.T) {
	node := snapshot.Node(cluster.NodeSpec{Name: "worker-1", ProviderID: "acme://vm-1", Uninitialized: true}, snapshot.OwnedBy("acme"))
	// An Event has its time in one of three fields, and the API server lists Events by name.
	ago := func(minutes int) time.Time { return snapshot.Now().Add(-time.Duration(minutes) * time.Minute) }
	events := []*v1.Event{
		{Type: "Normal", Reason: "Starting", Message: "Starting kubelet.", EventTime: metav1.NewMicroTime(ago(59))},
		{Type: "Normal", Reason: "RegisteredNode", Message: "Registered.", ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(ago(58))}},
	}
	for minutes := 1; minutes <= 4; minutes++ {
		events = append(events, &v1.Event{
			Type: "Warning", Reason: "MachineLookupFailed", Message: fmt.Sprint("status 50", minutes), LastTimestamp: metav1.NewTime(ago(minutes)),
		})
	}
	report := explainNode(snapshot.Shard{}, node, events...)

	const testdata = "cmd/multiccm/internal/inspect/explain/testdata/"
	golden.ExpectJSON(t, testdata+"node.json", report)
	golden.Expect(t, testdata+"node.txt", report.Text(false))
	if wide := report.Text(true); !strings.Contains(wide, "Starting kubelet.") {
		t.Errorf("-o wide leaves out the oldest Event:\n%s", wide)
	}
}
