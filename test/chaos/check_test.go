package chaos

import (
	"fmt"
	"maps"
	"slices"
)

// offence is a way to break a rule. The text before the colon is the rule.
type offence string

const (
	notOwner    offence = "one owner: a write to a Node or Service that is not the shard's"
	liveDeleted offence = "no live deletion: a request to delete a live machine's Node"

	outOfServiceOnAGuess offence = "never on a guess: the out-of-service taint for a machine that was never off"
	podCIDRGivenTwice    offence = "one podCIDR, one Node: a podCIDR was given out while another Node had it"

	overlap       offence = "one writer: a term began while another lasted"
	noTerm        offence = "one writer: a write from a replica that has had no term"
	decidedLate   offence = "one writer: a write that was decided after its term"
	tooManyLate   offence = "one writer: more late writes than the term had workers"
	unconditional offence = "one writer: a write to a Node without a resourceVersion"
	overwrote     offence = "one writer: a late write succeeded over a successor's"
	interleaved   offence = "one writer: two replicas took turns with no handover"

	wrongShard   offence = "one load balancer: a shard built for a Service that is not its own"
	twoBalancers offence = "one load balancer: a Service got a second"

	outlived offence = "nothing left behind: a cloud object outlived its Service's finalizer"
	orphaned offence = "nothing left behind: a cloud object is needed by nothing"

	otherCluster offence = "nothing foreign touched: a write to what was there before the cluster"
	otherShard   offence = "nothing foreign touched: a write to another shard's cloud object or machine"

	neverRouted  offence = "routed means routed: a Node was marked before it had a route"
	routeRemoved offence = "routed means routed: a live Node's route was knowingly removed"
	unnoticed    offence = "routed means routed: a leader was shown that a route is gone, and did nothing"

	nodeUnconverged    offence = "convergence: a Node does not match its machine"
	routeUnconverged   offence = "convergence: a Node lacks its route or its mark"
	serviceUnconverged offence = "convergence: a Service does not match its load balancer"
)

type violation struct {
	offence  offence
	evidence string
}

func (v violation) String() string { return string(v.offence) + ": " + v.evidence }

// result is what the checker makes of a history. All but the violations is
// there to show that the run was not idle.
type result struct {
	violations []violation

	terms, handovers, nodeWrites, cloudWrites int
	outOfService, podCIDRsGiven               int
	// inFlight counts the writes that arrived after their term and were excused.
	inFlight int
	// lateCloudWrites counts those that took effect after their caller or its term had gone.
	lateCloudWrites int
	// excusedObjects and excusedRemovals count the harm that the rules tolerated.
	excusedObjects, excusedRemovals int
	// deletions counts Nodes, by shard.
	deletions map[string]int
	// removed counts the cloud objects that were made and deleted again.
	removed map[objectKind]int
}

func (r *result) report(o offence, format string, args ...any) {
	r.violations = append(r.violations, violation{o, fmt.Sprintf(format, args...)})
}

// check applies every rule to a history. It does no I/O and reads no clock.
func check(h history) (result, error) {
	writes, err := writesOf(h.audit)
	if err != nil {
		return result{}, err
	}
	r := result{deletions: map[string]int{}, removed: map[objectKind]int{}}
	for _, w := range writes {
		switch w.Resource {
		case "nodes":
			r.checkNodeWrite(w, h.machines[w.Name])
		case "services":
			r.checkServiceWrite(w, h.periods)
		}
	}
	r.checkPodCIDRs(h.audit, writes)
	terms := termsByShard{}
	for _, shard := range shardsOf(h) {
		terms[shard] = r.checkOneWriter(h, shard, writes)
	}
	r.checkCloudWriters(h, terms)
	r.checkCloudObjects(h, terms)
	r.checkRoutes(h, terms, writes)
	r.checkConvergence(h)
	return r, nil
}

// checkConvergence looks only at how the history ends.
func (r *result) checkConvergence(h history) {
	r.checkFinalNodes(h)
	r.checkFinalRoutes(h)
	r.checkFinalServices(h)
	r.checkFinalObjects(h)
}

func shardsOf(h history) []string {
	shards := map[string]bool{}
	for _, m := range h.machines {
		shards[m.owner] = true
	}
	delete(shards, "")
	return slices.Sorted(maps.Keys(shards))
}
