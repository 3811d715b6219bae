// Package lifecycle acts on Nodes whose machine is stopped, gone or missing.
// Deletion needs proof: that a machine cannot be seen does not mean that it is gone.
package lifecycle

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/controllers/nodes"
	"github.com/multiccm/multiccm/controllers/work"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/sharding"
)

// Reasons of the controller's Events, beside the causes of Spare.
const (
	reasonDeleting     = "DeletingNode"
	reasonDeleteFailed = "DeletingNodeFailed"
	reasonMissing      = "MachineMissing"
	reasonUnconfirmed  = "DeletionUnconfirmed"
)

// Config is what a Controller needs.
type Config struct {
	Observer *machines.Observer
	Reporter *nodes.Reporter
	Metrics  *metrics.Shard
	Workers  int
	Policy   Policy

	// LocalSibling is true if this process runs another shard of the same type.
	// Those of other processes are known from their Leases.
	LocalSibling bool
}

// Controller serves one shard for one term.
type Controller struct {
	Config
	queue    *work.Queue[string]
	surveyor *surveyor
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	name := "lifecycle_" + string(config.Observer.View().Name)
	c := &Controller{
		Config:   config,
		queue:    work.NewQueue[string](name, "node", work.Prompt()),
		surveyor: &surveyor{observer: config.Observer, policy: config.Policy},
	}
	config.Observer.Subscribe(c.queue.Add)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.queue.Run(ctx, c.Workers, c.sync) }

func (c *Controller) sync(ctx context.Context, name string) error {
	status, view := c.Observer.Status(name), c.Observer.View()
	if status.Relation == sharding.Foreign || status.Reading.Found() {
		c.Reporter.Clear(name)
	}
	verdict := c.Policy.Judge(Facts{
		Status:     status,
		Now:        view.Now,
		HasSibling: c.LocalSibling || view.Peers.HasSibling(view.Shard),
		Census:     func() Census { return c.surveyor.censusAfter(status.Reading.Answered) },
	})
	if err := c.execute(ctx, view, status.Node, verdict); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (c *Controller) execute(ctx context.Context, view sharding.View, node *v1.Node, verdict Verdict) error {
	switch verdict.Action {
	case Leave:
	case Taint:
		return c.edit(ctx, node, "Tainted the Node of a stopped machine", func(n *v1.Node) {
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: cloudapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule})
		})
	case Untaint:
		return c.edit(ctx, node, "Lifted the shutdown taint", func(n *v1.Node) { sharding.RemoveTaint(n, cloudapi.TaintNodeShutdown) })
	case MarkMissing:
		return c.edit(ctx, node, "Marked the Node's machine as missing", func(n *v1.Node) { sharding.MarkMissing(n, view.Now) })
	case Wait:
		c.Reporter.Warn(ctx, node, reasonMissing, fmt.Sprintf("Shard %s does not find the machine, and may delete the Node from %s on",
			view.Name, verdict.Time.UTC().Format(time.RFC3339)))
		c.queue.AddAfter(node.Name, verdict.Time.Sub(view.Now))
	case Reread:
		c.Observer.Reread(node.Name)
	case Survey:
		if c.surveyor.survey(verdict.Scope, verdict.Time) {
			c.queue.AddAfter(node.Name, 2*censusLife)
			break
		}
		c.Reporter.Warn(ctx, node, reasonUnconfirmed,
			fmt.Sprintf("Shard %s does not find the machine, and keeps the Node while too many other machines cannot be read", view.Name))
	case Spare:
		c.Reporter.Warn(ctx, node, string(verdict.Cause), verdict.Explain(view.Name))
	case Delete:
		return c.delete(ctx, view.Name, node, verdict)
	}
	return nil
}

func (c *Controller) edit(ctx context.Context, node *v1.Node, done string, change func(*v1.Node)) error {
	desired := node.DeepCopy()
	change(desired)
	if _, err := c.Observer.Nodes.Update(ctx, node, desired); err != nil {
		return err
	}
	klog.FromContext(ctx).Info(done)
	return nil
}

// delete speaks only afterwards, so that no Event announces a deletion that a
// conflict then prevents.
func (c *Controller) delete(ctx context.Context, shard sharding.Name, node *v1.Node, verdict Verdict) error {
	if err := c.Observer.Nodes.Delete(ctx, node); err != nil {
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			c.Reporter.Warn(ctx, node, reasonDeleteFailed, err.Error())
		}
		return err
	}
	klog.FromContext(ctx).Info("Deleted the Node", "providerID", node.Spec.ProviderID, "reason", verdict.Cause)
	c.Metrics.Deletions.WithLabelValues(string(verdict.Cause)).Inc()
	c.Reporter.Note(node, reasonDeleting, verdict.Explain(shard))
	return nil
}
