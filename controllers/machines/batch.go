package machines

import (
	"context"
	"errors"
	"sync"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// dispatch sends what is pending. It never waits for an answer, so a batch that
// hangs on one endpoint does not hold up the next.
func (o *Observer) dispatch(ctx context.Context, running *sync.WaitGroup) {
	var pace pacer
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wanted:
		}
		if !notify.Sleep(ctx, o.Clock, pace.delay(o.Clock.Now()), nil) {
			return
		}
		for pace.extend(o.Clock.Now(), o.backlog()) {
			if !notify.Sleep(ctx, o.Clock, lull, nil) {
				return
			}
		}
		b := &batch{}
		o.takePending(ctx, b)
		if len(b.questions) > 0 {
			running.Go(func() {
				ask(ctx, o.View().Type, o.Backend, b.questions)
				o.reportFailures(ctx, b)
			})
		}
	}
}

func (o *Observer) backlog() backlog {
	o.mu.Lock()
	defer o.mu.Unlock()
	b := backlog{size: len(o.pending)}
	for _, e := range o.pending {
		b.rereads = b.rereads || !e.reading.Started.IsZero()
	}
	return b
}

type batch struct {
	questions []question

	mu       sync.Mutex
	failures int
	failure  error
}

func (b *batch) count(err error) {
	if err == nil || errors.Is(err, providers.ErrForeignID) || errors.Is(err, providers.ErrAmbiguous) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	b.failure = err
}

// reportFailures logs one line for a batch, however many Nodes it had.
func (o *Observer) reportFailures(ctx context.Context, b *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures > 0 && ctx.Err() == nil {
		klog.FromContext(ctx).Error(b.failure, "Some machines could not be read", "failed", b.failures, "asked", len(b.questions))
		o.Failed()
	}
}

func (o *Observer) takePending(ctx context.Context, b *batch) {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wanted.Take() // It was sent for what is taken below.
	for name, e := range o.pending {
		status := o.statusLocked(view, name)
		if status.Relation == sharding.Foreign {
			continue
		}
		e.inFlight = true
		reading := Reading{Subject: SubjectOf(status.Node), Started: o.Clock.Now()}
		b.questions = append(b.questions, question{query: status.Query(), reply: func(result providers.Result) {
			if ctx.Err() == nil {
				b.count(result.Err)
				reading.Result, reading.Answered = result, o.Clock.Now()
				o.record(name, e, reading)
			}
		}})
	}
	clear(o.pending)
}

// Query returns the question about the Node's machine.
func (s Status) Query() providers.Query {
	query := providers.Query{Node: s.Node, ID: s.ID, Initialize: sharding.Uninitialized(s.Node)}
	if s.Relation == sharding.Owned {
		stamp := sharding.StampOf(s.Node)
		query.Scope, query.Handle = stamp.Scope, stamp.Handle
	}
	return query
}

func (o *Observer) record(name string, e *entry, reading Reading) {
	o.mu.Lock()
	if e.reading.State != reading.State {
		e.stateSince = reading.Started
	}
	again := e.askAgain
	e.reading, e.unused = reading, true
	e.inFlight, e.askAgain = false, false
	o.mu.Unlock()

	// The Node may have changed while the question was in flight.
	o.review(name, func(Status, *entry) bool { return again })
	o.publish(name)
	o.updateDigests(name)
}
