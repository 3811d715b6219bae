package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

func TestTheStockAWSProviderSparesForeignNodesOnlyWhenHosted(t *testing.T) {
	t.Parallel()
	root, program := must(process.ModuleRoot()), filepath.Join(t.TempDir(), "custom")
	shell(t, filepath.Join(root, "test", "tools"), `CGO_ENABLED=0 go build -o "$1" ./custom`, program)
	if guide := contentOf(t, root, "docs/backends/hosted.md"); !strings.Contains(string(guide), string(contentOf(t, root, "test/tools/custom/main.go"))) {
		t.Error("docs/backends/hosted.md does not show the example that is compiled here")
	}

	w := newWorld(t)
	routed := w.addRoutedMoto()
	account, table := &balancerCloud{Balancing: must(routed.ForLoadBalancers(t.Context())), w: w, shard: "aws"}, routed.newTable(true)
	foreign := w.joinForeignNodes()
	// The provider lists no route at all if one leads to an instance whose Node it cannot see.
	ignored := account.launchNodes(1)[0]
	ignored.PodCIDRs = []string{"10.244.9.0/24"}
	ignored.Labels = map[string]string{"multiccm.io/ignore": "true"}
	foreign = append(foreign, w.join(ignored))
	routed.addRoutes(table, routeTargets{"10.244.9.0/24": ignored.Name})
	options := w.options(noBrake, "--cluster-cidr=10.244.0.0/16", "--node-monitor-period=2s")
	options.Program, options.User = program, "hosted"
	replica := w.startWith(options)

	own := account.launchNodes(1)[0]
	own.PodCIDRs = []string{"10.244.1.0/24"}
	node := w.awaitNode(w.join(own), initializedBy("aws"), networkCondition(v1.ConditionFalse, "RouteCreated"))
	if node.Labels[v1.LabelTopologyRegion] != routed.Region || node.Labels["topology.k8s.aws/zone-id"] == "" {
		t.Errorf("the Node has the labels %v", node.Labels)
	}
	routed.awaitRoutes(table, routeTargets{"10.244.1.0/24": own.Name, "10.244.9.0/24": ignored.Name})

	m := w.addNode(routed)
	m.stop()
	w.setReady(false, m.Name)
	w.awaitNode(m.Name, tainted(cloudapi.TaintNodeShutdown, true))
	m.terminate()
	w.awaitDeleted(m.Name)
	w.awaitEvent("Node", m.Name, "DeletingNode", "not found for the whole grace period")
	w.awaitEvent("Node", "aws-other-account", "MachineNeverSeen")
	w.expectUntouched(replica, foreign...)
	w.awaitOutput("status", "aws hosted/aws", "healthy 1 ")

	// The provider gives an error for these, so it cannot say that they are no targets.
	for _, name := range []string{"aws-placeholder.initialised", "aws-fargate.initialised"} {
		w.removeNode(name)
	}
	services := w.serve(newService("classic", 30010, nil))
	account.awaitTargets(services, own.Name)
	w.deleteServices(services...)

	t.Log("Alone, the same provider deletes foreign Nodes.")
	w.must(replica.Stop())
	stock := w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{
		"--cloud-config=" + w.configPath("aws"), "--leader-elect=false", "--controllers=cloud-node-lifecycle", "--concurrent-node-lifecycle-syncs=16",
	}})
	w.awaitDeleted("aws-other-account.initialised")
	if !slices.ContainsFunc(w.nodeWrites(stock, foreign...), func(e cluster.AuditEntry) bool { return e.Verb == "delete" }) {
		t.Error("the audit log shows no deletion by the stock CCM")
	}
}
