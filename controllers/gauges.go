package controllers

import (
	"context"
	"time"

	"github.com/multiccm/multiccm/controllers/lifecycle"
	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// The states of a Node, which are values of a metric's label.
const (
	StateRunning   = "running"
	StateStopped   = "stopped"
	StateMissing   = "missing"
	StateWaiting   = "waiting"
	StateUndecided = "undecided"
)

// nodesPerPeriod keeps the cost of counting from growing with the cluster.
const nodesPerPeriod = 1000

// keepGauges withdraws the gauges at the end, so that a standby reports no Nodes.
func keepGauges(ctx context.Context, observer *machines.Observer, policy lifecycle.Policy, m *metrics.Shard) {
	defer m.Nodes.Reset()
	defer m.Brake.Set(0)
	for pause := time.Duration(0); notify.Sleep(ctx, observer.Clock, pause, nil); {
		statuses := observer.Statuses()
		pause = observer.PollPeriod * time.Duration(1+len(statuses)/nodesPerPeriod)
		counts := map[string]int{StateRunning: 0, StateStopped: 0, StateMissing: 0, StateWaiting: 0, StateUndecided: 0}
		for _, status := range statuses {
			if status.Relation != sharding.Foreign {
				counts[StateOf(status)]++
			}
		}
		for state, count := range counts {
			m.Nodes.WithLabelValues(state).Set(float64(count))
		}
		m.Brake.Set(metrics.Flag(policy.TakeCensus(statuses).Braking(policy.Limit)))
	}
}

// StateOf returns the state of a Node that is not Foreign.
func StateOf(status machines.Status) string {
	switch {
	case sharding.Uninitialized(status.Node) && status.Relation != sharding.Claimable:
		return StateWaiting
	case status.Relation != sharding.Owned:
		return StateUndecided
	case lifecycle.IsMissing(status), status.Reading.State == providers.Terminated:
		return StateMissing
	case status.Reading.State == providers.Stopped:
		return StateStopped
	}
	return StateRunning
}
