package e2e

import (
	"testing"

	"github.com/multiccm/multiccm/test/harness/ec2double"
)

// With every period at an hour, only the Node's own change can cause the deletion.
func TestTurningNotReadyAloneDeletesATerminatedNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	clouds := []cloud{w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")}
	replica := w.start("--node-monitor-period=1h", "--node-status-update-frequency=1h", "--not-found-grace=1h")

	for _, c := range clouds {
		dead := w.addNode(c)
		dead.terminate()
		live := w.addNode(c)
		w.expectKept(replica, dead.Name)

		w.setReady(false, live.Name, dead.Name)
		w.awaitDeleted(dead.Name)
		w.awaitMetric(replica, "multiccm_node_deletions_total", dead.shard, 1)
		w.expectKept(replica, live.Name)
	}
}

func TestNodesThatDiedWhileNoReplicaRanAreDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	replica := w.start()
	terminated, destroyed, forgotten := w.addNode(aws), w.addNode(vsphere), aws.Launch(ec2double.Instance{})
	w.awaitNode(w.join(hostNode(forgotten.Host)), initializedBy("aws"))
	w.must(replica.Stop())

	terminated.terminate()
	destroyed.terminate()
	aws.Purge(forgotten.ID)
	dead := []string{terminated.Name, destroyed.Name, forgotten.PrivateDNSName}
	w.setReady(false, dead...)
	w.start()
	for _, name := range dead {
		w.awaitDeleted(name)
	}
}

func TestOperatorsCanSpareDeadNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	labelled, plain := aws.launch(), aws.launch()
	labelled.Labels = map[string]string{"multiccm.io/never-delete": "true"}
	replica := w.start("--node-deletion=false")
	for _, m := range []machine{labelled, plain} {
		w.awaitNode(w.join(m.NodeSpec), initializedBy("aws"))
		m.terminate()
		w.setReady(false, m.Name)
		w.awaitEvent("Node", m.Name, "DeletionDisabled")
	}
	w.expectKept(replica, labelled.Name, plain.Name)

	replica = w.restart(replica)
	w.awaitDeleted(plain.Name)
	w.awaitEvent("Node", labelled.Name, "NeverDelete")
	w.expectKept(replica, labelled.Name)
}
