package service

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/serviceowner"
)

// cleanUp takes the owner record and the finalizer off last, so that a failure at
// any step is retried, by this leader or the next.
func (t *task) cleanUp(ctx context.Context) error {
	if serviceowner.Of(t.service) != t.shard.Name && t.owned == nil {
		if err := t.recordOwner(ctx); err != nil {
			return err
		}
	}
	t.owned = t.service
	if t.deleted != versionOf(t.service) {
		if err := t.deleteLoadBalancer(ctx, t.service); err != nil {
			return err
		}
		*t.memory = memory{owned: t.owned, deleted: versionOf(t.service)}
	}

	// The address may be another controller's, if that serves the Service now.
	clearAddress := !serviceowner.WantsLoadBalancer(t.service) && serviceowner.Accepts(t.shard.Type, t.service)
	err := t.try(ctx, &t.record, reasonDeleteFailed, func() error {
		return t.write(ctx, "remove the owner record and the finalizer", func(s *v1.Service) {
			serviceowner.RemoveOwner(s, t.shard.Name)
			if clearAddress {
				s.Status.LoadBalancer = v1.LoadBalancerStatus{}
			}
		})
	})
	if err == nil {
		*t.memory = memory{released: t.service}
	}
	return err
}

// deleteLoadBalancer does not ask first whether there is one: it may be half built.
func (t *task) deleteLoadBalancer(ctx context.Context, service *v1.Service) error {
	if t.delegate != nil {
		return t.deleteByDelegate(ctx, service)
	}
	if t.writeFailed || !t.recheck.IsZero() {
		t.sweeper.lookSoon() // The change that failed may yet create something.
	}
	t.exists = false
	t.ensured = checkpoint{}
	return t.try(ctx, &t.remove, reasonDeleteFailed, func() error {
		if !t.remove.repeats(t.service) {
			t.note(service, reasonDeleting, "is deleting the load balancer")
		}
		if err := t.LoadBalancers.Delete(ctx, service.DeepCopy(), t.apply(ctx)); err != nil {
			return fmt.Errorf("deleting the load balancer: %w", err)
		}
		t.note(service, reasonDeleted, "has deleted the load balancer")
		return nil
	})
}
