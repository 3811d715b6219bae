package doctor_test

import (
	"testing"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestNodeManagers(t *testing.T) {
	withPods := func(count int32) doctor.Input {
		return doctor.Input{NodeManagers: []workload.Workload{{Kind: workload.DaemonSet, Namespace: "kube-system", Name: "manager", Wanted: count}}}
	}
	shards := []snapshot.Shard{{Name: "azure"}}
	run(t, map[string]scenario{
		"beside a shard":      {shards: shards, input: withPods(3), want: []string{"warning NodeManagerConflict daemonset/kube-system/manager"}, cause: "both write"},
		"one that is stopped": {shards: shards, input: withPods(0)},
		"beside another type": {input: withPods(3)},
	})
}
