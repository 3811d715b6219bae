package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// Reasons of the controller's Events. Those of the first group are the stock controller's.
const (
	reasonEnsuring     = "EnsuringLoadBalancer"
	reasonEnsured      = "EnsuredLoadBalancer"
	reasonUpdated      = "UpdatedLoadBalancer"
	reasonDeleting     = "DeletingLoadBalancer"
	reasonDeleted      = "DeletedLoadBalancer"
	reasonSyncFailed   = "SyncLoadBalancerFailed"
	reasonUpdateFailed = "UpdateLoadBalancerFailed"
	reasonDeleteFailed = "DeleteLoadBalancerFailed"
	reasonNoNodes      = "UnAvailableLoadBalancer"

	reasonUndone    = "ChangeUndone"
	reasonUnserved  = "ServiceUnserved"
	reasonOwnerKept = "OwnerUnchanged"
)

const (
	// reportAfter is how long a Service may wait for another shard before its user is
	// told. It outlasts a change of leader.
	reportAfter = 20 * time.Second

	// reportEvery keeps that Warning from expiring.
	reportEvery = 10 * time.Minute
)

// task is one sync of one Service.
type task struct {
	*Controller
	*memory
	key string

	// service is the newest known version, or nil if there is none.
	service *v1.Service
	round   int64

	// changes counts the changes that the backend has attempted, and failedChanges those that failed.
	changes, failedChanges atomic.Int32

	// standing holds the problems that this sync has met.
	standing []*problem
}

func (c *Controller) sync(ctx context.Context, key string) error {
	m, done := c.recall(key)
	defer done()
	t := &task{Controller: c, memory: m, key: key, service: c.Services.get(key), round: c.round.Load()}
	err := t.run(ctx)
	if t.failedChanges.Load() > 0 && t.owned != nil {
		t.writeFailed = true
	}
	if errors.Is(err, errOutdated) || ctx.Err() != nil {
		return err
	}
	t.publishProblem()
	c.sweeper.sweep(ctx, t)
	return nil // Each step has scheduled its own retry.
}

// apply returns the providers.Apply for the Service.
func (t *task) apply(ctx context.Context) func(string, func() error) error {
	apply := t.Applier.For(ctx, "service/"+t.key)
	return func(description string, change func() error) error {
		t.changes.Add(1)
		err := apply(description, change)
		if err != nil {
			t.failedChanges.Add(1)
		}
		return err
	}
}

func (t *task) run(ctx context.Context) error {
	if old := t.owned; old != nil && (t.service == nil || t.service.UID != old.UID) {
		// Somebody removed the finalizer. Only this memory may still find the load balancer.
		if t.deleted != versionOf(old) {
			if err := t.deleteLoadBalancer(ctx, old); err != nil {
				return err
			}
		}
		*t.memory = memory{}
	}
	view := t.View()
	if t.service == nil {
		t.withdraw(view)
		*t.memory = memory{}
		return nil
	}
	if written := cmp.Or(t.owned, t.released); written != nil && notify.Newer(written.ResourceVersion, t.service.ResourceVersion) {
		t.service = written // The cache has yet to see our own write.
	}

	decision, err := t.decide(ctx, view)
	if decision.Action != serviceowner.Serve && decision.Action != serviceowner.CleanUp {
		t.withdraw(view)
	}
	if err != nil {
		return err
	}
	switch decision.Action {
	case serviceowner.Serve:
		if t.delegate != nil {
			return t.serveByDelegate(ctx)
		}
		return t.serve(ctx)
	case serviceowner.CleanUp:
		return t.cleanUp(ctx)
	case serviceowner.RecordNotFound:
		t.forgetAllButSearch()
		return t.try(ctx, &t.record, reasonSyncFailed, func() error {
			return t.write(ctx, "record that the shard has no load balancer", func(s *v1.Service) { serviceowner.AddNotFound(s, t.shard.Name) })
		})
	case serviceowner.Report:
		t.forgetAllButSearch()
		t.reportStuck(view, decision)
	default:
		*t.memory = memory{searched: t.searched, existence: t.existence}
	}
	return nil
}

