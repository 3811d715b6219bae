// Package observer looks up the machines of a shard's Nodes, and remembers the results.
//
// The controllers do not look up machines themselves. The Observer does it for
// them, in batches, and tells them when a Node or its Observation has changed.
// So a thousand Nodes cost a few cloud calls, and a slow cloud blocks no worker.
package observer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Config is what an Observer needs.
type Config struct {
	Backend providers.Backend
	Nodes   *nodestore.Store
	Clock   clock.WithTicker

	// View returns the shard's view of the cluster at this moment.
	View func() sharding.View

	// Failed is called after a batch in which a lookup failed, and Found for each machine that is found.
	Failed, Found func()

	// PollPeriod is for Nodes that are not Ready, not initialised or marked
	// missing. RefreshPeriod is for all Nodes.
	PollPeriod, RefreshPeriod time.Duration
}

// Observer serves one shard for one leadership term.
type Observer struct {
	config      Config
	subscribers []func(name string)
	derived     []*derivedWatch

	// queued is sent when a Node is added to pending.
	queued notify.Trigger

	mu      sync.Mutex
	entries map[string]*entry
	pending map[string]*entry // the Nodes of the next batch
}

// entry exists for each Node that is not Foreign. A Node has at most one lookup
// in flight, so its results cannot arrive out of order.
type entry struct {
	observation nodestate.Observation

	// stateSince is when the machine was first seen in its current state.
	stateSince time.Time
	inFlight   bool

	// lastFound and inherited are the fields of the same names in nodestate.Status.
	// They hold for the Node with this UID.
	uid       types.UID
	lastFound providers.State
	inherited bool

	// repeat asks for another lookup when the one in flight has returned.
	repeat bool

	// unconsumed is true from an observation's arrival until Consume returns it.
	unconsumed bool

	// reviewInterval is the number of ticks after which the poll reviews the Node again.
	// If it is onRefresh, only an event or the periodic refresh looks the Node up.
	reviewInterval int
}

// New returns an Observer that knows nothing yet.
func New(config Config) *Observer {
	return &Observer{config: config, queued: notify.NewTrigger(), entries: map[string]*entry{}, pending: map[string]*entry{}}
}

// View returns the shard's view of the cluster at this moment.
func (o *Observer) View() sharding.View { return o.config.View() }

// Subscribe has changed called for each Node whose Status may have changed.
// changed must not block. Subscribe must be called before Run.
func (o *Observer) Subscribe(changed func(name string)) {
	o.subscribers = append(o.subscribers, changed)
}

// Status returns what is known about the named Node.
func (o *Observer) Status(name string) nodestate.Status {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.statusLocked(view, name)
}

// Consume is Status for the node controller. When many Nodes join at once, they
// wait in that controller's queue. Polling them meanwhile would be wasted, so
// the poll skips a healthy Node until its observation has been consumed.
func (o *Observer) Consume(name string) nodestate.Status {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	if e := o.entries[name]; e != nil {
		e.unconsumed = false
	}
	return o.statusLocked(view, name)
}

