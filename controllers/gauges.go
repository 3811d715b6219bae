package controllers

import (
	"context"
	"time"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

// nodesPerPeriod lengthens the pause between two counts by one poll period for
// so many Nodes. That keeps the cost of counting from growing with the cluster.
const nodesPerPeriod = 1000

// updateGauges keeps the Node counts and the brake's gauge current. It clears
// them when ctx ends, so that a standby reports no Nodes.
func (r *runner) updateGauges(ctx context.Context) {
	m := r.Writer.metrics
	defer m.Nodes.Reset()
	defer m.Brake.Set(0)
	for {
		statuses := r.observer.Statuses()
		counts := map[deletion.State]int{
			deletion.StateRunning:   0,
			deletion.StateStopped:   0,
			deletion.StateMissing:   0,
			deletion.StateWaiting:   0,
			deletion.StateUndecided: 0,
		}
		for _, status := range statuses {
			if status.Relation != sharding.Foreign {
				counts[deletion.StateOf(status)]++
			}
		}
		for state, count := range counts {
			m.Nodes.WithLabelValues(string(state)).Set(float64(count))
		}
		m.Brake.Set(metrics.Flag(r.policy.CountByScope(statuses).Braking(r.policy.Limit)))

		pause := r.PollPeriod * time.Duration(1+len(statuses)/nodesPerPeriod)
		if !notify.Sleep(ctx, r.Clock, pause, nil) {
			return
		}
	}
}
