package observer

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

func TestTicksOnWhichAnOwnedNodeIsPolled(t *testing.T) {
	const period = 4 * time.Second
	epoch := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	joined := epoch.Add(10 * period)
	everyOne := []int{11, 12, 13}
	for _, test := range []struct {
		name    string
		ready   v1.ConditionStatus
		machine providers.State
		want    []int
	}{
		{"Ready", v1.ConditionTrue, providers.Running, nil},
		{"Ready, but the lookup failed", v1.ConditionTrue, providers.Unknown, []int{15, 20, 25}},
		{"never Ready", v1.ConditionFalse, providers.Running, []int{30, 45, 60}},
		{"never Ready, and stopped", v1.ConditionFalse, providers.Stopped, everyOne},
		{"never Ready, and missing", v1.ConditionFalse, providers.NotFound, everyOne},
		{"its kubelet is silent", v1.ConditionUnknown, providers.Running, everyOne},
	} {
		t.Run(test.name, func(t *testing.T) {
			node := &v1.Node{}
			node.CreationTimestamp = metav1.NewTime(joined)
			node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: test.ready, LastTransitionTime: node.CreationTimestamp}}
			status := nodestate.Status{Node: node}
			status.Relation = sharding.Owned
			status.Observation.State = test.machine
			status.Observation.Started = joined
			e := &entry{stateSince: joined, reviewInterval: reviewInterval(status)}

			o := New(Config{PollPeriod: period})
			var got []int
			for tick := 11; tick <= 100 && len(got) < 3; tick++ {
				due := o.dueAt(tick, epoch.Add(time.Duration(tick)*period))
				if fallsOn(tick, e.reviewInterval) && due(status, e) {
					got = append(got, tick)
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("the first polls are on the ticks %v, want %v", got, test.want)
			}
		})
	}
}
