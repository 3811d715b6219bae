package controllers

import (
	"context"

	"github.com/multiccm/multiccm/internal/controllers/lifecycle"
	"github.com/multiccm/multiccm/internal/controllers/machines"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/sharding"
	"github.com/multiccm/multiccm/providers"
)

// The values of the state label.
const (
	stateRunning   = "running"
	stateStopped   = "stopped"
	stateMissing   = "missing"
	stateWaiting   = "waiting"
	stateUndecided = "undecided"
)

// keepGauges withdraws the gauges at the end, so that a standby reports no Nodes.
func keepGauges(ctx context.Context, observer *machines.Observer, policy lifecycle.Policy, m *metrics.Shard) {
	defer m.Nodes.Reset()
	defer m.Brake.Set(0)
	for ok := true; ok; ok = notify.Sleep(ctx, observer.Clock, observer.PollPeriod, nil) {
		statuses := observer.Statuses()
		counts := map[string]int{stateRunning: 0, stateStopped: 0, stateMissing: 0, stateWaiting: 0, stateUndecided: 0}
		for _, status := range statuses {
			if status.Relation != sharding.Foreign {
				counts[stateOf(status)]++
			}
		}
		for state, count := range counts {
			m.Nodes.WithLabelValues(state).Set(float64(count))
		}
		m.Brake.Set(metrics.Flag(policy.TakeCensus(statuses).Braking(policy.Limit)))
	}
}

func stateOf(status machines.Status) string {
	switch {
	case sharding.Uninitialized(status.Node) && status.Relation != sharding.Claimable:
		return stateWaiting
	case status.Relation != sharding.Owned:
		return stateUndecided
	case lifecycle.IsMissing(status), status.Reading.State == providers.Terminated:
		return stateMissing
	case status.Reading.State == providers.Stopped:
		return stateStopped
	}
	return stateRunning
}
