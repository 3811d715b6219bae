// Package route gives the shard's Nodes routes to their pods.
//
// It sees the Nodes of every provider, because a route that looks stale among
// the shard's own may be carrying another's traffic.
package route

import (
	"context"
	"fmt"
	"net/netip"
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
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// allRoutes is the only key of the queue of passes.
	allRoutes = "all"

	conditionWorkers = 8
)

// Config is what a Controller needs.
type Config struct {
	Routes   providers.Routes
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Applier  dryrun.Applier
	Metrics  *metrics.Controllers
	Clock    clock.Clock

	// ClusterCIDRs bound the routes that may be deleted.
	ClusterCIDRs []netip.Prefix
	ResyncPeriod time.Duration
}

// Controller serves one shard for one term.
type Controller struct {
	Config
	shard        sharding.Shard
	nodesChanged notify.Trigger
	passes       *queue.Queue[string]
	conditions   *queue.Queue[string]

	byNodeChange atomic.Bool
	outcomes     atomic.Pointer[map[string]outcome]

	// blackholeSince holds, by Node, since when a blackhole has led to a machine that was running.
	blackholeSince map[string]time.Time
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Shard
	c := &Controller{
		Config:       config,
		shard:        shard,
		nodesChanged: config.Observer.WatchDerived(routingFields),
		passes:       queue.New[string]("route_"+string(shard.Name), "routes", queue.Backoff{First: time.Second, Longest: 2 * time.Minute}),
		conditions:   queue.New[string]("route_condition_"+string(shard.Name), "node", queue.DefaultBackoff()),
	}
	c.outcomes.Store(&map[string]outcome{})
	return c
}

// routingFields is all that a pass reads of a Node.
func routingFields(s nodestate.Status) string {
	if s.Relation != sharding.Owned {
		return strings.Join(s.Node.Spec.PodCIDRs, ",")
	}
	if len(s.Node.Spec.PodCIDRs) == 0 {
		return ""
	}
	return fmt.Sprint(s.Node.UID, s.Node.Spec.PodCIDRs, s.Node.Status.Addresses, down(s))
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
	running.Go(func() { queue.Every(ctx, c.Clock, c.ResyncPeriod, nil, func() { c.passes.Add(allRoutes) }) })
	running.Go(func() { c.conditions.Run(ctx, conditionWorkers, c.syncCondition) })
	c.nodesChanged.Send()
	c.passes.Run(ctx, 1, c.sync)
	running.Wait()
}

func (c *Controller) sync(ctx context.Context, _ string) error {
	trigger, result := "periodic", "noop"
	if c.byNodeChange.Swap(false) {
		trigger = "node_change"
	}
	p := newPass(c.Routes, c.Applier)
	err := c.reconcile(ctx, p)
	if err != nil {
		result = "error"
	} else if p.changed {
		result = "changed"
	}
	c.Metrics.RouteSyncs.WithLabelValues(trigger, result).Inc()
	return err
}

func (c *Controller) reconcile(ctx context.Context, p *pass) error {
	listed := c.Clock.Now()
	// The Nodes are read second, so that they are no older than the routes.
	tables, err := c.Routes.Tables(ctx)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	plan := newWorld(c.shard.Type, c.ClusterCIDRs, c.Observer.Statuses()).plan(tables)
	c.suspendUnconfirmedBlackholes(plan.needs, listed)
	err = p.run(ctx, plan)
	if ctx.Err() != nil {
		return err
	}

	outcomes := outcomesOf(plan.needs, p.unrouted)
	for name := range *c.outcomes.Swap(&outcomes) {
		if _, still := outcomes[name]; !still {
			c.Reporter.Clear(name)
		}
	}
	for name := range outcomes {
		c.conditions.Add(name)
	}
	return err
}
