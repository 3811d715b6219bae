// Package machines keeps track of what the cloud says about a shard's Nodes.
//
// Controllers never wait for the cloud. The Observer asks on their behalf, in
// batches, and tells them when a Node or its Reading has changed.
package machines

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/nodes"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Config is what an Observer needs.
type Config struct {
	Backend providers.Backend
	Nodes   *nodes.Store
	Clock   clock.WithTicker

	// View returns the shard's view of this moment. It is cheap.
	View func() sharding.View

	// Failed is called after a batch in which a lookup failed.
	Failed func()

	// PollPeriod is for Nodes that are not Ready, not initialised or marked
	// missing. RefreshPeriod is for all.
	PollPeriod, RefreshPeriod time.Duration
}

// Observer serves one shard for one term.
type Observer struct {
	Config
	subscribers []func(name string)
	digests     []*digest
	wanted      notify.Nudge

	mu      sync.Mutex
	entries map[string]*entry
	pending map[string]*entry
}

// entry exists for each Node that is not Foreign. It has at most one question
// in flight, so answers cannot overtake each other.
type entry struct {
	reading    Reading
	stateSince time.Time
	inFlight   bool
	askAgain   bool

	// unused is set from a reading's arrival until Use returns it.
	unused bool

	// settled spares the poll an owned Node that only an event or the refresh can make due.
	settled bool
}

// NewObserver returns an Observer that knows nothing yet.
func NewObserver(config Config) *Observer {
	o := &Observer{Config: config, wanted: notify.NewNudge(), entries: map[string]*entry{}, pending: map[string]*entry{}}
	o.Nodes.Pretended = func(name string) {
		o.review(name, notDue)
		o.publish(name)
		o.updateDigests(name)
	}
	return o
}

// Subscribe has changed called, without blocking, for a Node whose Status may
// have changed. It must precede Run.
func (o *Observer) Subscribe(changed func(name string)) {
	o.subscribers = append(o.subscribers, changed)
}

// Status returns what is known about the named Node.
func (o *Observer) Status(name string) Status {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.statusLocked(view, name)
}

// Use is Status for the controller that initialises Nodes. Until it has got to
// a healthy Node, the poll does not replace the Reading that waits for it.
func (o *Observer) Use(name string) Status {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	if e := o.entries[name]; e != nil {
		e.unused = false
	}
	return o.statusLocked(view, name)
}

// Statuses returns what is known about every Node, in no order.
func (o *Observer) Statuses() []Status {
	view, all := o.View(), o.Nodes.List()
	statuses := make([]Status, 0, len(all))
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, node := range all {
		if status := o.statusLocked(view, node.Name); status.Node != nil {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func (o *Observer) statusLocked(view sharding.View, name string) Status {
	status := Status{Node: o.Nodes.Get(name)}
	if status.Node == nil {
		return status
	}
	status.Ownership = view.Judge(status.Node)
	if e := o.entries[name]; e != nil && status.Relation != sharding.Foreign {
		status.Asking = e.inFlight || o.pending[name] != nil
		if e.reading.describes(status.Node, view.Name) {
			status.Reading = e.reading
		}
	}
	return status
}

// Reread asks for a new Reading of the named Node, unless one is on its way.
func (o *Observer) Reread(name string) {
	o.review(name, func(Status, *entry) bool { return true })
}

// review starts or stops tracking a Node, and asks about it if its Reading is
// outdated or due says so. It reports whether the Node is or was tracked.
func (o *Observer) review(name string, due func(Status, *entry) bool) bool {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	status, e := o.statusLocked(view, name), o.entries[name]
	if status.Relation == sharding.Foreign {
		delete(o.entries, name)
		delete(o.pending, name)
		return e != nil
	}
	if e == nil {
		e = &entry{}
		o.entries[name] = e
	}
	if e.settled = status.Relation == sharding.Owned && pollInterval(status, 0) == onRefresh; e.settled {
		e.reading.Machine.Labels = nil // They have served, and are the bulk of an entry.
	}
	if (due(status, e) || status.outdated()) && !e.inFlight {
		o.pending[name] = e
		o.wanted.Send()
	}
	return true
}

func notDue(Status, *entry) bool { return false }

func (o *Observer) publish(name string) {
	for _, changed := range o.subscribers {
		changed(name)
	}
}

// Run observes until ctx ends, and returns once every lookup has.
func (o *Observer) Run(ctx context.Context) error {
	// Reviewing first puts the whole cluster into the first batch.
	o.reviewEach(o.Nodes.List(), notDue)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { o.dispatch(ctx, &running) })
	running.Go(func() { o.poll(ctx) })
	if feed, ok := o.Backend.(providers.ChangeFeed); ok {
		running.Go(func() { o.follow(ctx, feed) })
	}

	logger := klog.FromContext(ctx)
	return o.Nodes.Watch(ctx, func(old, current *v1.Node) {
		name, differs := cmp.Or(current, old).Name, nodes.Differs(old, current)
		if differs || !slices.Equal(old.Status.Addresses, current.Status.Addresses) {
			o.updateDigests(name)
		}
		if !differs {
			return
		}
		if o.review(name, notDue) {
			o.publish(name)
		} else if verbose := logger.V(4); verbose.Enabled() && current != nil {
			verbose.Info("Leaving a foreign Node alone", "node", name, "reason", o.View().Judge(current).Reason)
		}
	})
}

func (o *Observer) reviewEach(all []*v1.Node, due func(Status, *entry) bool) {
	for _, node := range all {
		o.review(node.Name, due)
	}
}

func (o *Observer) unsettled() []*v1.Node {
	all := o.Nodes.List()
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(all, func(node *v1.Node) bool {
		e := o.entries[node.Name]
		return e != nil && e.settled
	})
}

// poll also notices Nodes that have become candidates because of another shard's Lease.
func (o *Observer) poll(ctx context.Context) {
	poll, refresh := o.Clock.NewTicker(o.PollPeriod), o.Clock.NewTicker(o.RefreshPeriod)
	defer poll.Stop()
	defer refresh.Stop()
	for tick := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-refresh.C():
			o.reviewEach(o.Nodes.List(), func(Status, *entry) bool { return true })
		case now := <-poll.C():
			tick++
			o.reviewEach(o.unsettled(), func(s Status, e *entry) bool {
				interval := pollInterval(s, now.Sub(e.stateSince))
				// In a burst, many Nodes have just been read and only await their writes.
				fresh := interval == everyTick && now.Sub(s.Reading.Started) < o.PollPeriod/4
				queued := e.unused && s.healthy()
				return interval != onRefresh && tick%interval == 0 && !fresh && !queued
			})
		}
	}
}

// follow starts the feed again if it panics.
func (o *Observer) follow(ctx context.Context, feed providers.ChangeFeed) {
	for ok := true; ok; ok = notify.Sleep(ctx, o.Clock, o.PollPeriod, nil) {
		_ = panics.Recover(func() error {
			feed.WatchMachines(ctx, o.machineChanged)
			return nil
		})
	}
}

// machineChanged distrusts a question in flight: it may predate the change.
func (o *Observer) machineChanged(id string) {
	for _, node := range o.Nodes.WithMachine(o.View().Type, id) {
		o.review(node.Name, func(_ Status, e *entry) bool {
			e.askAgain = e.inFlight
			return true
		})
	}
}
