package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

const (
	// changeWorkers stays below what clouds allow in a burst.
	changeWorkers = 8

	reasonChangeFailed = "FailedToChangeRoute"
)

// change is all that must be done in one slot.
type change struct {
	removals []providers.Route

	// need is nil if there is nothing to create. If it is met, its route only gets the cluster's ID.
	need *need
}

// job is the state of the work on one slot. It exists until a listing shows that
// there is nothing left to do.
type job struct {
	// next waits for a worker.
	next    *change
	running bool

	// outdated is true if the slot has since been asked for something else than its last change.
	outdated bool

	// ended is when the last change ended. An older listing says nothing about the slot.
	ended time.Time

	// done is true if the last change has succeeded, and no listing has called for another.
	done bool

	// failure is that of the last change, which is not repeated before retryAt.
	failure  error
	failures int
	retryAt  time.Time

	// subject tells whether a new plan asks for the same as the change that failed.
	subject string
}

func changesOf(p plan, canUpdate bool) map[slot]*change {
	changes := map[slot]*change{}
	at := func(s slot) *change {
		if changes[s] == nil {
			changes[s] = &change{}
		}
		return changes[s]
	}
	for _, r := range p.removals {
		c := at(slot{r.table, r.route.Destination})
		c.removals = append(c.removals, r.route)
	}
	for i, n := range p.needs {
		if n.state == toCreate || n.state == met && n.existing.NameOnly && canUpdate {
			at(n.slot).need = &p.needs[i]
		}
	}
	return changes
}

func (c *change) subject() string {
	if c.need == nil {
		return ""
	}
	return fmt.Sprint(c.need.target.Node.UID, c.need.target.Node.Status.Addresses)
}

// dispatchLocked hands the changes to the workers, and withdraws those that are no
// longer called for. listed is when the listing began. It reports whether it has
// handed over any.
func (c *Controller) dispatchLocked(changes map[slot]*change, listed time.Time) (dispatched bool) {
	now := c.Clock.Now()
	clear(c.full)
	for s, j := range c.jobs {
		j.next = nil
		switch {
		case changes[s] != nil:
		case j.running:
			j.outdated = true
		case !j.ended.Before(listed):
			j.outdated = true
			c.passes.Add(allRoutes)
		default:
			delete(c.jobs, s)
			c.Problems.Clear(shardstatus.RouteController, s.problemName())
		}
	}
	var creations []slot
	for s, wanted := range changes {
		j := c.jobs[s]
		if j == nil {
			j = &job{}
			c.jobs[s] = j
		}
		if j.subject != wanted.subject() {
			*j = job{running: j.running, ended: j.ended, subject: wanted.subject(), outdated: true}
		}
		switch {
		case j.running:
			continue // Its end starts another pass, if it is outdated.
		case !j.ended.Before(listed):
			if j.outdated {
				c.passes.Add(allRoutes)
			}
			continue
		case now.Before(j.retryAt):
			c.passes.AddAfter(allRoutes, j.retryAt.Sub(now))
			continue
		}
		j.next = wanted
		j.done = false
		j.outdated = false
		dispatched = true
		if wanted.need == nil {
			c.changes.Add(s) // Deletions go first, which makes room in a table that is full.
		} else {
			creations = append(creations, s)
		}
	}
	for _, s := range creations {
		c.changes.Add(s)
	}
	return dispatched
}

func (s slot) problemName() string { return "route/" + s.String() }

// syncSlot makes one change. Each has a worker of its own, so one that hangs holds up no other.
func (c *Controller) syncSlot(ctx context.Context, s slot) error {
	c.mu.Lock()
	j := c.jobs[s]
	if j == nil || j.next == nil {
		c.mu.Unlock()
		return nil
	}
	wanted := j.next
	j.next = nil
	j.running = true
	full := c.full[s.table]
	c.mu.Unlock()

	err := c.remove(ctx, s, wanted.removals)
	if err == nil && wanted.need != nil {
		err = c.create(ctx, *wanted.need, full)
	}
	if ctx.Err() == nil {
		c.finish(ctx, s, wanted, err)
	}
	return nil
}

func (c *Controller) finish(ctx context.Context, s slot, made *change, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	j := c.jobs[s]
	j.running = false
	j.ended = c.Clock.Now()
	if made.need != nil {
		c.conditions.Add(made.need.target.Node.Name)
	}
	if j.outdated {
		c.passes.Add(allRoutes)
		return
	}
	if err == nil {
		*j = job{ended: j.ended, subject: j.subject, done: true}
		c.Problems.Clear(shardstatus.RouteController, s.problemName())
		if made.need == nil {
			c.retryFullLocked(s.table)
		}
		return
	}

	j.failure = err
	j.failures++
	delay := queue.Backoff{First: time.Second, Longest: 2 * time.Minute}.After(j.failures)
	var wait *cloudapi.RetryError
	switch {
	case errors.As(err, &wait):
		delay = wait.RetryAfter()
	case errors.Is(err, providers.ErrTableFull):
		c.full[s.table] = errors.Unwrap(err)
	case j.failures == 1:
		c.resyncSoon.Send() // The request may still be on its way.
	}
	j.retryAt = j.ended.Add(delay)
	c.passes.AddAfter(allRoutes, delay)
	klog.FromContext(ctx).Error(err, "Could not change a route, will retry", "delay", delay)
	if made.need == nil || made.need.state == met {
		c.report(s.problemName(), reasonChangeFailed, err.Error())
	}
}

// retryFullLocked ends the back-off of the routes for which a table had no room.
func (c *Controller) retryFullLocked(table string) {
	delete(c.full, table)
	for s, j := range c.jobs {
		if s.table == table && errors.Is(j.failure, providers.ErrTableFull) {
			j.retryAt = time.Time{}
			c.passes.Add(allRoutes)
		}
	}
}

func (c *Controller) apply(ctx context.Context, s slot) providers.Apply {
	return c.Applier.For(ctx, "route/"+s.destination.String())
}

func (c *Controller) remove(ctx context.Context, s slot, routes []providers.Route) error {
	for _, route := range routes {
		if err := c.Routes.Delete(ctx, s.table, route, c.apply(ctx, s)); err != nil {
			return fmt.Errorf("deleting the route to %s: %w", s.destination, err)
		}
	}
	return nil
}

// create changes an existing route in place where the cloud can. full is the error
// of a route for which the table has just had no room, or nil.
func (c *Controller) create(ctx context.Context, n need, full error) error {
	updater, canUpdate := c.Routes.(providers.RouteUpdater)
	switch {
	case n.existing == nil && full != nil:
		return fmt.Errorf("creating the route to %s: %w", n.destination, full)
	case n.existing == nil:
	case canUpdate:
		if err := updater.Update(ctx, n.table, *n.existing, n.target, c.apply(ctx, n.slot)); err != nil {
			return fmt.Errorf("updating the route to %s: %w", n.destination, err)
		}
		return nil
	default:
		if err := c.remove(ctx, n.slot, []providers.Route{*n.existing}); err != nil {
			return err
		}
	}
	if err := c.Routes.Create(ctx, n.table, n.destination, n.target, c.apply(ctx, n.slot)); err != nil {
		return fmt.Errorf("creating the route to %s: %w", n.destination, err)
	}
	return nil
}
