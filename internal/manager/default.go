package manager

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

const defaultRetryPeriod = 5 * time.Second

// proposedDefault returns the shard that this one proposes as the default for
// Services without a class, or "". Without --default-load-balancer, a shard
// proposes itself only if it is the only shard or replaces a stock CCM.
func (s *shard) proposedDefault(b *backend) sharding.Name {
	if s.manager.DefaultLoadBalancer != "" {
		return s.manager.DefaultLoadBalancer
	}
	if _, offered := s.Controllers.LoadBalancers(b.Backend); offered && (len(s.manager.shards) == 1 || s.ReplacedLease != "") {
		return s.Name
	}
	return ""
}

// recordedDefault returns the default shard that is recorded for the cluster, or "".
func (m *Manager) recordedDefault() sharding.Name {
	if m.elector == nil {
		return ""
	}
	return serviceowner.DefaultOf(m.elector.Informer.Get(serviceowner.DefaultLoadBalancerLease))
}

// isDefault reports whether the shard serves new Services without a class. It
// goes by the cluster's record, so that two installations cannot both do so.
func (s *shard) isDefault(b *backend) bool {
	if s.manager.elector == nil {
		return s.proposedDefault(b) == s.Name
	}
	flag := s.manager.DefaultLoadBalancer
	return s.manager.recordedDefault() == s.Name && (flag == "" || flag == s.Name)
}

// keepDefaultRecorded records the shard's proposal whenever the cluster has no
// record, and sends becameDefault when the shard becomes the default.
//
// --default-load-balancer also replaces an existing record, but only once in a
// term, so that two installations with different flags do not fight.
func (s *shard) keepDefaultRecorded(ctx context.Context, b *backend, becameDefault notify.Trigger) {
	logger := klog.FromContext(ctx)
	leases := s.manager.elector.Informer
	proposal := s.proposedDefault(b)
	mayReplace := s.manager.DefaultLoadBalancer != ""
	wasDefault := false
	for ctx.Err() == nil {
		wake := leases.Changed()
		isDefault := s.isDefault(b)
		if isDefault && !wasDefault {
			becameDefault.Send()
		}
		wasDefault = isDefault

		lease := leases.Get(serviceowner.DefaultLoadBalancerLease)
		recorded := serviceowner.DefaultOf(lease)
		mayReplace = mayReplace && recorded != proposal
		if proposal != "" && (recorded == "" || mayReplace) {
			err := s.recordDefault(ctx, lease, proposal)
			switch {
			case err == nil:
				mayReplace = false
				logger.Info("Recorded who serves new Services without a class", "default", proposal)
			case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil:
				logger.Error(err, "Could not record who serves new Services without a class")
				wake = nil // Wait for the whole retry period.
			}
		}
		notify.Sleep(ctx, s.manager.Clock, defaultRetryPeriod, wake)
	}
}

// recordDefault replaces current, which is nil if there is no Lease yet.
func (s *shard) recordDefault(ctx context.Context, current *coordinationv1.Lease, name sharding.Name) (err error) {
	leases := s.client.CoordinationV1().Leases(s.manager.Election.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: serviceowner.DefaultLoadBalancerLease}}
	if current != nil {
		lease = current.DeepCopy()
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, sharding.ShardKey, string(name))
	if current == nil {
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing Lease %s: %w", lease.Name, err)
	}
	return nil
}
