package controllers

import (
	"context"
	"errors"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/service"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

// Caches holds the informers for Nodes and Services. All shards of a process
// share one, and it keeps running on a standby, so that a new leader does not
// have to list the cluster first.
type Caches struct {
	nodes          *nodestore.Cache
	services       *service.Cache
	servicesWanted notify.Trigger
}

// NewCaches returns Caches for shards of the given types. It does no I/O.
func NewCaches(kube *rest.Config, types []providers.Type) (*Caches, error) {
	nodes, err := nodestore.NewCache(kube, types)
	if err != nil {
		return nil, err
	}
	services, err := service.NewCache(kube)
	if err != nil {
		return nil, err
	}
	return &Caches{nodes: nodes, services: services, servicesWanted: notify.NewTrigger()}, nil
}

// Run watches until ctx ends. It watches Services only from the first call of
// [Caches.WatchServices], so a process without load balancers needs no right to them.
func (c *Caches) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.nodes.Run(ctx) })
	select {
	case <-c.servicesWanted:
		c.services.Run(ctx)
	case <-ctx.Done():
	}
}

// WatchServices starts the informer for Services. [Run] does that when it needs
// them; a standby can call it to have them ready.
func (c *Caches) WatchServices() { c.servicesWanted.Send() }

// HasSynced reports whether every Node has been seen once.
func (c *Caches) HasSynced() bool { return c.nodes.HasSynced() }

// Failure returns an error while Nodes or Services cannot be watched.
func (c *Caches) Failure() error { return errors.Join(c.nodes.Failure(), c.services.Failure()) }

// Node returns the named Node, or nil. It is shared and must not be changed.
func (c *Caches) Node(name string) *v1.Node { return c.nodes.Get(name) }

// Nodes returns all Nodes. They are shared and must not be changed.
func (c *Caches) Nodes() []*v1.Node { return c.nodes.List() }

// Services returns all Services, or none while they are not watched. They are
// shared and must not be changed.
func (c *Caches) Services() []*v1.Service { return c.services.List() }
