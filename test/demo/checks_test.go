package main

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// The tour only ever shows the checks passing. These are the ways to fail them.
func TestChecksNameWhatDidNotHappen(t *testing.T) {
	m := machine{node: "vm-1", shard: "vsphere", providerID: "vsphere://1"}
	node := func(spoil func(*corev1.Node)) *corev1.Node {
		node := cluster.NodeSpec{
			Name: m.node, ProviderID: m.providerID,
			Labels:    map[string]string{sharding.ShardKey: m.shard, corev1.LabelTopologyZone: "a"},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}},
		}.Node()
		spoil(node)
		return node
	}
	healthy := node(func(*corev1.Node) {})
	tainted := node(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: cloudapi.TaintExternalCloudProvider}} })
	names := []string{m.node, hollowNode}
	tests := []struct {
		name string
		err  error
		want string
	}{
		{"a running machine's node is gone", initialised(m, nil), "gone"},
		{"the taint stays", initialised(m, tainted), "uninitialized"},
		{"no providerID", initialised(m, node(func(n *corev1.Node) { n.Spec.ProviderID = "" })), "providerID"},
		{"the wrong shard", initialised(m, node(func(n *corev1.Node) { n.Labels[sharding.ShardKey] = "aws" })), "shard"},
		{"no address", initialised(m, node(func(n *corev1.Node) { n.Status.Addresses = nil })), "no address"},
		{"no zone", initialised(m, node(func(n *corev1.Node) { delete(n.Labels, corev1.LabelTopologyZone) })), "no zone"},
		{"a stopped machine's node is gone", shutDown(m, nil), "gone"},
		{"a stopped machine's node has another taint", shutDown(m, tainted), "no shutdown taint"},
		{"a destroyed machine's node stays", deleted(m, healthy), "still exists"},
		{"a write to the foreign node", onlyOwnWritten(names, map[string]int{m.node: 2, hollowNode: 1}), "1 writes to node hollow"},
		{"an empty audit log", onlyOwnWritten(names, nil), "0 writes to node vm-1"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if tt.err == nil || !strings.Contains(tt.err.Error(), tt.want) {
				t.Errorf("got %v, want an error with %q", tt.err, tt.want)
			}
		})
	}
}
