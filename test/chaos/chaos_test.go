// Package chaos runs replicas of two installations through a seeded schedule of
// faults, and checks what they did against the clouds' own state. README.md gives
// the method.
package chaos

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/moto"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the schedule")
	faults = flag.Int("faults", 50, "how many faults to inject")
	// After a partition, client-go may wait a minute before it watches again.
	patience = flag.Duration("patience", 3*time.Minute, "how long the cluster may take to converge")
	logDir   = flag.String("logs", "", "a directory in which to keep the replicas' output and the writes to the clouds")
)

// faultsPerRound is how many faults come between two checks for convergence.
const faultsPerRound = 250

var motoServer moto.Shared

func TestMain(m *testing.M) {
	code := m.Run()
	motoServer.Close()
	os.Exit(code)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := newScheduler(*seed)
	end, converged := w.settle()
	for converged && w.faultsDone() < *faults {
		must(t, w.removeDeadNodes(t.Context()))
		began := time.Now()
		err := w.play(s, min(faultsPerRound, *faults-w.faultsDone()))
		if err != nil {
			t.Error(err)
		}
		ended := time.Now()
		end, converged = w.settle()
		t.Logf("Seed %d: %d faults so far, this round in %.0f s; converged: %t, after %.0f s",
			*seed, w.faultsDone(), ended.Sub(began).Seconds(), converged, time.Since(ended).Seconds())
		converged = converged && err == nil
	}
	if converged {
		must(t, w.services.deleteAll(t.Context()))
		must(t, w.killOneOfEach(t.Context()))
		end, _ = w.settle()
	}

	r := w.check(end)
	keepCloudWrites(t, end)
	t.Logf("Steps: %v", w.done)
	t.Logf("%d Nodes, %d writes to them, deletions %v", len(end.machines), r.nodeWrites, r.deletions)
	t.Logf("%d writes with the out-of-service taint, %d podCIDRs given out", r.outOfService, r.podCIDRsGiven)
	t.Logf("%d periods of Services, %d writes to the clouds, objects made and deleted %v", len(end.periods), r.cloudWrites, r.removed)
	t.Logf("%d terms, %d handovers, %d writes in flight at a term's end", r.terms, r.handovers, r.inFlight)
	t.Logf("%d cloud writes took effect late; tolerated until mended: %d leftover objects, %d lost routes", r.lateCloudWrites, r.excusedObjects, r.excusedRemovals)
	t.Logf("%d faults, %d violations", w.faultsDone(), len(r.violations))
	for _, violation := range r.violations[:min(len(r.violations), 30)] {
		t.Error(violation)
	}
	if err := w.children.violation(); err != nil {
		t.Error(err)
	}
	for _, replica := range w.replicas {
		if err := replica.alive(); err != nil {
			t.Error(err)
		}
	}
	if converged {
		w.requireActivity(r)
		w.requireNoOrphans()
	}
}

// requireActivity fails a run that kept the rules by doing nothing.
func (w *world) requireActivity(r result) {
	for _, l := range slices.Concat(w.workLanes(), w.faultLanes()) {
		for _, k := range l.deck.kinds {
			if w.done[k] == 0 {
				w.t.Errorf("The run had no step %q", k)
			}
		}
	}
	for _, shard := range busyShards {
		if r.deletions[shard] == 0 && shard != static {
			w.t.Errorf("Shard %s deleted no Node", shard)
		}
	}
	for _, k := range []objectKind{classicBalancer, networkBalancer, targetGroup, securityGroup, securityRule, virtualServer, pool, monitor, allocation} {
		if r.removed[k] == 0 {
			w.t.Errorf("No %s was made and deleted", k)
		}
	}
	if r.removed[awsRoute]+r.removed[nsxRoute] == 0 {
		w.t.Error("No route was made and deleted")
	}
	if r.handovers == 0 || r.terms < 2*len(w.shards) {
		w.t.Errorf("The run had only %d terms and %d handovers", r.terms, r.handovers)
	}
	if r.outOfService == 0 || r.podCIDRsGiven == 0 {
		w.t.Errorf("Only %d writes had the out-of-service taint, and %d podCIDRs were given out", r.outOfService, r.podCIDRsGiven)
	}
	if r.lateCloudWrites == 0 {
		w.t.Error("No write to a cloud took effect late")
	}
	var heldWatches, oldLists int64
	for _, replica := range w.replicas {
		heldWatches += replica.heldWatches.Load()
		oldLists += replica.oldLists.Load()
	}
	if heldWatches == 0 || oldLists == 0 {
		w.t.Errorf("Only %d watches were held back, and %d lists answered from an old version", heldWatches, oldLists)
	}
}

func TestScheduleFollowsFromTheSeed(t *testing.T) {
	decks := []*deck{&replicaDeck, &replicaDeck, &endpointDeck}
	same := func(a, b uint64) bool {
		return cmp.Equal(newScheduler(a).dealFaults(100, decks), newScheduler(b).dealFaults(100, decks), cmp.AllowUnexported(step{}))
	}
	if !same(1, 1) {
		t.Error("one seed gave two schedules")
	}
	if same(1, 2) {
		t.Error("two seeds gave one schedule")
	}
	if count := len(slices.Concat(newScheduler(1).dealFaults(100, decks)...)); count != 100 {
		t.Errorf("a schedule of 100 faults has %d", count)
	}
}
