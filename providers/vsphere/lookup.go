package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// lookup is one call of Lookup. Each vCenter is asked on a goroutine of its own.
// Only the calling goroutine uses this state and gives the answers.
type lookup struct {
	*backend
	answer     func(int, providers.Result)
	queries    []*queryState
	unanswered int

	unsent  map[*vcenter.Client][]*vmQuery
	running sync.WaitGroup
	reports chan vcenterReport
	// waits are in the order in which they end.
	waits []duplicateWait
}

type vcenterReport struct {
	from    *vcenter.Client
	results []vcenterResult
}

// duplicateWait holds queries that have a match, while other vCenters may still
// show a VM with the same UUID.
type duplicateWait struct {
	over    <-chan time.Time
	queries []*queryState
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	l := &lookup{
		backend:    b,
		answer:     answer,
		unanswered: len(queries),
		unsent:     map[*vcenter.Client][]*vmQuery{},
		reports:    make(chan vcenterReport),
	}
	defer l.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for i, query := range queries {
		q := newQueryState(newVMQuery(i, query))
		l.queries = append(l.queries, q)
		l.ask(q, q.firstToAsk(b.vcenters))
	}
	for l.unanswered > 0 {
		l.send(ctx)
		l.handleNext(ctx)
	}
}

// ask queues a query for vCenters. send then starts one batch for each vCenter.
func (l *lookup) ask(q *queryState, vcenters []*vcenter.Client) {
	q.asked = append(q.asked, vcenters...)
	for _, client := range vcenters {
		l.unsent[client] = append(l.unsent[client], q.vmQuery)
	}
}

func (l *lookup) send(ctx context.Context) {
	for client, queries := range l.unsent {
		report := func(results []vcenterResult) {
			select {
			case l.reports <- vcenterReport{client, results}:
			case <-ctx.Done():
			}
		}
		batch := &vcenterLookup{client: client, nodes: l.nodes, pending: queries, report: report}
		l.running.Go(func() { batch.run(ctx) })
	}
	clear(l.unsent)
}

// handleNext waits for a vCenter's report, the end of a wait, or the end of ctx.
func (l *lookup) handleNext(ctx context.Context) {
	var over <-chan time.Time
	if len(l.waits) > 0 {
		over = l.waits[0].over
	}
	select {
	case report := <-l.reports:
		l.receive(report)
	case <-over:
		for _, q := range l.waits[0].queries {
			l.finish(q, decide(q.vmQuery, q.resultsSoFar()))
		}
		l.waits = l.waits[1:]
	case <-ctx.Done():
		for _, q := range l.queries {
			l.finish(q, providers.Result{Err: ctx.Err()})
		}
	}
}

func (l *lookup) receive(report vcenterReport) {
	var waiting []*queryState
	for _, result := range report.results {
		q := l.queries[result.query.position]
		q.results[report.from] = result
		if q.answered {
			continue
		}
		shouldWait := l.advance(q)
		if shouldWait && !q.waiting {
			q.waiting = true
			waiting = append(waiting, q)
		}
	}
	if len(waiting) > 0 {
		l.waits = append(l.waits, duplicateWait{time.After(l.timeouts.duplicate), waiting})
	}
}

// advance answers a query if it can, or asks more vCenters. It returns true if the
// query has a match that should wait a moment for a duplicate.
func (l *lookup) advance(q *queryState) (shouldWait bool) {
	best := bestMatches(q.resultsSoFar())
	if len(best) > 0 && !needsAllVCenters(q.vmQuery, best[0]) {
		if best[0].rank == rankRecordedButReady {
			l.ask(q, q.mayHaveCopy(l.vcenters))
		}
		if !conclusive(q.vmQuery, best[0]) && slices.ContainsFunc(q.pending(), isUp) {
			return true
		}
		l.finish(q, decide(q.vmQuery, q.resultsSoFar()))
		return false
	}

	if len(q.pending()) > 0 {
		return false
	}
	if others := q.nextToAsk(l.vcenters); len(others) > 0 {
		l.ask(q, others)
		return false
	}
	result := decide(q.vmQuery, q.resultsSoFar())
	if fallback := q.fallback(); fallback != nil && result.State == providers.NotFound {
		*q = *newQueryState(fallback)
		l.ask(q, l.vcenters)
		return false
	}
	l.finish(q, result)
	return false
}

func isUp(client *vcenter.Client) bool { return !client.Down() }

// finish answers a query, unless it has its answer already.
func (l *lookup) finish(q *queryState, result providers.Result) {
	if q.answered {
		return
	}
	isMissing := result.State == providers.NotFound || result.State == providers.Vanished
	switch {
	case isMissing && q.mayBeForeign():
		result = providers.Result{Err: fmt.Errorf("%w: it has no scheme, and no VM has its UUID", providers.ErrForeignID)}
	case isMissing && l.keepNodes && !q.isClaim():
		result = providers.Result{Err: errors.New("the VM is not found, but SKIP_NODE_DELETION is set")}
	}
	q.answered = true
	l.unanswered--
	l.answer(q.position, result)
}
