package chaos

import (
	"slices"
	"time"

	"github.com/multiccm/multiccm/sharding"
)

// term is one replica's tenure of a Lease, as the API server saw it. A replica
// counts from when it sent a renewal, so its fence has closed by end.
type term struct {
	user       string
	start, end time.Time
	late       int
}

// checkOneWriter needs no allowance for slowness. A write is either inside its
// sender's term, or must look in every way like one that was already in flight.
func (v *verdict) checkOneWriter(h history, shard string, all []write) {
	var leaseWrites, work []write
	for _, w := range all {
		switch {
		case w.Resource == "leases" && w.Name == sharding.Name(shard).Lease():
			leaseWrites = append(leaseWrites, w)
		case w.shard == shard:
			work = append(work, w)
		}
	}
	terms := v.termsOf(leaseWrites, h.renewDeadline)
	for i, w := range work {
		own := latestTerm(terms, w)
		switch {
		case own == nil:
			v.report(noTerm, "%s, for shard %s", w, shard)
			own = &term{}
		case w.Received.After(own.end):
			v.checkLate(w, own, work[:i], h.workers)
		}
		v.checkTurns(w, own, work[:i])
	}
}

// termsOf replays a Lease. Its writes are compare-and-set, so those that
// succeeded arrived in the order in which they took effect.
func (v *verdict) termsOf(leaseWrites []write, renewDeadline time.Duration) []*term {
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
				v.report(overlap, "%s, with %s left to %s", w, last.end.Sub(w.Received), last.user)
			}
			if last.user != "" && last.user != w.User {
				v.handovers++
			}
			last = &term{user: w.User, start: w.Received, end: w.Received.Add(renewDeadline)}
			terms, replaced = append(terms, last), w.version
		}
	}
	v.terms += len(terms)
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

// checkLate judges a write that arrived after its term. One that passed the
// fence just before a freeze may arrive any time later. But it was decided in
// the term, its worker sends no other, and it loses to any change since.
func (v *verdict) checkLate(w write, own *term, earlier []write, workers int) {
	own.late++
	successor := slices.IndexFunc(earlier, func(other write) bool {
		return other.Resource == "nodes" && other.Name == w.Name && other.User != w.User &&
			other.succeeded() && other.Received.After(own.end) && other.Completed.Before(w.Received)
	})
	switch by := w.Received.Sub(own.end); {
	case w.Resource == "nodes" && w.succeeded() && successor >= 0:
		v.report(overwrote, "%s, after %s", w, earlier[successor])
	case w.decidedAfter.After(own.end):
		v.report(decidedLate, "%s, %s late, names version %d", w, by, w.version)
	case own.late > workers:
		v.report(tooManyLate, "%s, %s late, is number %d", w, by, own.late)
	default:
		v.inFlight++
	}
}

// checkTurns looks for three writes, by A, B and A again, each decided after the
// one before had arrived. None of them was merely in flight, so A must have
// begun a new term in between.
func (v *verdict) checkTurns(w write, own *term, earlier []write) {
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
			v.report(interleaved, "%s, then %s, then %s", other, between, w)
			return
		}
	}
}