// Statuses returns what is known about every Node, Foreign ones included, in no order.
func (o *Observer) Statuses() []nodestate.Status {
	view := o.View()
	all := o.config.Nodes.List()
	statuses := make([]nodestate.Status, 0, len(all))
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, node := range all {
		if status := o.statusLocked(view, node.Name); status.Node != nil {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func (o *Observer) statusLocked(view sharding.View, name string) nodestate.Status {
	status := nodestate.Status{Node: o.config.Nodes.Get(name)}
	if status.Node == nil {
		return status
	}
	status.Ownership = view.Ownership(status.Node)
	if e := o.entries[name]; e != nil && status.Relation != sharding.Foreign {
		status.LookupPending = e.inFlight || o.pending[name] != nil
		if e.uid == status.Node.UID {
			status.LastFound = e.lastFound
			status.Inherited = e.inherited
		}
		if e.observation.AppliesTo(status.Node, view.Name) {
			status.Observation = e.observation
			status.StateSince = e.stateSince
		}
	}
	return status
}

// Reread queues a lookup of the named Node's machine, unless one is in flight.
func (o *Observer) Reread(name string) { o.review(name, always) }

// dueFunc says whether a Node should be looked up now. It is called under the lock.
type dueFunc func(nodestate.Status, *entry) bool

func always(nodestate.Status, *entry) bool { return true }

// afterChange also repeats a lookup in flight, which may have been answered before the change.
func afterChange(_ nodestate.Status, e *entry) bool {
	e.repeat = e.inFlight
	return true
}

func onlyIfOutdated(nodestate.Status, *entry) bool { return false }

// review starts or stops tracking a Node. It queues a lookup if due says so, or
// if the observation is outdated. It reports whether the Node is or was tracked.
func (o *Observer) review(name string, due dueFunc) bool {
	view := o.View()
	o.mu.Lock()
	defer o.mu.Unlock()
	status := o.statusLocked(view, name)
	e := o.entries[name]
	if status.Relation == sharding.Foreign {
		delete(o.entries, name)
		delete(o.pending, name)
		return e != nil
	}
	if e == nil {
		e = &entry{}
		o.entries[name] = e
	}
	e.reviewInterval = reviewInterval(status)
	if e.reviewInterval != everyTick && !view.Type.Static {
		// A cloud's labels are needed only to initialise a Node, and are most of an entry's size.
		e.observation.Machine.Labels = nil
	}
	if (due(status, e) || outdated(status)) && !e.inFlight {
		o.pending[name] = e
		o.queued.Send()
	}
	return true
}

func (o *Observer) reviewEach(all []*v1.Node, due dueFunc) {
	for _, node := range all {
		o.review(node.Name, due)
	}
}

func (o *Observer) publish(name string) {
	for _, changed := range o.subscribers {
		changed(name)
	}
}

// Run observes until ctx ends, and returns once every lookup has.
func (o *Observer) Run(ctx context.Context) error {
	// Reviewing before anything starts puts the whole cluster into the first batch.
	o.reviewEach(o.config.Nodes.List(), func(status nodestate.Status, e *entry) bool {
		e.uid = status.Node.UID
		e.inherited = status.Relation == sharding.Owned
		return false
	})

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { o.dispatch(ctx, &running) })
	running.Go(func() { o.poll(ctx) })
	if feed, ok := o.config.Backend.(providers.ChangeFeed); ok {
		running.Go(func() { o.followChanges(ctx, feed) })
	}

	logger := klog.FromContext(ctx)
	return o.config.Nodes.Watch(ctx, func(old, current *v1.Node) { o.nodeChanged(logger, old, current) })
}

func (o *Observer) nodeChanged(logger klog.Logger, old, current *v1.Node) {
	name := cmp.Or(current, old).Name
	differs := nodeinfo.Differs(old, current)
	if differs || !slices.Equal(old.Status.Addresses, current.Status.Addresses) {
		o.updateDerived(name)
	}
	if !differs {
		return
	}
	view := o.View()
	due := onlyIfOutdated
	if view.Type.Static && old != nil && current != nil && listsDifferently(old, current) {
		due = afterChange
	}
	if o.review(name, due) {
		o.publish(name)
		return
	}
	reason := view.Ownership(cmp.Or(current, old)).Reason
	logger.V(4).Info("Leaving a foreign Node alone", "node", name, "reason", reason)
	if reason == sharding.MalformedID || reason == sharding.OptedOut || view.Type.Static && sharding.OwnerOf(cmp.Or(current, old)).Shard == view.Name {
		o.publish(name) // Its user may have to be told about a mistake.
	}
}

// listsDifferently reports whether a change may alter what a Static backend answers,
// which depends on the Node's labels and on its kubelet's --node-ip.
func listsDifferently(old, current *v1.Node) bool {
	const nodeIP = cloudapi.AnnotationAlphaProvidedIPAddr
	return old.Annotations[nodeIP] != current.Annotations[nodeIP] || !maps.Equal(old.Labels, current.Labels)
}
