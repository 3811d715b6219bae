package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/shapes"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// joinForeignNodes registers a dead Node of every shape, both new and initialised.
func (w *world) joinForeignNodes() (names []string) {
	w.t.Helper()
	for _, shape := range append(shapes.All(),
		shapes.Shape{Name: "aws-other-region", ProviderID: "aws:///us-west-2a/i-0aaaaaaaaaaaaaaa1"},
		shapes.Shape{Name: "aws-other-account", ProviderID: "aws:///us-east-1a/i-0aaaaaaaaaaaaaaa2"},
		shapes.Shape{Name: "no-provider-id"},
		shapes.Shape{Name: "ip-192-0-2-9.ec2.internal"},
	) {
		spec := cluster.NodeSpec{Name: shape.Name, ProviderID: shape.ProviderID, NotReady: true, Uninitialized: true}
		names = append(names, w.join(spec))
		spec.Name, spec.Uninitialized = spec.Name+".initialised", false
		names = append(names, w.join(spec))
	}
	return names
}

func TestOwnNodesAreManagedAndForeignOnesGetNoWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere, control := w.addMoto("aws"), w.addVCenter("vsphere"), w.addEC2("aws-control", "eu-west-1")
	foreign := w.joinForeignNodes()
	replica := w.start(noBrake)

	for _, c := range []cloud{aws, vsphere} {
		m := w.addNode(c)
		w.awaitEvent("Node", m.Name, "Synced")

		m.stop()
		w.setReady(false, m.Name)
		w.awaitNode(m.Name, tainted(cloudapi.TaintNodeShutdown, true))
		w.setReady(true, m.Name)
		w.awaitNode(m.Name, tainted(cloudapi.TaintNodeShutdown, false))
		w.expectKept(replica, m.Name)

		m.terminate()
		w.setReady(false, m.Name)
		w.awaitDeleted(m.Name)
		w.awaitEvent("Node", m.Name, "DeletingNode")
		if len(w.nodeWrites(replica, m.Name)) == 0 {
			t.Errorf("the audit log shows no write to %s, so its silence about other Nodes proves nothing", m.Name)
		}
	}
	w.awaitEvent("Node", "aws-other-account", "MachineNeverSeen")
	w.awaitEvent("Node", "vsphere", "MachineNeverSeen")
	w.outlastGrace(control)
	w.expectUntouched(replica, foreign...)

	// The IDs of a kubemark Node, an EKS hybrid Node, and the UUID of other platforms.
	for _, call := range append(aws.Proxy.Calls(), vsphere.Proxy.Calls()...) {
		for _, id := range []string{"hollow-node", "i-0f1e2d3c4b5a69704", "7f3c9a52"} {
			if bytes.Contains(call.Body, []byte(id)) {
				t.Errorf("%s asked a cloud about the foreign ID %s", call.Operation, id)
			}
		}
	}
}

func TestOptedOutNodesGetNoWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	var optedOut []string
	for key, value := range map[string]string{
		"multiccm.io/ignore":                      "true",
		"service.beta.kubernetes.io/exclude-node": "yes",
		"pool": "edge",
	} {
		running, dead := aws.launch(), aws.launch()
		dead.terminate()
		running.Labels, dead.Labels, dead.NotReady = map[string]string{key: value}, map[string]string{key: value}, true
		optedOut = append(optedOut, w.join(running.NodeSpec), w.join(dead.NodeSpec))
	}
	replica := w.start("--node-selector=aws=pool!=edge")

	// In a mixed cluster, these keep other vendors' CCMs from exactly our Nodes.
	served := aws.launch()
	served.Labels = map[string]string{
		"kubernetes.azure.com/managed":          "false",
		"components.gke.io/gke-unmanaged-node":  "true",
		"service.alibabacloud.com/exclude-node": "",
	}
	w.awaitNode(w.join(served.NodeSpec), initializedBy("aws"))
	w.outlastGrace(aws)
	w.expectUntouched(replica, optedOut...)
}

func TestInitializationWritesAddressesBeforeItLiftsTheTaint(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	clouds := []cloud{w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")}
	replica := w.start()

	for _, c := range clouds {
		m := w.addNode(c)
		var writes []string
		for _, write := range w.nodeWrites(replica, m.Name) {
			writes = append(writes, fmt.Sprintf("%s %s/%s %d", write.Verb, write.Resource, write.Subresource, write.Code))
			if !bytes.Contains(write.Body, []byte("resourceVersion")) {
				t.Errorf("%v carries no resourceVersion: %s", write, write.Body)
			}
		}
		if got, want := strings.Join(writes, ", "), "patch nodes/status 200, patch nodes/ 200"; got != want {
			t.Errorf("shard %s wrote: %s; want: %s", m.shard, got, want)
		}
	}
}
