// Package node acts on Nodes whose machine has been found: it stamps them,
// initialises them and keeps their addresses current.
package node

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/controllers/nodes"
	"github.com/multiccm/multiccm/controllers/work"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Reasons of the controller's Events.
const (
	reasonSynced       = "Synced"
	reasonBlocked      = "InitializationBlocked"
	reasonAddresses    = "AddressesNotUpdated"
	reasonClaimRefused = "ClaimRefused"
	reasonLookupFailed = "MachineLookupFailed"
)

// Config is what a Controller needs.
type Config struct {
	Observer *machines.Observer
	Reporter *nodes.Reporter
	Metrics  *metrics.Shard
	Workers  int

	// StampOnly stands for a disabled node controller. The other controllers
	// still need to know which Nodes are the shard's.
	StampOnly bool
}

// Controller serves one shard for one term.
type Controller struct {
	Config
	shard  sharding.Shard
	queue  *work.Queue[string]
	claims *claims

	// syncedEvents keeps a burst of Nodes from costing a third write each.
	syncedEvents *rate.Limiter
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Shard
	c := &Controller{
		Config:       config,
		shard:        shard,
		queue:        work.NewQueue[string]("node_"+string(shard.Name), "node", work.Prompt()),
		claims:       newClaims(config.Observer.Nodes),
		syncedEvents: rate.NewLimiter(2, 25),
	}
	config.Observer.Subscribe(c.queue.Add)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.queue.Run(ctx, c.Workers, c.sync) }

func (c *Controller) sync(ctx context.Context, name string) error {
	c.claims.settle(name)
	status := c.Observer.Use(name)
	var err error
	switch {
	case status.Relation == sharding.Foreign, c.StampOnly && status.Relation == sharding.Claimable:
		c.Reporter.Clear(name)
	case status.Reading.Found():
		err = c.syncFound(ctx, status)
	default:
		err = c.syncUnfound(ctx, status)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// syncUnfound does what needs no machine, and says why a new Node is waiting.
func (c *Controller) syncUnfound(ctx context.Context, status machines.Status) error {
	node, err := status.Node, status.Reading.Err
	switch {
	case c.StampOnly:
	case !sharding.Uninitialized(node):
		if status.Relation == sharding.Owned {
			desired := node.DeepCopy()
			copyBetaLabels(desired)
			_, err := c.Observer.Nodes.Update(ctx, node, desired)
			return err
		}
	case errors.Is(err, providers.ErrAmbiguous):
		c.refuseClaim(ctx, node, err)
	case err != nil && status.Relation != sharding.Claimable && !errors.Is(err, providers.ErrForeignID):
		c.Reporter.Warn(ctx, node, reasonLookupFailed, fmt.Sprintf("Shard %s cannot read the machine: %v", c.shard.Name, err))
	}
	return nil
}

func (c *Controller) refuseClaim(ctx context.Context, node *v1.Node, cause error) {
	c.Reporter.Warn(ctx, node, reasonClaimRefused, fmt.Sprintf("Shard %s does not claim the Node: %v", c.shard.Name, cause))
}

func (c *Controller) syncFound(ctx context.Context, status machines.Status) error {
	node, machine := status.Node, status.Reading.Machine
	if status.Relation == sharding.Claimable {
		if err := c.claims.reserve(c.shard.Type, node, machine.ProviderID); err != nil {
			c.refuseClaim(ctx, node, err)
			return nil
		}
	}
	decide := planSync
	if c.StampOnly {
		decide = planStamp
	}
	p := decide(node, c.shard.Name, machine)
	if err := c.apply(ctx, node, p); err != nil {
		return err
	}

	if previous := sharding.StampOf(node).Shard; previous != "" && previous != c.shard.Name {
		klog.FromContext(ctx).Info("Took the Node over", "from", previous, "reason", status.Reason)
	}
	switch {
	case p.obstacle == nil:
		c.Reporter.Clear(node.Name)
	case sharding.Uninitialized(node):
		c.Reporter.Warn(ctx, node, reasonBlocked, fmt.Sprintf("Shard %s cannot initialise the Node yet: %v", c.shard.Name, p.obstacle))
	default:
		c.Reporter.Warn(ctx, node, reasonAddresses, fmt.Sprintf("Shard %s leaves the addresses as they are: %v", c.shard.Name, p.obstacle))
	}
	if p.initializes {
		c.announce(ctx, node)
	}
	return nil
}

// apply orders the two writes. A new Node gets its addresses before it can take
// pods; any other gets its stamp before anything else.
func (c *Controller) apply(ctx context.Context, node *v1.Node, p plan) error {
	update := func(judged *v1.Node) (*v1.Node, error) { return c.Observer.Nodes.Update(ctx, judged, p.desired) }
	setAddresses := func(judged *v1.Node) (*v1.Node, error) {
		if p.addresses == nil {
			return judged, nil
		}
		return c.Observer.Nodes.SetAddresses(ctx, judged, p.addresses)
	}
	first, second := update, setAddresses
	if p.initializes {
		first, second = setAddresses, update
	}
	node, err := first(node)
	if err == nil {
		_, err = second(node)
	}
	return err
}

func (c *Controller) announce(ctx context.Context, node *v1.Node) {
	klog.FromContext(ctx).V(2).Info("Initialised the Node")
	age := c.Observer.Clock.Since(node.CreationTimestamp.Time).Seconds()
	c.Metrics.TaintRemovalDelay.Observe(age)
	c.Metrics.InitialSyncDelay.Observe(age)
	if c.syncedEvents.Allow() {
		c.Reporter.Note(node, reasonSynced, fmt.Sprintf("Initialised by shard %s", c.shard.Name))
	}
}
