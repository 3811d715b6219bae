package chaos

import (
	"slices"
	"strings"
	"time"

	"github.com/multiccm/multiccm/sharding"
)

// term is one replica's tenure of a Lease, as the API server saw it. A replica
// counts from when it sent a renewal, so its fence has closed by end.
type term struct {
	user       string
	start, end time.Time
	// late counts the writes that arrived after end.
	late map[writeClass]int
}

// heldBy reports whether the term is one of the replica's processes'.
func (t *term) heldBy(replica string) bool { return strings.HasPrefix(t.user, replica+".") }

// termsByShard holds each shard's terms in order.
type termsByShard map[string][]*term

// of returns the latest term that the call can belong to, or nil.
func (terms termsByShard) of(call *cloudCall) *term {
	for _, t := range slices.Backward(terms[call.shard]) {
		if t.heldBy(call.replica) && !t.start.After(call.sent) {
			return t
		}
	}
	return nil
}

// tookEffectLate reports whether a write was carried out when its caller had
// stopped waiting, or no longer had its term.
func (terms termsByShard) tookEffectLate(call *cloudCall) bool {
	own := terms.of(call)
	return !call.ended.IsZero() && call.applied.After(call.ended) || own != nil && call.applied.After(own.end)
}

// checkOneWriter needs no allowance for slowness. A write is either inside its
// sender's term, or must look in every way like one that was already in flight.
func (r *result) checkOneWriter(h history, shard string, all []write) []*term {
	var leaseWrites, work []write
	for _, w := range all {
		switch {
		case w.Resource == "leases" && w.Name == sharding.Name(shard).Lease():
			leaseWrites = append(leaseWrites, w)
		case w.shard == shard:
			work = append(work, w)
		}
	}
	terms := r.termsOf(leaseWrites, h.renewDeadline)
	for i, w := range work {
		own := latestTerm(terms, w)
		switch {
		case own == nil:
			r.report(noTerm, "%s, for shard %s", w, shard)
			own = &term{}
		case w.Received.After(own.end):
			r.checkLate(w, own, work[:i], h.workers[w.class()])
		}
		r.checkTurns(w, own, work[:i])
	}
	return terms
}

// checkCloudWriters does the same for writes to a cloud, which name no version.
func (r *result) checkCloudWriters(h history, terms termsByShard) {
	for _, call := range h.calls {
		if call.listsRoutes {
			continue
		}
		r.cloudWrites++
		if terms.tookEffectLate(call) {
			r.lateCloudWrites++
		}
		own := terms.of(call)
		switch {
		case own == nil:
			r.report(noTerm, "%s", call)
		case call.sent.After(own.end):
			own.late[call.class]++
			if own.late[call.class] > h.workers[call.class] {
				r.report(tooManyLate, "%s, %s late, is number %d for %s", call, call.sent.Sub(own.end), own.late[call.class], call.class)
			} else {
				r.inFlight++
			}
		}
	}
}

// termsOf replays a Lease. Its writes are compare-and-set, so those that
// succeeded arrived in the order in which they took effect.
func (r *result) termsOf(leaseWrites []write, renewDeadline time.Duration) []*term {
	var terms []*term
	last := &term{}
	var replaced int64 // the version that the last renewal replaced
	for _, w := range leaseWrites {
		lasts := w.Received.Before(last.end)
		switch {
		case len(w.Body) == 0 || w.refused() || !w.succeeded() && w.version <= replaced:
		case w.holder == "":
			// A release follows the closing of the fence, and one that timed
			// out may still have taken effect.
			if lasts && w.User == last.user {
				last.end = w.Received
			}
		case !w.succeeded():
		case lasts && w.User == last.user:
			last.end, replaced = w.Received.Add(renewDeadline), w.version
		default:
			if lasts {
				r.report(overlap, "%s, with %s left to %s", w, last.end.Sub(w.Received), last.user)
			}
			if last.user != "" && last.user != w.User {
				r.handovers++
			}
			last = &term{user: w.User, start: w.Received, end: w.Received.Add(renewDeadline), late: map[writeClass]int{}}
			terms, replaced = append(terms, last), w.version
		}
	}
	r.terms += len(terms)
	return terms
}

func latestTerm(terms []*term, w write) *term {
	for _, t := range slices.Backward(terms) {
		if t.user == w.User && !t.start.After(w.Received) {
			return t
		}
	}
	return nil
}

// checkLate checks a write that arrived after its term. One that passed the
// fence just before a freeze may arrive any time later. But it was decided in
// the term, its worker sends no other, and it loses to any change since.
func (r *result) checkLate(w write, own *term, earlier []write, workers int) {
	own.late[w.class()]++
	successor := slices.IndexFunc(earlier, func(other write) bool {
		return other.Resource == "nodes" && other.Name == w.Name && other.User != w.User &&
			other.succeeded() && other.Received.After(own.end) && other.Completed.Before(w.Received)
	})
	switch by := w.Received.Sub(own.end); {
	case w.Resource == "nodes" && w.succeeded() && successor >= 0:
		r.report(overwrote, "%s, after %s", w, earlier[successor])
	case w.decidedAfter.After(own.end):
		r.report(decidedLate, "%s, %s late, names version %d", w, by, w.version)
	case own.late[w.class()] > workers:
		r.report(tooManyLate, "%s, %s late, is number %d for %s", w, by, own.late[w.class()], w.class())
	default:
		r.inFlight++
	}
}

// checkTurns looks for three writes, by A, B and A again, each decided after the
// one before had arrived. None of them was merely in flight, so A must have
// begun a new term in between.
func (r *result) checkTurns(w write, own *term, earlier []write) {
	var between *write
	for _, other := range slices.Backward(earlier) {
		switch {
		case other.Received.Before(own.start):
			return
		case between == nil:
			if other.User != w.User && !other.Received.After(w.decidedAfter) {
				between = &other
			}
		case other.User == w.User && !other.Received.After(between.decidedAfter):
			r.report(interleaved, "%s, then %s, then %s", other, between, w)
			return
		}
	}
}
