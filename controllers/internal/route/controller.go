// Package route gives the shard's Nodes routes to their pods.
//
// It sees the Nodes of every provider, because a route that looks stale among
// the shard's own may be carrying another's traffic.
//
// It works in three stages, each with a queue of its own. A pass lists the routes
// and plans. Workers make the changes, each route by itself. Other workers set each
// Node's NetworkUnavailable condition as soon as its own routes are known.
package route

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// allRoutes is the only key of the queue of passes, and the name of a problem with all of them.
	allRoutes = "routes"

	conditionWorkers = 8

	// firstResync is when the routes are listed again, after a term has begun or a change has failed.
	firstResync = 5 * time.Second

	// pendingDelay is when they are listed again while one is not yet in effect.
	pendingDelay = 3 * time.Second

	// catchUpTimeout bounds the wait for the Node cache before a deletion.
	catchUpTimeout = 5 * time.Second

	reasonListFailed = "FailedToListRoutes"
)

// Config is what a Controller needs.
type Config struct {
	Routes   providers.Routes
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Applier  dryrun.Applier
	Metrics  *metrics.Controllers
	Problems *shardstatus.Problems
	Clock    clock.Clock

	// Warn records a Warning about the shard as a whole.
	Warn func(reason, message string)

	// ClusterCIDRs bound the routes that may be deleted.
	ClusterCIDRs []netip.Prefix
	ResyncPeriod time.Duration
}

// Controller serves one shard for one term.
type Controller struct {
	Config
	shard        sharding.Shard
	nodesChanged notify.Trigger
	resyncSoon   notify.Trigger
	byNodeChange atomic.Bool

	passes     *queue.Queue[string]
	changes    *queue.Queue[slot]
	conditions *queue.Queue[string]

	// Only the pass uses these three.
	history history
	// blackholeSince holds, by Node, since when a blackhole has led to a machine that was running.
	blackholeSince map[string]time.Time
	// unproven has the names of the problems that the last pass has set for such routes.
	unproven map[string]bool

	mu sync.Mutex
	// needs and contests are those of the last plan, by the name of their Node.
	needs    map[string][]need
	contests map[string]string
	// nodeNames are those of the shard's Nodes at the last pass.
	nodeNames []string
	// listFailure is set while the routes cannot be listed.
	listFailure error
	jobs        map[slot]*job
	// full has the error of each table that has had no room since the last pass.
	full         map[string]error
	waitingSince map[string]time.Time
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Shard
	return &Controller{
		Config:       config,
		shard:        shard,
		nodesChanged: config.Observer.WatchDerived(routingFields),
		resyncSoon:   notify.NewTrigger(),
		passes:       queue.New[string]("route_"+string(shard.Name), "routes", queue.Backoff{First: time.Second, Longest: 2 * time.Minute}),
		changes:      queue.New[slot]("route_change_"+string(shard.Name), "route", queue.DefaultBackoff()),
		conditions:   queue.New[string]("route_condition_"+string(shard.Name), "node", queue.DefaultBackoff()),
		jobs:         map[slot]*job{},
		full:         map[string]error{},
		waitingSince: map[string]time.Time{},
	}
}

// routingFields is all that a pass reads of a Node.
func routingFields(s nodestate.Status) string {
	if s.Relation != sharding.Owned {
		return strings.Join(s.Node.Spec.PodCIDRs, ",")
	}
	if len(s.Node.Spec.PodCIDRs) == 0 {
		return string(s.Node.UID)
	}
	return fmt.Sprint(s.Node.UID, s.Node.Spec.PodCIDRs, s.Node.Status.Addresses, down(s), s.Proven())
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() {
		queue.Debounce{Quiet: 100 * time.Millisecond, Longest: 2 * time.Second}.Run(ctx, c.Clock, c.nodesChanged, func() {
			c.byNodeChange.Store(true)
			c.passes.Add(allRoutes)
		})
	})
	running.Go(func() {
		queue.Resync{First: firstResync, Period: c.ResyncPeriod}.Run(ctx, c.Clock, c.resyncSoon, func() { c.passes.Add(allRoutes) })
	})
	running.Go(func() { c.changes.Run(ctx, changeWorkers, c.syncSlot) })
	running.Go(func() { c.conditions.Run(ctx, conditionWorkers, c.syncCondition) })
	c.nodesChanged.Send()
	c.passes.Run(ctx, 1, c.sync)
	running.Wait()
}

