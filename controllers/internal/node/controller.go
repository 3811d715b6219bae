// Package node is the node controller. Once a Node's machine has been found, it
// writes the owner record, initialises the Node, and keeps its addresses current.
package node

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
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
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Metrics  *metrics.Controllers
	Clock    clock.Clock
	Workers  int

	// ShardLeases returns the Leases from which a Static shard learns what the clouds have found.
	ShardLeases func() []*coordinationv1.Lease

	// OwnerRecordOnly is set if --controllers disables the node controller. The
	// other controllers still need to know which Nodes are the shard's.
	OwnerRecordOnly bool
}

// Controller serves one shard for one leadership term.
type Controller struct {
	Config
	shard  sharding.Shard
	queue  *queue.Queue[string]
	claims *claims
	clouds *cloudCache

	// syncedEvents limits the Synced Events. In a burst, each would add a third
	// write to the two that a Node needs.
	syncedEvents *rate.Limiter
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := config.Observer.View().Shard
	c := &Controller{
		Config:       config,
		shard:        shard,
		queue:        queue.New[string]("node_"+string(shard.Name), "node", queue.DefaultBackoff()),
		claims:       newClaims(config.Nodes),
		clouds:       &cloudCache{leases: config.ShardLeases},
		syncedEvents: rate.NewLimiter(2, 25),
	}
	config.Observer.Subscribe(c.queue.Add)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.queue.Run(ctx, c.Workers, c.sync) }

func (c *Controller) sync(ctx context.Context, name string) error {
	c.claims.releaseIfCached(name)
	status := c.Observer.Consume(name)
	switch {
	case status.Relation == sharding.Foreign, c.OwnerRecordOnly && status.Relation == sharding.Claimable:
		c.reportMistake(ctx, name, status)
		return nil
	case status.Observation.Found():
		return c.Reporter.WriteFailed(ctx, status.Node, c.syncFound(ctx, status))
	}
	return c.Reporter.WriteFailed(ctx, status.Node, c.syncWithoutMachine(ctx, status))
}

// reportMistake warns about a providerID or a label that is probably a mistake.
// If there is none, it clears the Node's last Warning.
func (c *Controller) reportMistake(ctx context.Context, name string, status nodestate.Status) {
	if reason, message := mistakeOf(c.shard, status); reason != "" {
		c.Reporter.Warn(ctx, status.Node, reason, message)
		return
	}
	c.Reporter.Clear(name)
}

// syncWithoutMachine does what needs no machine, and says why a new Node is waiting.
func (c *Controller) syncWithoutMachine(ctx context.Context, status nodestate.Status) error {
	node := status.Node
	err := status.Observation.Err
	switch {
	case c.OwnerRecordOnly:
	case c.shard.Type.Static:
		c.reportUnread(ctx, status)
	case !nodeinfo.Uninitialized(node):
		if status.Relation == sharding.Owned {
			desired := node.DeepCopy()
			copyBetaLabels(desired)
			_, err := c.Nodes.Update(ctx, node, desired)
			return err
		}
	case errors.Is(err, providers.ErrPostponed):
		c.reportPostponed(node)
	case errors.Is(err, providers.ErrAmbiguous):
		c.refuseClaim(ctx, node, err)
	case err != nil && status.Relation != sharding.Claimable && !errors.Is(err, providers.ErrForeignID):
		c.Reporter.Warn(ctx, node, reasonLookupFailed, fmt.Sprintf("Shard %s cannot read the machine: %v", c.shard.Name, err))
	}
	return nil
}

// reportPostponed shows in the shard's status that a new Node waits for the shard's own rate limit.
func (c *Controller) reportPostponed(node *v1.Node) {
	if nodeinfo.Uninitialized(node) {
		c.Reporter.Wait(node, fmt.Sprintf("The Node is not initialised yet: %v", providers.ErrPostponed))
	}
}

func (c *Controller) refuseClaim(ctx context.Context, node *v1.Node, cause error) {
	c.Reporter.Warn(ctx, node, reasonClaimRefused, fmt.Sprintf("Shard %s does not claim the Node: %v", c.shard.Name, cause))
}

func (c *Controller) syncFound(ctx context.Context, status nodestate.Status) error {
	node := status.Node
	machine := status.Observation.Machine
	if status.Relation == sharding.Claimable {
		if c.shard.Type.Static && c.holdsBackClaim(ctx, status) {
			return nil
		}
		if err := c.claims.reserve(c.shard.Type, node, machine.ProviderID); err != nil {
			c.refuseClaim(ctx, node, err)
			return nil
		}
	}
	decide := planSync
	if c.OwnerRecordOnly {
		decide = planOwnerRecord
	}
	p := decide(node, c.shard, machine)
	if err := c.apply(ctx, node, p); err != nil {
		return err
	}

	if previous := sharding.OwnerOf(node).Shard; previous != "" && previous != c.shard.Name {
		klog.FromContext(ctx).Info("Took the Node over", "from", previous, "reason", status.Reason)
	}
	switch {
	case p.obstacle == nil:
		c.reportMistake(ctx, node.Name, status)
	case errors.Is(p.obstacle, providers.ErrPostponed):
		c.reportPostponed(node)
	case nodeinfo.Uninitialized(node):
		c.Reporter.Warn(ctx, node, reasonBlocked, fmt.Sprintf("Shard %s cannot initialise the Node yet: %v", c.shard.Name, p.obstacle))
	default:
		c.Reporter.Warn(ctx, node, reasonAddresses, fmt.Sprintf("Shard %s leaves the addresses as they are: %v", c.shard.Name, p.obstacle))
	}
	if p.initializes {
		c.announce(ctx, node)
	}
	return nil
}

// apply makes the two writes of a plan. A new Node gets its addresses first,
// because it can take pods as soon as its taint is lifted. Any other Node gets
// its owner record first, because a shard writes only to Nodes that it owns.
func (c *Controller) apply(ctx context.Context, node *v1.Node, p plan) error {
	update := func(current *v1.Node) (*v1.Node, error) { return c.Nodes.Update(ctx, current, p.desired) }
	setAddresses := func(current *v1.Node) (*v1.Node, error) {
		if p.addresses == nil {
			return current, nil
		}
		return c.Nodes.SetAddresses(ctx, current, p.addresses)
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
	age := c.Clock.Since(node.CreationTimestamp.Time).Seconds()
	c.Metrics.TaintRemovalDelay.Observe(age)
	c.Metrics.InitialSyncDelay.Observe(age)
	if c.syncedEvents.Allow() {
		c.Reporter.Note(node, reasonSynced, fmt.Sprintf("Initialised by shard %s", c.shard.Name))
	}
}