func (t *task) forgetAllButSearch() {
	*t.memory = memory{searched: t.searched, existence: t.existence, record: t.record, report: t.report}
}

// decide returns any Decision but Search.
func (t *task) decide(ctx context.Context, view serviceowner.View) (serviceowner.Decision, error) {
	service := t.service
	if t.owned != nil && !serviceowner.HasRecord(service) {
		// Somebody has erased the owner record, which does not make the load balancer go away.
		service = service.DeepCopy()
		serviceowner.SetOwner(service, t.shard.Name)
	}
	accepted := serviceowner.Accepts(t.shard.Type, service)
	decision := view.Decide(service, accepted, serviceowner.NotSearched)
	if decision.Action != serviceowner.Search {
		return decision, nil
	}
	if t.exists {
		return view.Decide(service, accepted, serviceowner.Present), nil
	}
	if t.delegate != nil {
		existence, err := view.Presume(service)
		if err != nil {
			return serviceowner.Decision{}, t.try(ctx, &t.search, reasonUnserved, func() error { return err })
		}
		return view.Decide(service, accepted, existence), nil
	}
	if t.searched != t.checkpoint() {
		if err := t.try(ctx, &t.search, reasonSyncFailed, func() error { return t.searchCloud(ctx) }); err != nil {
			return serviceowner.Decision{}, err
		}
	}
	return view.Decide(service, accepted, t.existence), nil
}

func (t *task) searchCloud(ctx context.Context) error {
	exists, err := t.LoadBalancers.Exists(ctx, t.service.DeepCopy())
	if err != nil {
		return fmt.Errorf("looking for an existing load balancer: %w", err)
	}
	t.searched = t.checkpoint()
	t.existence = serviceowner.Absent
	if exists {
		t.existence = serviceowner.Present
	}
	return nil
}

func (t *task) checkpoint() checkpoint {
	return checkpoint{version: versionOf(t.service), round: t.round}
}

// reportStuck tells the user why nobody goes on with the Service. An annotation
// that names no shard is reported at once, and a wait for another shard only if it lasts.
func (t *task) reportStuck(view serviceowner.View, decision serviceowner.Decision) {
	now := t.Clock.Now()
	r := &t.report
	if current := versionOf(t.service); r.version != current {
		*r = retry{version: current, waitingSince: now, due: now.Add(reportAfter)}
		if decision.Reason == sharding.OtherShard && serviceowner.Of(t.service) == "" {
			r.due = now
		}
	}
	cause := errors.New(view.Explain(t.service, decision))
	if !now.Before(r.due) {
		r.failures++
		r.due = now.Add(reportEvery)
		t.warn(reasonUnserved, cause.Error())
	}
	reason := shardstatus.ReasonWaiting
	if r.failures > 0 {
		reason = reasonUnserved
	}
	t.standing = append(t.standing, &problem{reason: reason, err: cause})
	t.queue.AddAfter(t.key, r.due.Sub(now))
}

// write sends the result of edit, unless it changes nothing.
func (t *task) write(ctx context.Context, description string, edit func(*v1.Service)) error {
	desired := t.service.DeepCopy()
	edit(desired)
	if !differs(t.service, desired) {
		return nil
	}
	written, err := t.Writer.Update(ctx, t.service, desired, description)
	if err != nil {
		return fmt.Errorf("could not %s: %w", description, err)
	}
	t.service = written
	if t.owned != nil {
		t.owned = written
	}
	return nil
}

// recordOwner must precede every change of the cloud. If the write fails, the
// task may go on only with a Service that names the shard as its owner already.
func (t *task) recordOwner(ctx context.Context) error {
	err := t.try(ctx, &t.record, reasonSyncFailed, func() error {
		return t.write(ctx, "record the owner", func(s *v1.Service) { serviceowner.SetOwner(s, t.shard.Name) })
	})
	recorded := t.owned != nil || serviceowner.Of(t.service) == t.shard.Name
	if err != nil && (!recorded || !errors.As(err, new(*problem))) {
		return err
	}
	t.owned = t.service
	return nil
}
