package controllers

import (
	"context"
	"time"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// nodesPerPeriod lengthens the pause between two counts by one poll period for
	// so many Nodes. That keeps the cost of counting from growing with the cluster.
	nodesPerPeriod = 1000

	problemsPeriod = time.Second
)

// countNodes keeps the Node counts and the state of the brake current. It clears
// them when ctx ends, so that a standby reports no Nodes.
func (r *runner) countNodes(ctx context.Context) {
	m := r.Writer.metrics
	defer m.Nodes.Reset()
	defer r.setBrake(deletion.BrakeOff)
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
		r.setBrake(r.policy.CountByScope(statuses, r.evidence.Current()).Brake(r.policy.Limit))

		pause := r.PollPeriod * time.Duration(1+len(statuses)/nodesPerPeriod)
		if !notify.Sleep(ctx, r.Clock, pause, nil) {
			return
		}
	}
}

func (r *runner) setBrake(brake deletion.Brake) {
	r.Writer.brake.Store(int32(brake))
	r.Writer.metrics.Brake.Set(metrics.Flag(brake.On()))
}

// countProblems keeps the gauge of problems current until ctx ends.
func (r *runner) countProblems(ctx context.Context) {
	gauge := r.Writer.metrics.Problems
	defer gauge.Reset()
	exported := map[[2]string]int{}
	for {
		r.checkWatches()
		for labels := range exported {
			exported[labels] = 0
		}
		for _, problem := range r.Writer.problems.List() {
			exported[[2]string{string(problem.Controller), problem.Reason}] = problem.Count
		}
		for labels, count := range exported {
			gauge.WithLabelValues(labels[:]...).Set(float64(count))
		}
		if !notify.Sleep(ctx, r.Clock, problemsPeriod, nil) {
			return
		}
	}
}
