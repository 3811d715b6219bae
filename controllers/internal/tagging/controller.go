// Package tagging is the tagging controller. It tags the machines of a shard's
// Nodes, and removes the tags when a Node is deleted. A label on the Node, the
// receipt, records that its machine has been tagged.
package tagging

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const labelWorkers = 8

// Config is what a Controller needs.
type Config struct {
	Tagger   providers.Tagger
	Observer *observer.Observer
	Nodes    *nodestore.Store
	Reporter *nodestore.Reporter
	Applier  dryrun.Applier
	Clock    clock.Clock
}

// Controller serves one shard for one leadership term.
type Controller struct {
	Config
	receiptKey, receiptValue string

	// names queues the Nodes to check and label. jobs queues the cloud calls.
	names *queue.Queue[string]
	jobs  *queue.Queue[job]

	// unlabelled holds the Nodes that are tagged and still lack their receipt, so
	// that a write which conflicts costs no second cloud call.
	mu         sync.Mutex
	unlabelled map[string]types.UID
}

// New returns a Controller that is subscribed to the Observer and must be run.
func New(config Config) *Controller {
	shard := string(config.Observer.View().Name)
	c := &Controller{
		Config:     config,
		names:      queue.New[string]("tagging_"+shard, "node", queue.DefaultBackoff()),
		jobs:       queue.New[job]("tagging_calls_"+shard, "job", queue.Backoff{First: 500 * time.Millisecond, Longest: 5 * time.Minute}),
		unlabelled: map[string]types.UID{},
	}
	c.receiptKey, c.receiptValue = config.Tagger.Receipt()
	config.Observer.Subscribe(c.names.Add)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { c.names.Run(ctx, labelWorkers, c.sync) })
	running.Go(func() { c.runBatches(ctx) })
	return c.Nodes.Cache.Watch(ctx, c.noticeDeletion)
}

// noticeDeletion queues the untagging of a deleted Node's machine. If the Node
// was no longer the shard's, the tags are left for its new owner.
func (c *Controller) noticeDeletion(old, current *v1.Node) {
	if old == nil || current != nil && current.UID == old.UID {
		return
	}
	if was := c.Observer.View().Ownership(old); was.Relation == sharding.Owned && c.Tagger.Taggable(was.ID) {
		c.jobs.Add(job{machine: was.ID})
	}
}

// lacksReceipt reports whether the controller has anything to do for a Node. It
// waits for the machine to be found, as an owner record alone is no proof that it exists.
func (c *Controller) lacksReceipt(s nodestate.Status) bool {
	return s.Relation == sharding.Owned && s.Observation.Found() &&
		s.Node.Labels[c.receiptKey] != c.receiptValue && c.Tagger.Taggable(s.ID)
}

func (c *Controller) sync(ctx context.Context, name string) error {
	status := c.Observer.Status(name)
	switch {
	case !c.lacksReceipt(status):
	case !c.isTagged(status.Node):
		// A job that has failed comes back by itself, after its delay.
		if j := (job{node: name, machine: status.ID}); c.jobs.NumRequeues(j) == 0 {
			c.jobs.Add(j)
		}
		return nil
	default:
		desired := status.Node.DeepCopy()
		metav1.SetMetaDataLabel(&desired.ObjectMeta, c.receiptKey, c.receiptValue)
		if _, err := c.Nodes.Update(ctx, status.Node, desired); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	c.Reporter.Clear(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unlabelled, name)
	return nil
}

func (c *Controller) isTagged(node *v1.Node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unlabelled[node.Name] == node.UID
}

func (c *Controller) markTagged(node *v1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlabelled[node.Name] = node.UID
	c.names.Add(node.Name)
}
