package observer

import (
	"context"
	"errors"
	"sync"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// dispatch sends the pending lookups in batches, until ctx ends. It does not
// wait for results, so a batch that hangs on one endpoint does not hold up the next.
func (o *Observer) dispatch(ctx context.Context, running *sync.WaitGroup) {
	clock := o.config.Clock
	var pace pacer
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.queued:
		}
		if !notify.Sleep(ctx, clock, pace.delay(clock.Now()), nil) {
			return
		}
		for pace.extend(clock.Now(), o.backlog()) {
			if !notify.Sleep(ctx, clock, quietPeriod, nil) {
				return
			}
		}
		b := o.takePending(ctx)
		if len(b.requests) > 0 {
			running.Go(func() {
				lookUp(ctx, o.View().Type, o.config.Backend, b.requests)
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
		if !e.observation.Started.IsZero() {
			b.rereads++
		}
	}
	for _, e := range o.entries {
		if e.unconsumed {
			b.unconsumed++
		}
	}
	return b
}

// batch is the requests of one call of Backend.Lookup, and a count of their failures.
type batch struct {
	requests []request

	mu          sync.Mutex
	failures    int
	lastFailure error
}

// count leaves out errors that are about one Node, and not about the cloud.
func (b *batch) count(err error) {
	if err == nil || errors.Is(err, providers.ErrForeignID) || errors.Is(err, providers.ErrAmbiguous) || errors.Is(err, providers.ErrPostponed) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	b.lastFailure = err
}

// reportFailures logs one line for a batch, however many Nodes it had.
func (o *Observer) reportFailures(ctx context.Context, b *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures > 0 && ctx.Err() == nil {
		klog.FromContext(ctx).Error(b.lastFailure, "Some machines could not be read", "failed", b.failures, "asked", len(b.requests))
		o.config.Failed()
	}
}

// takePending makes a batch of the pending Nodes, and marks them as in flight.
func (o *Observer) takePending(ctx context.Context) *batch {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queued.Take() // Whatever it was sent for is taken below.
	b := &batch{}
	for name, e := range o.pending {
		status := o.statusLocked(view, name)
		if status.Relation == sharding.Foreign {
			continue
		}
		e.inFlight = true
		observation := nodestate.Observation{Snapshot: nodestate.SnapshotOf(status.Node), Started: o.config.Clock.Now()}
		reply := func(result providers.Result) {
			if ctx.Err() != nil {
				return
			}
			b.count(result.Err)
			observation.Result = result
			observation.Answered = o.config.Clock.Now()
			if observation.Found() {
				o.config.Found()
			}
			o.record(name, e, observation)
		}
		b.requests = append(b.requests, request{query: status.Query(), reply: reply})
	}
	clear(o.pending)
	return b
}

// record stores the result of a lookup, and tells the controllers.
func (o *Observer) record(name string, e *entry, observation nodestate.Observation) {
	o.mu.Lock()
	before, now := e.observation.Snapshot, observation.Snapshot
	if e.observation.State != observation.State || before.UID != now.UID || before.SystemUUID != now.SystemUUID {
		e.stateSince = observation.Started
	}
	if e.uid != observation.Snapshot.UID {
		e.uid = observation.Snapshot.UID
		e.lastFound = providers.Unknown
		e.inherited = false
	}
	if observation.Found() {
		e.lastFound = observation.State
	}
	repeat := e.repeat
	e.observation = observation
	e.unconsumed = true
	e.inFlight = false
	e.repeat = false
	o.mu.Unlock()

	// The Node may have changed while the lookup was in flight.
	o.review(name, func(nodestate.Status, *entry) bool { return repeat })
	o.publish(name)
	o.updateDerived(name)
}
