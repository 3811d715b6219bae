package service

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/serviceowner"
)

// Reasons of the controller's Events. They are the stock controller's.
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
)

// serve keeps the targets following the Nodes even while the rest cannot be done.
func (t *task) serve(ctx context.Context) error {
	invalid := t.LoadBalancers.Validate(t.service.DeepCopy())
	if invalid != nil && !t.current() {
		klog.FromContext(ctx).Info("The Service cannot be served as it is written", "cause", invalid)
		_ = t.fail(ctx, t.service, reasonSyncFailed, fmt.Errorf("the Service cannot be served as it is written: %w", invalid))
	}
	if untouched := len(t.service.Finalizers) == 0 && len(t.service.Status.LoadBalancer.Ingress) == 0; invalid != nil && untouched {
		t.settle()
		return nil
	}

	desired := t.service.DeepCopy()
	serviceowner.AddFinalizer(desired, t.shard)
	owned, err := t.Writer.Update(ctx, t.service, desired, "add the finalizer")
	if err != nil {
		return err
	}
	t.service, t.owned = owned, owned

	r := targetSetOf(t.Observer.Statuses())
	switch {
	case invalid != nil:
		if t.memory.round != t.round {
			t.targets = targetSet{}.version // A resync repairs their drift too.
		}
		t.settle()
	case !t.current():
		err = t.ensure(ctx, r)
	}
	if t.targets != r.version && (err == nil || len(t.service.Status.LoadBalancer.Ingress) > 0) {
		err = errors.Join(err, t.updateTargets(ctx, r))
	}
	return err
}

func (t *task) ensure(ctx context.Context, r targetSet) error {
	announce := !t.unchanged(t.service) // A resync that finds nothing amiss is silent.
	t.settled = nil
	if announce {
		t.note(t.service, reasonEnsuring, "is ensuring the load balancer")
		t.warnIfEmpty(r)
	}
	t.Metrics.LoadBalancerSyncs.Inc()
	status, err := t.LoadBalancers.Ensure(ctx, t.service.DeepCopy(), r.Targets, t.apply)
	if err == nil && status == nil {
		err = errors.New("the backend gave no status")
	}
	if status != nil { // A load balancer that is up gets its address, even if a part of it failed.
		written, err := t.Writer.SetStatus(ctx, t.service, status)
		if err != nil {
			return err
		}
		t.service, t.owned = written, written
	}
	if err != nil {
		return t.fail(ctx, t.service, reasonSyncFailed, fmt.Errorf("ensuring the load balancer: %w", err))
	}
	t.targets = r.version
	t.settle()
	if announce || t.changes.Load() > 0 {
		klog.FromContext(ctx).Info("Ensured the load balancer")
		t.note(t.service, reasonEnsured, "has ensured the load balancer")
	}
	return nil
}

func (t *task) updateTargets(ctx context.Context, r targetSet) error {
	t.warnIfEmpty(r)
	t.Metrics.LoadBalancerSyncs.Inc()
	start, changes := t.Clock.Now(), t.changes.Load()
	err := t.LoadBalancers.UpdateTargets(ctx, t.service.DeepCopy(), r.Targets, t.apply)
	t.Metrics.TargetUpdateLatency.Observe(t.Clock.Since(start).Seconds())
	if err != nil {
		t.settled = nil // The retry is a full one.
		t.Metrics.TargetUpdateErrors.Inc()
		return t.fail(ctx, t.service, reasonUpdateFailed, fmt.Errorf("updating the load balancer's targets: %w", err))
	}
	t.targets = r.version
	if t.changes.Load() > changes {
		t.note(t.service, reasonUpdated, "has updated the load balancer's targets")
	}
	return nil
}

func (t *task) warnIfEmpty(r targetSet) {
	if len(r.Owned)+len(r.Undecided) == 0 {
		t.Recorder.Eventf(t.service, v1.EventTypeWarning, reasonNoNodes, "Shard %s has no Node for the load balancer to send to", t.shard)
	}
}

// cleanUp takes the finalizer off last, so that a failure at any step is retried.
func (t *task) cleanUp(ctx context.Context) error {
	t.owned = nil
	service, serves := t.service, serviceowner.Accepts(t.Observer.View().Type, t.service)
	// The finalizer proves that the shard served the Service before it asked for another controller.
	if owner, _ := serviceowner.Of(service); serves || owner == t.shard {
		if err := t.deleteLoadBalancer(ctx, service); err != nil {
			return err
		}
	}
	// The status may be another controller's, if that serves the Service now.
	if !serviceowner.WantsLoadBalancer(service) && serves {
		var err error
		if service, err = t.Writer.SetStatus(ctx, service, &v1.LoadBalancerStatus{}); err != nil {
			return err
		}
	}
	desired := service.DeepCopy()
	serviceowner.RemoveFinalizer(desired, t.shard)
	_, err := t.Writer.Update(ctx, service, desired, "remove the finalizer")
	return err
}

// deleteLoadBalancer does not ask first whether there is one: it may be half built.
func (t *task) deleteLoadBalancer(ctx context.Context, service *v1.Service) error {
	t.note(service, reasonDeleting, "is deleting the load balancer")
	if err := t.LoadBalancers.Delete(ctx, service.DeepCopy(), t.apply); err != nil {
		return t.fail(ctx, service, reasonDeleteFailed, fmt.Errorf("deleting the load balancer: %w", err))
	}
	t.note(service, reasonDeleted, "has deleted the load balancer")
	*t.memory = memory{}
	return nil
}
