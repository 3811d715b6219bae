package tagging

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

const (
	reasonFailed = "TaggingFailed"

	// gatherTime lets Nodes that come or go together share a call.
	gatherTime = 250 * time.Millisecond

	// untagRetries is finite because nothing else would ever end the job of a deleted Node.
	untagRetries = 9
)

var errNoOutcome = errors.New("the backend gave no outcome for the machine")

// job asks to tag the machine of a Node or, without a Node, to untag a machine.
type job struct{ node, machine string }

// runBatches is the only taker of jobs, so a machine's untagging cannot overtake
// its tagging for a new Node.
func (c *Controller) runBatches(ctx context.Context) {
	context.AfterFunc(ctx, c.jobs.ShutDown)
	for {
		first, shutDown := c.jobs.Get()
		if shutDown || !notify.Sleep(ctx, c.Clock, gatherTime, nil) {
			return
		}
		batch := []job{first}
		for range c.jobs.Len() {
			next, _ := c.jobs.Get() // It hands out what is queued even after a shutdown.
			batch = append(batch, next)
		}
		c.untag(ctx, batch)
		c.tag(ctx, batch)
		for _, j := range batch {
			c.jobs.Done(j)
		}
	}
}

func (c *Controller) tag(ctx context.Context, batch []job) {
	due, ids := map[job]*v1.Node{}, map[string]bool{}
	for _, j := range batch {
		if j.node == "" {
			continue
		}
		if s := c.Observer.Status(j.node); c.lacksReceipt(s) && s.ID == j.machine && !c.isTagged(s.Node) {
			due[j], ids[j.machine] = s.Node, true
		} else {
			c.jobs.Forget(j)
			c.names.Add(j.node) // It may have become due again while sync held back.
		}
	}
	faults := c.call(ctx, c.Tagger.Tag, ids)
	for j, node := range due {
		err := faults[j.machine]
		switch {
		case ctx.Err() != nil:
		case err != nil:
			c.Reporter.Fail(ctx, node, reasonFailed, fmt.Sprintf("Shard %s cannot tag the machine, and keeps trying: %v", c.Observer.View().Name, err))
			c.jobs.AddRateLimited(j)
		default:
			c.jobs.Forget(j)
			c.markTagged(node)
		}
	}
}

// untag spares a machine that has a Node again.
func (c *Controller) untag(ctx context.Context, batch []job) {
	cloud, ids := c.Observer.View().Type, map[string]bool{}
	for _, j := range batch {
		switch {
		case j.node != "":
		case len(c.Nodes.WithMachine(cloud, j.machine)) == 0:
			ids[j.machine] = true
		default:
			c.jobs.Forget(j)
		}
	}
	for id, err := range c.call(ctx, c.Tagger.Untag, ids) {
		j := job{machine: id}
		switch {
		case err == nil, ctx.Err() != nil:
			c.jobs.Forget(j)
		case c.jobs.NumRequeues(j) < untagRetries:
			klog.FromContext(ctx).Error(err, "Could not untag the machine of a deleted Node, will retry", "machine", id)
			c.jobs.AddRateLimited(j)
		default:
			klog.FromContext(ctx).Error(err, "Gave up untagging the machine of a deleted Node", "machine", id)
			c.jobs.Forget(j)
		}
	}
}

// call makes one call of Tag or Untag, and returns each machine's outcome.
func (c *Controller) call(ctx context.Context, change func(context.Context, []string, providers.Apply) []error, set map[string]bool) map[string]error {
	if len(set) == 0 {
		return nil
	}
	ids := slices.Sorted(maps.Keys(set))
	faults := change(ctx, ids, c.Applier.For(ctx, "tags"))
	outcomes := map[string]error{}
	for i, id := range ids {
		outcomes[id] = errNoOutcome
		if i < len(faults) {
			outcomes[id] = faults[i]
		}
	}
	return outcomes
}
