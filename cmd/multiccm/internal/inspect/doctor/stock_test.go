package doctor_test

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestStockCCMsThatOnlyTheirLeaseShows(t *testing.T) {
	held := func(program, name, holder string) []*coordinationv1.Lease {
		return renewedBy(program, snapshot.HeldLease("vendor", name, holder))
	}
	const other, usual = "other-cloud-controller-manager", "cloud-controller-manager"
	owned := []*v1.Node{machine("a", snapshot.OwnedBy("acme"))}
	bare := snapshot.Node(cluster.NodeSpec{Name: "b"})
	unguarded := []string{"error StockCCMUnguarded lease/kube-system/cloud-controller-manager"}
	conflict := []string{"error StockCCMConflict lease/vendor/cloud-controller-manager"}
	run(t, map[string]scenario{
		"beside a shard's Nodes":     {otherLeases: stockCCM(), nodes: owned, want: unguarded, cause: "Shard acme owns"},
		"with a listed user":         {otherLeases: stockCCM(), nodes: owned, input: doctor.Input{Guards: []inspect.Guard{{}}}},
		"with only detected users":   {otherLeases: stockCCM(), nodes: owned, input: doctor.Input{Guards: []inspect.Guard{{Detected: true}}}, want: unguarded},
		"with Nodes of one cloud":    {otherLeases: stockCCM(), nodes: []*v1.Node{machine("a"), machine("b")}},
		"with a Node of no cloud":    {otherLeases: stockCCM(), nodes: []*v1.Node{machine("a"), bare}, want: unguarded, cause: "acme, no cloud"},
		"a vendor's name":            {otherLeases: held(other, "vsphere-cpi", "stock"), nodes: owned, want: []string{"error StockCCMUnguarded lease/vendor/vsphere-cpi"}},
		"a name with ccm in a word":  {otherLeases: held("agent", "sccm-agent", "agent"), nodes: owned},
		"one that has stopped":       {otherLeases: held(other, usual, ""), nodes: owned},
		"one that multiccm replaced": {otherLeases: held("multiccm", usual, "host-acme_1"), nodes: owned},
		"one of the shard's type":    {otherLeases: held("acme-cloud-controller-manager", usual, "stock"), want: conflict, cause: "of its type"},
		"one of an unknown type":     {otherLeases: held("manager", usual, "stock"), want: conflict, cause: "nothing shows"},
		"one that the operator has settled": {
			otherLeases: held("manager", usual, "stock"), shards: []snapshot.Shard{{Name: "acme", Health: shardstatus.Health{BesideStockCCM: true}}},
		},
		"one that has taken its Nodes back": {
			otherLeases: held("acme-cloud-controller-manager", usual, "stock"), nodes: owned,
			shards: []snapshot.Shard{{Name: "acme", ExpiredFor: time.Minute}}, want: []string{"warning NoHolder shard/acme"},
		},
	})
}

func TestStockCCMsWhoseWorkloadIsKnown(t *testing.T) {
	with := func(guards []inspect.Guard, args ...string) doctor.Input {
		pod := v1.PodSpec{ServiceAccountName: "ccm", Containers: []v1.Container{{Image: "cloud-controller-manager", Args: append(args, "--leader-elect=false")}}}
		running := workload.Workload{Kind: workload.DaemonSet, Namespace: "vendor", Name: "ccm", Pod: pod, Wanted: 1}
		return doctor.Input{StockCCMs: workload.StockCCMs([]workload.Workload{running}), Guards: guards}
	}
	const user, other = `["system:serviceaccount:vendor:ccm"]`, "--cloud-provider=other"
	owned := []*v1.Node{machine("a", snapshot.OwnedBy("acme"))}
	routing := []snapshot.Shard{{Name: "acme", Health: snapshot.Networking()}}
	unguarded := []string{"error StockCCMUnguarded daemonset/vendor/ccm"}
	run(t, map[string]scenario{
		"beside a shard's Nodes":         {nodes: owned, input: with(nil, other), want: unguarded, cause: "not its own: a"},
		"without a lifecycle controller": {nodes: owned, input: with(nil, other, "--controllers=*,-cloud-node-lifecycle")},
		"with its user listed":           {nodes: owned, input: with([]inspect.Guard{{Users: user}}, other)},
		"with another user listed":       {nodes: owned, input: with([]inspect.Guard{{Users: `["ann"]`}}, other), want: unguarded},
		"with its user detected":         {nodes: owned, input: with([]inspect.Guard{{Users: user, Detected: true}}, other)},
		"detected, beside a Node that no shard owns": {
			nodes: []*v1.Node{machine("b")}, input: with([]inspect.Guard{{Users: user, Detected: true}}, other), want: unguarded,
		},
		"with a controller of the shard's": {
			shards: routing, input: with(nil, "--cloud-provider=acme", "--controllers=route"),
			want: []string{"error StockCCMConflict daemonset/vendor/ccm"}, cause: "[route]",
		},
		"with none of them": {shards: routing, input: with(nil, "--cloud-provider=acme", "--controllers=tagging")},
	})
}

func TestWhatAnotherCCMOrNoCCMLeavesOnANode(t *testing.T) {
	unrouted := func(node *v1.Node) {
		node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionTrue, Reason: "NoRouteCreated"})
	}
	marked := []*v1.Node{machine("a", snapshot.OwnedBy("acme"), unrouted)}
	bare := cluster.NodeSpec{Name: "metal", Addresses: []v1.NodeAddress{{Type: v1.NodeHostName, Address: "metal"}}}
	run(t, map[string]scenario{
		"a stock route controller's condition": {nodes: marked, want: []string{"error StaleRouteCondition node/a"}},
		"the shard's own condition":            {nodes: marked, shards: []snapshot.Shard{{Name: "acme", Health: snapshot.Networking()}}},
		"a taint that was lifted by hand":      {nodes: []*v1.Node{snapshot.Node(bare, snapshot.Aged(time.Hour))}, want: []string{"error NodeWithoutAddress node/metal"}},
	})
}
