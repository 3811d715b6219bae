package manager

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

const defaultRetryPeriod = 5 * time.Second

// proposedDefault returns who this shard would have serve new Services without a
// class, or "". Unasked, it stands only where a stock CCM would serve them too.
func (s *shard) proposedDefault(b *backend) sharding.Name {
	if s.manager.DefaultLoadBalancer != "" {
		return s.manager.DefaultLoadBalancer
	}
	if _, offered := s.Controllers.LoadBalancers(b.Backend); offered && (len(s.manager.shards) == 1 || s.ReplacedLease != "") {
		return s.Name
	}
	return ""
}

// isDefault goes by the cluster's record, so that two installations cannot both be.
func (s *shard) isDefault(b *backend) bool {
	if s.manager.campaign == nil {
		return s.proposedDefault(b) == s.Name
	}
	flag, recorded := s.manager.DefaultLoadBalancer, sharding.DefaultOf(s.manager.campaign.Directory.Get(sharding.DefaultLoadBalancerLease))
	if s.applier.DryRun() {
		recorded = cmp.Or(flag, recorded, s.proposedDefault(b)) // What a real run would record.
	}
	return recorded == s.Name && (flag == "" || flag == s.Name)
}

// keepDefault records the shard's proposal where there is no record, and sends
// changed when the shard becomes the default. The flag replaces a record, but
// only once a term, so that installations that disagree do not fight.
func (s *shard) keepDefault(ctx context.Context, b *backend, changed notify.Nudge) {
	directory, proposal := s.manager.campaign.Directory, s.proposedDefault(b)
	insist, wasDefault := s.manager.DefaultLoadBalancer != "", false
	for ctx.Err() == nil {
		wake := directory.Changed()
		is := s.isDefault(b)
		if is && !wasDefault {
			changed.Send()
		}
		wasDefault = is

		lease := directory.Get(sharding.DefaultLoadBalancerLease)
		recorded := sharding.DefaultOf(lease)
		insist = insist && recorded != proposal
		if proposal != "" && (recorded == "" || insist) {
			switch err := s.recordDefault(ctx, lease, proposal); {
			case err == nil:
				insist = false
				klog.FromContext(ctx).Info("Recorded who serves new Services without a class", "default", proposal)
			case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil:
				klog.FromContext(ctx).Error(err, "Could not record who serves new Services without a class")
				wake = nil
			}
		}
		notify.Sleep(ctx, s.manager.Clock, defaultRetryPeriod, wake)
	}
}

// recordDefault replaces current, which is nil if there is no Lease yet.
func (s *shard) recordDefault(ctx context.Context, current *coordinationv1.Lease, name sharding.Name) (err error) {
	leases := s.client.CoordinationV1().Leases(s.manager.Election.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: sharding.DefaultLoadBalancerLease}}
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
