// Package lifecycle is the node lifecycle controller. It taints the Nodes of
// stopped machines, and deletes those of machines that are gone. The decisions
// are made by package deletion; this package carries them out.
package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
)

// Reasons of the controller's Events, beside the causes of Keep.
const (
	reasonDeleting     = "DeletingNode"
	reasonDeleteFailed = "DeletingNodeFailed"
	reasonMissing      = "MachineMissing"
	reasonUnconfirmed  = "DeletionUnconfirmed"
	reasonOutOfService = "OutOfService"
	reasonInService    = "BackInService"
)

// Config is what a Controller needs.
type Config struct {
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Metrics  *metrics.Controllers
	Clock    clock.Clock
	Workers  int
	Policy   deletion.Policy
	Evidence *Evidence

	// PollPeriod is the shortest time between two lookups of a machine that cannot be read.
	PollPeriod time.Duration

	// LocalSibling is true if this process runs another shard of the same type.
	// Those of other processes are known from their Leases.
	LocalSibling bool
}

// Controller serves one shard for one leadership term.
type Controller struct {
	Config
	queue   *queue.Queue[string]
	counter *scopeCounter
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	name := "lifecycle_" + string(config.Observer.View().Name)
	c := &Controller{
		Config:  config,
		queue:   queue.New[string](name, "node", queue.DefaultBackoff()),
		counter: &scopeCounter{observer: config.Observer, evidence: config.Evidence, clock: config.Clock, policy: config.Policy, pollPeriod: config.PollPeriod},
	}
	config.Observer.Subscribe(c.queue.Add)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { c.Evidence.run(ctx) })
	c.queue.Run(ctx, c.Workers, c.sync)
}

func (c *Controller) sync(ctx context.Context, name string) error {
	status := c.Observer.Status(name)
	view := c.Observer.View()
	answered := status.Observation.Answered
	decision := c.Policy.Decide(deletion.Facts{
		Status:      status,
		Now:         view.Now,
		HasSibling:  c.LocalSibling || view.Peers.HasSibling(view.Shard),
		ScopeCounts: func() deletion.ScopeCounts { return c.counter.countsAfter(answered) },
	})
	if decision.Action == deletion.Leave && (status.Relation == sharding.Foreign || status.Observation.Found()) {
		c.Reporter.Clear(name)
	}
	return c.execute(ctx, view, status.Node, decision)
}

func (c *Controller) execute(ctx context.Context, view sharding.View, node *v1.Node, decision deletion.Decision) error {
	switch decision.Action {
	case deletion.Leave:
	case deletion.Taint:
		return c.edit(ctx, node, "Tainted the Node of a stopped machine", func(n *v1.Node) {
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: cloudapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule})
		})
	case deletion.Untaint:
		return c.edit(ctx, node, "Lifted the shutdown taint", func(n *v1.Node) { nodeinfo.RemoveTaint(n, cloudapi.TaintNodeShutdown) })
	case deletion.TakeOutOfService, deletion.ReturnToService:
		return c.setOutOfService(ctx, view.Name, node, decision.Action == deletion.TakeOutOfService)
	case deletion.AdoptOutOfService:
		return c.edit(ctx, node, "Took over the stock CCM's out-of-service taint", func(n *v1.Node) {
			n.Spec.Taints = append(slices.DeleteFunc(n.Spec.Taints, nodeinfo.IsStockOutOfServiceTaint), nodeinfo.OutOfServiceTaint())
		})
	case deletion.MarkMissing:
		return c.edit(ctx, node, "Marked the Node's machine as missing", func(n *v1.Node) { deletion.SetMissingSince(n, view.Now) })
	case deletion.Wait:
		c.Reporter.Warn(ctx, node, reasonMissing, fmt.Sprintf("Shard %s does not find the machine, and may delete the Node from %s on",
			view.Name, decision.Time.UTC().Format(time.RFC3339)))
		c.queue.AddAfter(node.Name, decision.Time.Sub(view.Now))
	case deletion.Reread:
		c.Observer.Reread(node.Name)
	case deletion.RefreshScope:
		if c.counter.refresh(decision.Scope, decision.Time) {
			c.queue.AddAfter(node.Name, 2*countsTTL)
			break
		}
		c.Reporter.Warn(ctx, node, reasonUnconfirmed,
			fmt.Sprintf("Shard %s does not find the machine, and keeps the Node while too little else of the cloud can be read", view.Name))
	case deletion.Keep:
		c.Reporter.Warn(ctx, node, string(decision.Cause), decision.Explain(view.Name))
	case deletion.Delete:
		return c.delete(ctx, view.Name, node, decision)
	}
	return nil
}

// setOutOfService sets or lifts that taint. It records an Event, because the taint evicts pods.
func (c *Controller) setOutOfService(ctx context.Context, shard sharding.Name, node *v1.Node, out bool) error {
	desired := node.DeepCopy()
	nodeinfo.RemoveOwnOutOfServiceTaint(desired)
	reason := reasonInService
	message := fmt.Sprintf("Shard %s has lifted the out-of-service taint, because the machine is back", shard)
	if out {
		desired.Spec.Taints = append(desired.Spec.Taints, nodeinfo.OutOfServiceTaint())
		reason = reasonOutOfService
		message = fmt.Sprintf("Shard %s has set the out-of-service taint, because the machine is powered off", shard)
	}
	if _, err := c.Nodes.Update(ctx, node, desired); err != nil {
		return c.Reporter.WriteFailed(ctx, node, err)
	}
	c.Reporter.Clear(node.Name)
	klog.FromContext(ctx).Info(message)
	c.Reporter.Note(node, reason, message)
	return nil
}

func (c *Controller) edit(ctx context.Context, node *v1.Node, done string, change func(*v1.Node)) error {
	desired := node.DeepCopy()
	change(desired)
	if _, err := c.Nodes.Update(ctx, node, desired); err != nil {
		return c.Reporter.WriteFailed(ctx, node, err)
	}
	c.Reporter.Clear(node.Name)
	klog.FromContext(ctx).Info(done)
	return nil
}

// delete records its Event only after the Node is gone, so that no Event
// announces a deletion that a conflict then prevents.
func (c *Controller) delete(ctx context.Context, shard sharding.Name, node *v1.Node, decision deletion.Decision) error {
	err := c.Nodes.Delete(ctx, node)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err), ctx.Err() != nil:
		return err
	case err != nil:
		c.Reporter.Fail(ctx, node, reasonDeleteFailed, err.Error())
		return err
	}
	klog.FromContext(ctx).Info("Deleted the Node", "providerID", node.Spec.ProviderID, "reason", decision.Cause)
	c.Metrics.Deletions.WithLabelValues(string(decision.Cause)).Inc()
	c.Reporter.Note(node, reasonDeleting, decision.Explain(shard))
	return nil
}
