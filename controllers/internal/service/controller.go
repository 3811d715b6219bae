// Package service gives the shard's Services load balancers, whose targets are
// the shard's own Nodes.
package service

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Config is what a Controller needs.
type Config struct {
	LoadBalancers providers.LoadBalancers
	Observer      *observer.Observer
	Services      *Cache
	Writer        Writer
	Recorder      record.EventRecorder
	Applier       dryrun.Applier
	Metrics       *metrics.Controllers
	Clock         clock.Clock

	// IsDefault reports whether the shard serves new Services that have no class.
	IsDefault      func() bool
	DefaultChanged <-chan struct{}

	Workers      int
	ResyncPeriod time.Duration
}

// Controller serves one shard for one term. Changes of a Service and of the
// Nodes share one queue, so two calls for one load balancer never overlap.
type Controller struct {
	Config
	shard        sharding.Name
	queue        *queue.Queue[string]
	nodesChanged notify.Trigger

	// round counts resyncs. What was learned in an earlier round is checked again.
	round atomic.Int64

	// suspects holds the keys of Services that may have left objects behind.
	suspects sync.Map

	// mu guards the map. The queue gives each memory to one worker at a time.
	mu       sync.Mutex
	memories map[string]*memory
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Name
	return &Controller{
		Config:       config,
		shard:        shard,
		queue:        queue.New[string]("service_"+string(shard), "service", queue.Backoff{First: 5 * time.Second, Longest: 5 * time.Minute}),
		nodesChanged: config.Observer.WatchDerived(targetHash),
		memories:     map[string]*memory{},
	}
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	running.Go(func() { c.queue.Run(ctx, c.Workers, c.sync) })
	running.Go(func() {
		queue.Debounce{Quiet: time.Second, Longest: 10 * time.Second}.Run(ctx, c.Clock, c.nodesChanged, c.enqueueKnown)
	})
	running.Go(func() { queue.Every(ctx, c.Clock, c.ResyncPeriod, c.DefaultChanged, c.resync) })
	if inventory, ok := c.LoadBalancers.(providers.Inventory); ok {
		running.Go(func() { c.keepSweeping(ctx, inventory) })
	}
	return notify.Watch(ctx, c.Services.informer, func(old, current *v1.Service) {
		if concerns(old) || concerns(current) {
			c.queue.Add(cache.MetaObjectToName(cmp.Or(current, old)).String())
		}
	})
}

// concerns rules out the many Services that have nothing to do with a load balancer.
func concerns(service *v1.Service) bool {
	return service != nil && (service.Spec.Type == v1.ServiceTypeLoadBalancer || len(service.Finalizers) > 0)
}

func (c *Controller) enqueueKnown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.memories {
		c.queue.Add(key)
	}
}

func (c *Controller) resync() {
	c.round.Add(1)
	keys := c.Services.informer.GetStore().ListKeys()
	for _, key := range slices.DeleteFunc(keys, func(key string) bool { return !concerns(c.Services.get(key)) }) {
		c.queue.Add(key)
	}
}

// recall returns what is known about a Service, and a function to call when done with it.
func (c *Controller) recall(key string) (m *memory, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m = c.memories[key]
	if m == nil {
		m = &memory{}
		c.memories[key] = m
	}
	return m, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if *m == (memory{}) {
			delete(c.memories, key)
		}
	}
}
