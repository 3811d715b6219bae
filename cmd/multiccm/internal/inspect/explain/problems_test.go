package explain_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/explain"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestARefusedWriteIsNotTakenForAMissingMachine(t *testing.T) {
	problem := snapshot.Problem(shardstatus.NodeController, "NodeUpdateFailed", "node/named", "denied by policy")
	problem.Count = 100
	acme := snapshot.Shard{Health: snapshot.Networking(problem)}
	// The Lease names only a few Nodes. The others have their Events.
	for name, events := range map[string][]*v1.Event{"named": nil, "unnamed": {{Reason: "NodeUpdateFailed", Message: "denied by policy"}}} {
		report := explainNode(acme, snapshot.Node(cluster.NodeSpec{Name: name, ProviderID: "acme://a", Uninitialized: true}), events...)
		if !strings.Contains(report.Why, "has found the machine") || len(report.Problems) != 1 || report.Problems[0].Message != "denied by policy" {
			t.Errorf("Node %s:\n%s", name, report.Text(true))
		}
	}
}

func TestANodeWithoutItsRoutesSaysWhy(t *testing.T) {
	acme := snapshot.Shard{Health: snapshot.Networking(snapshot.Problem(shardstatus.RouteController, "FailedToCreateRoute", "node/a", "the table is full"))}
	node := snapshot.Node(cluster.NodeSpec{Name: "a", ProviderID: "acme://a", PodCIDRs: []string{"10.4.1.0/24"}}, snapshot.OwnedBy("acme"))
	text := explainNode(acme, node).Text(false)
	if !strings.Contains(text, "lacking for 10.4.1.0/24") || !strings.Contains(text, "the table is full") {
		t.Errorf("got:\n%s", text)
	}
}

func TestTheOutputForAServiceIsCurrent(t *testing.T) {
	health := snapshot.Networking(snapshot.Problem(shardstatus.ServiceController, "UpdateLoadBalancerFailed", "service/shop/web", "throttled"))
	leases := snapshot.Leases(snapshot.Shard{Name: "acme", Health: health}, snapshot.Shard{Name: "zeta", Health: snapshot.Networking()})
	c := inspect.NewCluster(inspect.Snapshot{Now: snapshot.Now(), Namespace: snapshot.Namespace, Leases: leases}, snapshot.Types())
	report := explain.Service(c, snapshot.Service("web", "acme", snapshot.Requesting("zeta")), nil)

	const testdata = "cmd/multiccm/internal/inspect/explain/testdata/"
	golden.ExpectJSON(t, testdata+"service.json", report)
	golden.Expect(t, testdata+"service.txt", report.Text(false))
}