func (c *Controller) sync(ctx context.Context, _ string) error {
	trigger := "periodic"
	if c.byNodeChange.Swap(false) {
		trigger = "node_change"
	}
	outcome, err := c.pass(ctx)
	c.Metrics.RouteSyncs.WithLabelValues(trigger, outcome).Inc()
	return err
}

// pass lists the routes and plans. Its outcome is a value of a metric's label.
func (c *Controller) pass(ctx context.Context) (outcome string, err error) {
	listed := c.Clock.Now()
	tables, err := c.Routes.Tables(ctx)
	if err != nil {
		err = fmt.Errorf("listing routes: %w", err)
		if ctx.Err() == nil {
			c.reportListFailure(err)
		}
		return "error", err
	}
	c.Problems.Clear(shardstatus.RouteController, allRoutes)

	c.markBlackholes(ctx, tables)
	p, statuses := c.planOnFreshNodes(ctx, tables)
	c.history.remember(p, tables)
	c.suspendUnconfirmedBlackholes(p.needs, listed)
	c.reportUnproven(p.unproven)
	if slices.ContainsFunc(p.needs, func(n need) bool { return n.state == pending }) {
		c.passes.AddAfter(allRoutes, pendingDelay)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueueConditionsLocked(statuses)
	c.listFailure = nil
	c.contests = p.contests
	c.needs = map[string][]need{}
	for _, n := range p.needs {
		c.needs[n.target.Node.Name] = append(c.needs[n.target.Node.Name], n)
	}
	_, canUpdate := c.Routes.(providers.RouteUpdater)
	outcome = "noop"
	if c.dispatchLocked(changesOf(p, canUpdate), listed) {
		outcome = "changed"
	}
	for _, j := range c.jobs {
		if j.failure != nil {
			outcome = "error"
		}
	}
	return outcome, nil
}

// planOnFreshNodes reads the Nodes after the routes, so that they are no older.
//
// The cache may still lag. A route to a Node that it does not show yet, made by
// another shard, would look stale. So a route that this term has not seen lead to
// one of the shard's Nodes is deleted only once the cache has caught up.
func (c *Controller) planOnFreshNodes(ctx context.Context, tables []providers.RouteTable) (plan, []nodestate.Status) {
	p, statuses := c.plan(tables)
	unfamiliar := func(r tableRoute) bool { return !c.history.has(r.route) }
	if !slices.ContainsFunc(p.removals, unfamiliar) {
		return p, statuses
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	err := c.Nodes.CatchUp(ctx)
	p, statuses = c.plan(tables)
	if err != nil {
		p.removals = slices.DeleteFunc(p.removals, unfamiliar)
		c.resyncSoon.Send()
	}
	return p, statuses
}

func (c *Controller) plan(tables []providers.RouteTable) (plan, []nodestate.Status) {
	statuses := c.Observer.Statuses()
	w := newWorld(c.shard.Type, c.ClusterCIDRs, statuses)
	w.former = c.history.has
	return w.plan(tables), statuses
}

// enqueueConditionsLocked queues the shard's Nodes, and those that it had at the last pass.
func (c *Controller) enqueueConditionsLocked(statuses []nodestate.Status) {
	for _, name := range c.nodeNames {
		c.conditions.Add(name)
	}
	c.nodeNames = nil
	for _, status := range statuses {
		if status.Relation == sharding.Owned {
			c.nodeNames = append(c.nodeNames, status.Node.Name)
			c.conditions.Add(status.Node.Name)
		}
	}
}

func (c *Controller) reportListFailure(err error) {
	c.report(allRoutes, reasonListFailed, err.Error())
	statuses := c.Observer.Statuses()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listFailure = err
	c.enqueueConditionsLocked(statuses)
}

func (c *Controller) reportUnproven(routes []tableRoute) {
	found := map[string]bool{}
	for _, r := range routes {
		name := "orphan-" + slot{r.table, r.route.Destination}.problemName()
		found[name] = true
		c.report(name, shardstatus.ReasonUnprovenOrphan, fmt.Sprintf("No Node needs the route to %s in %s. "+
			"It is kept, because it may be somebody else's. If it is not, delete it by hand", r.route.Destination, r.table))
	}
	for name := range c.unproven {
		if !found[name] {
			c.Problems.Clear(shardstatus.RouteController, name)
		}
	}
	c.unproven = found
}

// report records a problem that concerns no Node.
func (c *Controller) report(object, reason, message string) {
	if c.Problems.Set(shardstatus.RouteController, object, reason, message) {
		c.Warn(reason, message)
	}
}
