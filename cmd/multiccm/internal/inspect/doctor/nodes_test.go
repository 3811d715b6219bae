package doctor_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestTaintedNodes(t *testing.T) {
	young := snapshot.Aged(2*time.Minute - time.Second)
	run(t, map[string]scenario{
		"an initialised Node":        {nodes: []*v1.Node{machine("a", snapshot.OwnedBy("acme"))}},
		"a new Node is given a time": {nodes: []*v1.Node{tainted("a", "acme://a", young), tainted("b", "", young)}},
		"no shard has found the machine in that time": {
			nodes: []*v1.Node{tainted("a", "acme://a", snapshot.Aged(2*time.Minute))},
			want:  []string{"error UnclaimedNode node/a"}, cause: "looked for by acme",
		},
		"every shard looks for a Node without a providerID": {
			shards: []snapshot.Shard{{Name: "acme"}, {Name: "zeta"}},
			nodes:  []*v1.Node{tainted("a", "")},
			want:   []string{"error UnclaimedNode node/a"}, cause: "looked for by acme and zeta",
		},
		"the owner has not initialised it": {
			nodes: []*v1.Node{tainted("a", "acme://a", snapshot.OwnedBy("acme"))},
			want:  []string{"error NodeWaiting node/a"}, cause: "Shard acme has found",
		},
		"nobody will ever take another provider's": {
			nodes: []*v1.Node{tainted("a", "kind://a", young)},
			want:  []string{"error UnclaimedNode node/a"}, cause: "another provider's",
		},
		"a stock CCM may yet take it": {otherLeases: stockCCM(), nodes: []*v1.Node{tainted("a", "kind://a", young)}},
		"the stock CCM has not taken it": {
			otherLeases: stockCCM(), nodes: []*v1.Node{tainted("a", "kind://a")},
			want: []string{"error UnclaimedNode node/a"},
		},
		"Nodes with one cause share a finding": {
			nodes: []*v1.Node{tainted("a", "kind://a"), tainted("b", "acme://"), tainted("c", "kind://c")},
			want:  []string{"error UnclaimedNode node/a node/c", "error UnclaimedNode node/b"},
		},
	})
}

func TestDuplicateProviderIDs(t *testing.T) {
	node := func(name, providerID string) *v1.Node {
		return snapshot.Node(cluster.NodeSpec{Name: name, ProviderID: providerID})
	}
	run(t, map[string]scenario{
		"one machine": {
			nodes: []*v1.Node{node("a", "acme://1"), node("b", "acme://2"), node("c", "acme://1")},
			want:  []string{"error DuplicateProviderID node/a node/c"}, cause: "acme 1",
		},
		"one machine of an unknown provider": {
			nodes: []*v1.Node{node("a", "kind://1"), node("b", "kind://1")},
			want:  []string{"error DuplicateProviderID node/a node/b"}, cause: "kind://1",
		},
		"the same ID in two clouds": {nodes: []*v1.Node{node("a", "acme://1"), node("b", "zeta://1")}},
		"no providerIDs":            {nodes: []*v1.Node{node("a", ""), node("b", "")}},
	})
}

func TestKubelets(t *testing.T) {
	providedIP := func(node *v1.Node) {
		node.Annotations = map[string]string{"alpha.kubernetes.io/provided-node-ip": "10.0.0.1"}
	}
	run(t, map[string]scenario{
		"one that sets its own address":      {nodes: []*v1.Node{selfAddressed("a")}, want: []string{"warning KubeletNotExternal node/a"}},
		"one that is labelled to be ignored": {nodes: []*v1.Node{selfAddressed("a", labelled(sharding.IgnoreLabel, "true"))}},
		"an external one with --node-ip":     {nodes: []*v1.Node{selfAddressed("a", providedIP)}},
	})
}

func TestOpenShift(t *testing.T) {
	platform := func(kind, state string) doctor.Input {
		const object = `{"status":{"platformStatus":{"type":%q,"external":{"cloudControllerManager":{"state":%q}}}}}`
		var input doctor.Input
		if err := json.Unmarshal(fmt.Appendf(nil, object, kind, state), &input.Infrastructure); err != nil {
			t.Fatal(err)
		}
		return input
	}
	machineConfig := func(state string) []*v1.Node {
		return []*v1.Node{snapshot.Node(cluster.NodeSpec{Name: "a", Annotations: map[string]string{
			"machineconfiguration.openshift.io/state":  state,
			"machineconfiguration.openshift.io/reason": "content mismatch",
		}})}
	}
	external := []*v1.Node{tainted("a", "acme://a", snapshot.Aged(0))}
	run(t, map[string]scenario{
		"the kubelet has the flag, as it should": {input: platform("External", "External"), nodes: external},
		"the kubelet lacks the flag": {
			input: platform("External", "External"), nodes: []*v1.Node{selfAddressed("a")},
			want: []string{"error OpenShiftMismatch node/a", "warning KubeletNotExternal node/a"}, cause: "probably lacks",
		},
		"an ignored Node may lack it": {
			input: platform("External", "External"), nodes: []*v1.Node{selfAddressed("a", labelled(sharding.IgnoreLabel, "true"))},
		},
		"the kubelet should not have it": {
			input: platform("External", ""), nodes: external,
			want: []string{"error OpenShiftMismatch node/a"}, cause: "state is empty",
		},
		"another platform":                {input: platform("AWS", ""), nodes: external},
		"a degraded machine config":       {nodes: machineConfig("Degraded"), want: []string{"error MachineConfigDrift node/a"}, cause: "content mismatch"},
		"one that cannot be reconciled":   {nodes: machineConfig("Unreconcilable"), want: []string{"error MachineConfigDrift node/a"}},
		"an update of the machine config": {nodes: machineConfig("Working")},
	})
}
