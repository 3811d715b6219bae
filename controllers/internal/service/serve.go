package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/serviceowner"
)

// recheckAfter is when a load balancer is ensured once more after a change of it
// has failed. The request may still be on its way, and undo a later one.
const recheckAfter = 30 * time.Second

var errDeclined = errors.New("it now asks for another controller, but still has this shard's load balancer, of which only the targets " +
	"are kept current. To replace that load balancer, create the Service again")

// serve keeps the targets following the Nodes even while the rest cannot be done.
func (t *task) serve(ctx context.Context) error {
	invalid := t.validate()
	untouched := serviceowner.Of(t.service) == "" && len(t.service.Finalizers) == 0 && !serviceowner.HasAddress(t.service)
	if invalid != nil && untouched && t.owned == nil {
		t.refuse(ctx, invalid)
		return nil
	}
	if err := t.recordOwner(ctx); err != nil {
		return err
	}

	t.deleted = version{}
	targets := newTargetSet(t.Observer.Statuses(), t.nodeLabels())
	if t.lackedNodes && len(targets.Owned) > 0 {
		t.lackedNodes = false
		t.ensure.due = time.Time{} // If it has failed, that may have been the cause.
	}
	var err error
	switch {
	case invalid != nil:
		t.refuse(ctx, invalid)
	case t.needsEnsuring():
		err = t.try(ctx, &t.ensure, reasonSyncFailed, func() error { return t.ensureLoadBalancer(ctx, targets) })
	}
	if errors.Is(err, errOutdated) || err != nil && !serviceowner.HasAddress(t.service) {
		return err
	}
	if targets.differsFrom(t.targets) {
		return t.try(ctx, &t.update, reasonUpdateFailed, func() error { return t.updateTargets(ctx, targets) })
	}
	return err
}

func (t *task) validate() error {
	if !serviceowner.Accepts(t.shard.Type, t.service) {
		return errDeclined
	}
	return t.LoadBalancers.Validate(t.service.DeepCopy())
}

// refuse reports an invalid Service, once for each version and resync.
func (t *task) refuse(ctx context.Context, invalid error) {
	err := fmt.Errorf("the Service cannot be served as it is written: %w", invalid)
	t.standing = append(t.standing, &problem{reason: reasonSyncFailed, err: err})
	if t.ensured == t.checkpoint() {
		return
	}
	if t.ensured.round != t.round {
		t.targets = nil // A resync repairs their drift too.
	}
	t.ensured = t.checkpoint()
	klog.FromContext(ctx).Info("The Service cannot be served as it is written", "cause", invalid)
	t.warn(reasonSyncFailed, err.Error())
}

func (t *task) needsEnsuring() bool {
	if wait := t.recheck.Sub(t.Clock.Now()); wait > 0 {
		t.queue.AddAfter(t.key, wait)
	} else if !t.recheck.IsZero() {
		return true
	}
	return t.ensured != t.checkpoint() || t.ensure.problem != nil
}

func (t *task) ensureLoadBalancer(ctx context.Context, targets *targetSet) error {
	// A resync that finds nothing amiss is silent, and its period is limit enough.
	isNew := t.ensured.version != versionOf(t.service)
	request := fmt.Sprint(versionOf(t.service), targets.version)
	if isNew {
		if err := t.repeats.Check(t.Clock.Now(), t.key, request); err != nil {
			return fmt.Errorf("waiting to ensure the load balancer: %w", err)
		}
	}
	// Only so many Events of one object are recorded, so a retry must leave room for its Warning.
	if isNew && !t.ensure.repeats(t.service) {
		t.note(t.service, reasonEnsuring, "is ensuring the load balancer")
		t.warnIfEmpty(targets)
	}
	if serviceowner.RequestsOther(t.service, t.shard.Name) && !t.ensure.repeats(t.service) {
		t.warn(reasonOwnerKept, serviceowner.ExplainEdit(t.service, t.shard.Name))
	}

	t.ensured = checkpoint{}
	t.recheck = time.Time{}
	t.lackedNodes = len(targets.Owned) == 0
	t.Metrics.LoadBalancerSyncs.Inc()
	status, err := t.LoadBalancers.Ensure(ctx, t.service.DeepCopy(), targets.Targets, t.apply(ctx))
	if err == nil && status == nil {
		err = errors.New("the backend gave no status")
	}
	if status != nil { // A load balancer that is up gets its address, even if a part of it failed.
		t.exists = true
		if err := t.write(ctx, writeAddress, func(s *v1.Service) { s.Status.LoadBalancer = *status }); err != nil {
			return err
		}
	}
	if err != nil {
		t.targets = nil
		return fmt.Errorf("ensuring the load balancer: %w", err)
	}

	t.ensured = t.checkpoint()
	t.targets = targets.summary()
	t.update = retry{}
	t.scheduleRecheck()
	if isNew && t.changes.Load() > 0 {
		t.repeats.Record(t.Clock.Now(), t.key, request)
	}
	if isNew || t.changes.Load() > 0 {
		klog.FromContext(ctx).Info("Ensured the load balancer")
		t.note(t.service, reasonEnsured, "has ensured the load balancer")
	}
	return nil
}

func (t *task) scheduleRecheck() {
	if t.writeFailed {
		t.writeFailed = false
		t.recheck = t.Clock.Now().Add(recheckAfter)
		t.queue.AddAfter(t.key, recheckAfter)
	}
}

func (t *task) updateTargets(ctx context.Context, targets *targetSet) error {
	if t.targets != nil && !t.update.repeats(t.service) {
		t.warnIfEmpty(targets)
	}
	t.Metrics.LoadBalancerSyncs.Inc()
	start := t.Clock.Now()
	changes := t.changes.Load()
	err := t.LoadBalancers.UpdateTargets(ctx, t.service.DeepCopy(), targets.Targets, t.apply(ctx))
	t.Metrics.TargetUpdateLatency.Observe(t.Clock.Since(start).Seconds())
	if err != nil {
		// A part of the change may have been made. The retry is a full one, as in the stock controller.
		t.targets = nil
		t.recheck = t.Clock.Now().Add(firstRetry)
		t.Metrics.TargetUpdateErrors.Inc()
		return fmt.Errorf("updating the load balancer's targets: %w", err)
	}
	t.targets = targets.summary()
	t.scheduleRecheck()
	if t.changes.Load() > changes {
		t.note(t.service, reasonUpdated, "has updated the load balancer's targets")
	}
	return nil
}

func (t *task) warnIfEmpty(targets *targetSet) {
	if len(targets.Owned) == 0 {
		t.Recorder.Eventf(t.service, v1.EventTypeWarning, reasonNoNodes, "Shard %s has no Node for the load balancer to send to", t.shard.Name)
	}
}
