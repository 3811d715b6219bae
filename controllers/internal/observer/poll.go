package observer

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Intervals between lookups. They are counted in ticks of the poll period, so
// that all Nodes that are due fall into the same batch.
const (
	everyTick   = 1
	afterErrors = 5
	backedOff   = 15

	// onRefresh means that the Node is not polled.
	onRefresh = 0
)

// backOffAfter is how long a machine stays stopped or missing before it is polled less often.
const backOffAfter = 10 * time.Minute

// pollInterval returns how often to look up a Node whose machine has been in the
// same state for the given time.
func pollInterval(s nodestate.Status, unchangedFor time.Duration) int {
	state := s.Observation.State
	// If a Ready Node's machine was seen stopped, it has probably started since.
	needsPolling := suspect(s) || nodeinfo.Uninitialized(s.Node) || state == providers.Stopped
	down := state != providers.Running && state != providers.Unknown
	switch {
	case needsPolling && down && unchangedFor > backOffAfter:
		return backedOff
	case needsPolling:
		return everyTick
	case nodeinfo.Starting(s.Node):
		return backedOff
	case state == providers.Unknown:
		return afterErrors
	}
	return onRefresh
}

// reviewInterval returns the shortest interval that pollInterval can come to while the
// Node and its observation stay as they are. A Node that is not owned may become so at any tick.
func reviewInterval(s nodestate.Status) int {
	if s.Relation != sharding.Owned {
		return everyTick
	}
	return pollInterval(s, 0)
}

// suspect reports whether the Node is marked missing, or is not Ready. A new Node on a running
// machine is not suspect: if its kubelet ends, it turns Unknown and is looked up at once.
func suspect(s nodestate.Status) bool {
	_, missing := sharding.MissingSince(s.Node)
	starting := nodeinfo.Starting(s.Node) && s.Observation.State == providers.Running
	return missing || !nodeinfo.ReadinessOf(s.Node).Ready && !starting
}

// outdated reports whether the Node needs a lookup at once: it has had none, or
// none since it stopped being Ready.
func outdated(s nodestate.Status) bool {
	return s.Observation.Started.IsZero() || !nodeinfo.ReadinessOf(s.Node).Ready && !s.ObservedSinceNotReady()
}

// poll queues the periodic lookups until ctx ends. It reviews Foreign Nodes
// too, since a change of another shard's Lease can make them candidates.
func (o *Observer) poll(ctx context.Context) {
	poll := o.config.Clock.NewTicker(o.config.PollPeriod)
	defer poll.Stop()
	refresh := o.config.Clock.NewTicker(o.config.RefreshPeriod)
	defer refresh.Stop()
	tick := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-refresh.C():
			o.reviewEach(o.config.Nodes.List(), always)
		case now := <-poll.C():
			tick++
			o.reviewEach(o.toReviewAt(tick), o.dueAt(tick, now))
		}
	}
}

func (o *Observer) dueAt(tick int, now time.Time) dueFunc {
	return func(s nodestate.Status, e *entry) bool {
		unchangedFor := now.Sub(e.stateSince)
		interval := pollInterval(s, unchangedFor)
		running := s.Observation.State == providers.Running
		// In a burst, many Nodes have just been looked up and only wait for their writes.
		justSeen := interval == everyTick && now.Sub(s.Observation.Started) < o.config.PollPeriod/4
		waitsForWorker := e.unconsumed && !suspect(s) && running
		// Most new Nodes are Ready within one interval, and then need no poll at all.
		mayYetStart := interval == backedOff && running && unchangedFor < backedOff*o.config.PollPeriod
		return fallsOn(tick, interval) && !justSeen && !waitsForWorker && !mayYetStart
	}
}

func fallsOn(tick, interval int) bool { return interval != onRefresh && tick%interval == 0 }

func (o *Observer) toReviewAt(tick int) []*v1.Node {
	all := o.config.Nodes.List()
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(all, func(node *v1.Node) bool {
		e := o.entries[node.Name]
		return e != nil && !fallsOn(tick, e.reviewInterval)
	})
}

// followChanges looks up each machine that the backend reports as changed. If
// the feed returns early, as it does after a panic, it is started again.
func (o *Observer) followChanges(ctx context.Context, feed providers.ChangeFeed) {
	for {
		feed.WatchMachines(ctx, o.machineChanged)
		if !notify.Sleep(ctx, o.config.Clock, o.config.PollPeriod, nil) {
			return
		}
	}
}

func (o *Observer) machineChanged(id string) {
	for _, node := range o.config.Nodes.WithMachine(o.View().Type, id) {
		o.review(node.Name, afterChange)
	}
}
