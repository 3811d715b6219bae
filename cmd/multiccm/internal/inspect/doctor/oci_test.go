package doctor_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestOCITagging(t *testing.T) {
	openShift, onOCI := labelled("node.openshift.io/os_id", "rhcos"), snapshot.OwnedBy("oci")
	shards := []snapshot.Shard{{Name: "acme"}, {Name: "oci"}}
	run(t, map[string]scenario{
		"an OpenShift Node on OCI": {
			shards: shards,
			nodes:  []*v1.Node{machine("a", onOCI, openShift)},
			want:   []string{"error OCITaggingOff node/a"}, cause: "has not tagged",
		},
		"one that is tagged":   {shards: shards, nodes: []*v1.Node{machine("a", onOCI, openShift, labelled("multiccm.io/oci-tags", "hash"))}},
		"one that is new":      {shards: shards, nodes: []*v1.Node{machine("a", onOCI, openShift, snapshot.Aged(0))}},
		"one in another cloud": {shards: shards, nodes: []*v1.Node{machine("a", snapshot.OwnedBy("acme"), openShift)}},
		"another distribution": {shards: shards, nodes: []*v1.Node{machine("a", onOCI)}},
	})
}
