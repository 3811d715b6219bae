// Package chaos runs replicas of two installations through a seeded schedule of
// faults, and judges the API server's audit log against the clouds' true state.
// README.md gives the method.
package chaos

import (
	"context"
	"errors"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of the schedule")
	duration = flag.Duration("duration", 35*time.Second, "about how long the faults go on")
)

func TestChaos(t *testing.T) {
	w := newWorld(t)
	end, converged := w.settle()
	if converged {
		began := time.Now()
		w.must(w.play(newSchedule(*seed, *duration, len(w.replicas), len(w.clouds))))
		ended := time.Now()
		end, converged = w.settle()
		t.Logf("Seed %d: %.0f s of faults; converged: %t, after %.1f s", *seed, ended.Sub(began).Seconds(), converged, time.Since(ended).Seconds())
	}

	v := w.judge(end)
	t.Logf("Steps: %v", w.done)
	t.Logf("%d Nodes, %d writes to them, deletions %v; %d terms, %d handovers, %d late writes in flight; %d violations",
		len(w.hosts), v.nodeWrites, v.deletions, v.terms, v.handovers, v.inFlight, len(v.violations))
	for _, violation := range v.violations[:min(len(v.violations), 20)] {
		t.Error(violation)
	}
	for _, r := range w.replicas {
		if err := r.alive(); err != nil {
			t.Error(err)
		}
	}
	w.requireActivity(v)
}

// requireActivity fails a run that kept the rules by doing nothing.
func (w *world) requireActivity(v verdict) {
	for _, k := range slices.Concat(nodeKinds(), replicaKinds(), cloudKinds()) {
		if w.done[k] == 0 {
			w.t.Errorf("The run had no step %q", k)
		}
	}
	for _, c := range w.clouds {
		if v.deletions[c.shard] == 0 {
			w.t.Errorf("Shard %s deleted no Node", c.shard)
		}
	}
	if v.handovers == 0 || v.terms < 2*len(w.clouds) {
		w.t.Errorf("The run had only %d terms and %d handovers", v.terms, v.handovers)
	}
}

func TestReplicasWithoutLeasesAreCaught(t *testing.T) {
	w := newWorld(t, "--leader-elect=false")
	cluster.Eventually(t, "the checker sees two writers take turns", func(context.Context) error {
		w.must(w.play(schedule{nodes: newSchedule(*seed, time.Second, 1, 1).nodes}))
		violations := w.judge(w.snapshot()).violations
		i := slices.IndexFunc(violations, func(v violation) bool { return v.offence == interleaved })
		if i < 0 {
			return errors.New("it has not")
		}
		t.Log(violations[i])
		return nil
	})
}

func TestScheduleFollowsFromTheSeed(t *testing.T) {
	same := func(a, b uint64) bool {
		return cmp.Equal(newSchedule(a, time.Minute, 3, 3), newSchedule(b, time.Minute, 3, 3), cmp.AllowUnexported(schedule{}, step{}))
	}
	if !same(1, 1) {
		t.Error("one seed gave two schedules")
	}
	if same(1, 2) {
		t.Error("two seeds gave one schedule")
	}
}
