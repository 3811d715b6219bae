// Package service gives the shard's Services load balancers, whose targets are
// the shard's own Nodes. Package serviceowner decides which Services those are.
package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// firstResync is when the load balancers are checked again for the late writes of an earlier term.
	firstResync = time.Minute

	// viewPeriod is how often the controller looks for a change among the other shards.
	viewPeriod = 500 * time.Millisecond
)

// nodeChanges batches the changes of Nodes.
var nodeChanges = queue.Debounce{Quiet: time.Second, Longest: 10 * time.Second}

// Config is what a Controller needs.
type Config struct {
	// One of these two is set.
	LoadBalancers providers.LoadBalancers
	NewDelegate   providers.NewDelegate

	Observer *observer.Observer
	Services *Cache
	Writer   Writer
	Recorder record.EventRecorder
	Applier  dryrun.Applier
	Metrics  *metrics.Controllers
	Problems *shardstatus.Problems
	Clock    clock.Clock

	// View returns what the shard knows about the other shards at this moment.
	View func() serviceowner.View

	// Warn records a Warning about the shard as a whole.
	Warn func(reason, message string)

	Workers      int
	ResyncPeriod time.Duration
}

// Controller serves one shard for one term. Changes of a Service and of the
// Nodes share one queue, so two calls for one load balancer never overlap.
type Controller struct {
	Config
	shard        sharding.Shard
	queue        *queue.Queue[string]
	repeats      queue.Repeats
	nodesChanged notify.Trigger
	sweeper      *sweeper

	// delegate is nil if LoadBalancers serves the Services.
	delegate providers.Delegate

	// round counts resyncs. What was learned in an earlier round is checked again.
	round atomic.Int64

	// mu guards the map. The queue gives each memory to one worker at a time.
	mu       sync.Mutex
	memories map[string]*memory
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Shard
	c := &Controller{
		Config:   config,
		shard:    shard,
		queue:    queue.New[string]("service_"+string(shard.Name), "service", queue.Backoff{First: 100 * time.Millisecond, Longest: time.Minute}),
		memories: map[string]*memory{},
	}
	fields := targetFields
	if config.NewDelegate != nil {
		c.delegate = c.newDelegate()
		fields = delegatedFields
	}
	c.nodesChanged = config.Observer.WatchDerived(fields)
	c.sweeper = newSweeper(c)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if c.delegate != nil && ctx.Err() == nil {
		c.introduceServices()
		running.Go(func() { c.runDelegate(ctx) })
	} else {
		running.Go(func() { nodeChanges.Run(ctx, c.Clock, c.nodesChanged, c.followNodes) })
	}
	running.Go(func() { c.queue.Run(ctx, c.Workers, c.sync) })
	running.Go(func() {
		queue.Resync{First: firstResync, Period: c.ResyncPeriod}.Run(ctx, c.Clock, nil, func() {
			c.round.Add(1)
			c.enqueueAll()
		})
	})
	shards := describeShards(c.View())
	running.Go(func() { c.followShards(ctx, shards) })
	running.Go(func() { c.sweeper.run(ctx) })
	return notify.Watch(ctx, c.Services.informer, func(old, current *v1.Service) {
		if serviceowner.Concerns(old) || serviceowner.Concerns(current) {
			c.queue.Add(keyOf(cmp.Or(current, old)))
		}
	})
}

// followNodes queues every known Service. That costs no cloud call for one whose targets stay the same.
func (c *Controller) followNodes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.memories {
		c.queue.Add(key)
	}
}

// followShards queues every Service when a change among the shards may give some a new owner.
func (c *Controller) followShards(ctx context.Context, last string) {
	for notify.Sleep(ctx, c.Clock, viewPeriod, nil) {
		if current := describeShards(c.View()); current != last {
			last = current
			c.enqueueAll()
		}
	}
}

func describeShards(v serviceowner.View) string {
	held := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Peers)), func(name sharding.Name) bool { return !v.Peers[name].Held(v.Now) })
	return fmt.Sprint(v.Default, v.Others, v.StockCCM, slices.Sorted(maps.Keys(v.Peers)), held)
}

func (c *Controller) enqueueAll() {
	for _, service := range c.Services.List() {
		if serviceowner.Concerns(service) {
			c.queue.Add(keyOf(service))
		}
	}
}
