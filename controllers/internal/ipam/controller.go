// Package ipam gives a shard's Nodes their podCIDRs, from the shard's own pools.
//
// The Nodes are its only state. The API server does not check podCIDRs for overlap, and
// a write of an earlier leader can arrive at any later time. So a Node gets them in two
// writes: an annotation reserves them, and only then are they set. A late reservation is
// harmless, as it is checked again. A late second write follows a reservation that every
// later leader has seen and, unless it has moved that Node to other podCIDRs, respected.
package ipam

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// allNodes is the only key of the queue.
	allNodes = "nodes"

	// reasonNoPodCIDR is the reason that kube-controller-manager's allocator gives.
	reasonNoPodCIDR = "CIDRNotAvailable"

	// writeTimeout bounds how long the writes to one Node can hold up the next pass.
	writeTimeout = 10 * time.Second
)

var errNodesWait = errors.New("some Nodes have no podCIDRs")

// Config is what a Controller needs.
type Config struct {
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Metrics  *metrics.Controllers
	Clock    clock.Clock
	Workers  int

	// Pools has at most one of each IP family, in the order of a Node's podCIDRs.
	Pools []Pool

	// SizesFromCloud is true if a machine may ask for other sizes than the Pools have.
	SizesFromCloud bool

	// ServiceCIDRs are the ranges of the ClusterIPs, if they are known.
	ServiceCIDRs []netip.Prefix

	// Routes is nil if the shard makes none.
	Routes providers.Routes
}

// Controller serves one shard for one leadership term.
type Controller struct {
	Config
	nodesChanged notify.Trigger
	passes       *queue.Queue[string]

	// last is facts.last, and waiting has the Nodes of the last plan. Only the pass uses them.
	last    map[Pool]netip.Prefix
	waiting map[string]bool
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	name := "ipam_" + string(config.Observer.View().Name)
	return &Controller{
		Config:       config,
		nodesChanged: config.Observer.WatchDerived(allocationFields),
		passes:       queue.New[string](name, "pass", queue.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}),
	}
}

// allocationFields is all that a pass reads of a Node.
func allocationFields(s nodestate.Status) string {
	if needsPodCIDRs(s) {
		return fmt.Sprint(s.Node.UID, s.Observation.Found())
	}
	return nodeinfo.JoinCIDRs(heldBy(s.Node))
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	defer c.Metrics.FreePodCIDRs.Reset()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		queue.Debounce{Quiet: 50 * time.Millisecond, Longest: time.Second}.Run(ctx, c.Clock, c.nodesChanged, func() { c.passes.Add(allNodes) })
	})
	c.nodesChanged.Send()
	c.passes.Run(ctx, 1, c.pass)
}

// pass returns only when its writes have, so the next one plans on their results.
func (c *Controller) pass(ctx context.Context, _ string) error {
	p, routesErr := c.plan(ctx)
	if routesErr == nil {
		c.last = p.last
		for _, u := range p.usages {
			c.Metrics.FreePodCIDRs.WithLabelValues(u.Range.String()).Set(u.free())
		}
	}

	var writes errgroup.Group
	writes.SetLimit(c.Workers)
	waiting := map[string]bool{}
	for _, a := range p.allocations {
		waiting[a.node.Name] = true
		if routesErr != nil {
			a.obstacle = routesErr
		}
		writes.Go(func() error { return c.allocate(ctx, a) })
	}
	err := writes.Wait()
	for name := range c.waiting {
		if !waiting[name] {
			c.Reporter.Clear(name)
		}
	}
	c.waiting = waiting
	return err
}

// plan lists the routes only if a Node needs podCIDRs. If that fails, the plan is good
// only for telling which Nodes those are.
func (c *Controller) plan(ctx context.Context) (plan, error) {
	f := facts{pools: c.Pools, statuses: c.Observer.Statuses(), otherPools: otherPools(c.Observer.View()), last: c.last}
	f.sizesFromCloud = c.SizesFromCloud
	f.serviceCIDRs = c.ServiceCIDRs
	p := f.plan()
	if c.Routes == nil || len(p.allocations) == 0 {
		return p, nil
	}
	// The Nodes are not read again. One that goes meanwhile may leave a route that the list lacks.
	tables, err := c.Routes.Tables(ctx)
	if err != nil {
		return p, fmt.Errorf("the routes cannot be listed, and a podCIDR that still has one must not be given out: %w", err)
	}
	for _, table := range tables {
		for _, route := range table.Routes {
			f.routed = append(f.routed, route.Destination)
		}
	}
	return f.plan(), nil
}

// otherPools leaves out shards that have long had no holder. One that comes back
// sees this shard's pools before it gives out anything.
func otherPools(view sharding.View) map[sharding.Name][]netip.Prefix {
	pools := map[sharding.Name][]netip.Prefix{}
	for name, peer := range view.Peers {
		if name != view.Name && !peer.Abandoned(view.Now) {
			pools[name] = peer.PodCIDRs
		}
	}
	return pools
}

func (c *Controller) allocate(ctx context.Context, a allocation) error {
	if a.obstacle != nil {
		if ctx.Err() == nil {
			c.Reporter.Fail(ctx, a.node, reasonNoPodCIDR, fmt.Sprintf("Shard %s gives the Node no podCIDR, because %v", c.Reporter.Shard, a.obstacle))
		}
		return errNodesWait
	}
	return c.Reporter.WriteFailed(ctx, a.node, c.write(ctx, a.node, nodeinfo.JoinCIDRs(a.podCIDRs)))
}

// write reserves the podCIDRs unless they are reserved already, and then sets them.
func (c *Controller) write(ctx context.Context, node *v1.Node, podCIDRs string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	desired := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&desired.ObjectMeta, reservedAnnotation, podCIDRs)
	node, err := c.Nodes.Update(ctx, node, desired)
	if err != nil {
		return err
	}

	desired = node.DeepCopy()
	delete(desired.Annotations, reservedAnnotation)
	desired.Spec.PodCIDRs = strings.Split(podCIDRs, ",")
	desired.Spec.PodCIDR = desired.Spec.PodCIDRs[0]
	if _, err := c.Nodes.Update(ctx, node, desired); err != nil {
		return err
	}
	c.Reporter.Clear(node.Name)
	klog.FromContext(ctx).V(2).Info("Gave the Node its podCIDRs", "node", node.Name, "podCIDRs", podCIDRs)
	return nil
}
