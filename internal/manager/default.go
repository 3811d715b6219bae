package manager

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	defaultRetryPeriod = 5 * time.Second

	// otherControllerPeriod is how often a shard checks whether another controller still serves Services without a class.
	otherControllerPeriod = 10 * time.Minute
)

// awaitProposal returns the shard that this one proposes as the default for Services
// without a class. It returns "" if it proposes none, or if ctx ends.
//
// Without --default-load-balancer, a shard proposes itself only if it is the only
// shard or replaces a stock CCM, and only once no other controller serves such Services.
// It would give them a second load balancer, which may face the internet.
func (s *shard) awaitProposal(ctx context.Context, b *backend) sharding.Name {
	if s.manager.DefaultLoadBalancer != "" {
		return s.manager.DefaultLoadBalancer
	}
	if !b.servesServices() || len(s.manager.shards) > 1 && s.ReplacedLease == "" {
		return ""
	}
	for ctx.Err() == nil {
		example, err := s.servedByAnother(ctx, b.loadBalancers)
		switch {
		case err != nil:
			klog.FromContext(ctx).Error(err, "Could not tell whether another controller serves Services without a class")
			notify.Sleep(ctx, s.manager.Clock, defaultRetryPeriod, nil)
		case example == "":
			return s.Name
		default:
			s.warn(ctx, reasonNotDefault, fmt.Sprintf("The shard does not serve Services without a class, because another controller serves %s. "+
				"Decide with --default-load-balancer=%s or =%s", example, s.Name, serviceowner.NoShard))
			notify.Sleep(ctx, s.manager.Clock, otherControllerPeriod, nil)
		}
	}
	return ""
}

// servedByAnother returns the name of a Service without a class whose address is not from this cloud, or "".
// loadBalancers is nil for a shard that cannot look for any.
func (s *shard) servedByAnother(ctx context.Context, loadBalancers providers.LoadBalancers) (string, error) {
	services, err := s.manager.client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("listing Services: %w", err)
	}
	stockCCM := s.manager.stockCCMRuns()
	for i := range services.Items {
		service := &services.Items[i]
		if !serviceowner.MayBeAnotherControllers(s.Type, service, stockCCM) {
			continue
		}
		if loadBalancers == nil {
			return service.Namespace + "/" + service.Name, nil
		}
		if exists, err := loadBalancers.Exists(ctx, service); !exists {
			return service.Namespace + "/" + service.Name, err
		}
	}
	return "", nil
}

// recordedDefault returns the default shard that is recorded for the cluster, or "".
func (m *Manager) recordedDefault() sharding.Name {
	if m.elector == nil {
		return ""
	}
	return serviceowner.DefaultOf(m.elector.Informer.Get(serviceowner.DefaultLoadBalancerLease))
}

// effectiveDefault goes by the cluster's record, so that two installations cannot
// both serve new Services. A shard whose flag disagrees with the record serves none.
func (s *shard) effectiveDefault() sharding.Name {
	recorded := s.manager.recordedDefault()
	if flag := s.manager.DefaultLoadBalancer; recorded == s.Name && flag != "" && flag != s.Name {
		return ""
	}
	return recorded
}

// serviceShards describes the other shards to the service controller.
func (s *shard) serviceShards(defaultShard sharding.Name) controllers.ServiceShards {
	var others []sharding.Name
	for _, local := range s.manager.shards {
		b := local.currentBackend()
		if b == nil && local.Controllers.Service || b != nil && b.servesServices() {
			others = append(others, local.Name) // Without a valid configuration, it may yet have load balancers.
		}
	}
	for _, lease := range s.manager.leases() {
		name, isShard := sharding.ShardOfLease(lease.Name)
		if isShard && shardstatus.ReadHealth(lease.Annotations).ControllerConfig.Runs(shardstatus.ServiceController) {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(name sharding.Name) bool { return name == s.Name })
	return controllers.ServiceShards{Default: defaultShard, Others: others, StockCCM: s.manager.stockCCMRuns()}
}

// stockCCMRuns leaves out the Leases that this process replaces. A dry run does not hold them.
func (m *Manager) stockCCMRuns() bool {
	return slices.ContainsFunc(m.leases(), func(lease *coordinationv1.Lease) bool {
		replaced := slices.ContainsFunc(m.shards, func(s *shard) bool { return s.ReplacedLease == lease.Name })
		return !replaced && serviceowner.IsStockCCM(lease, m.peers(), m.Clock.Now())
	})
}

// keepDefaultRecorded records the shard's proposal whenever the cluster has no record.
//
// --default-load-balancer also replaces an existing record, but only once in a
// term, so that two installations with different flags do not fight.
func (s *shard) keepDefaultRecorded(ctx context.Context, b *backend) {
	logger := klog.FromContext(ctx)
	leases := s.manager.elector.Informer
	flag := s.manager.DefaultLoadBalancer
	mayReplace := flag != ""
	for ctx.Err() == nil {
		wake := leases.Changed()
		lease := leases.Get(serviceowner.DefaultLoadBalancerLease)
		recorded := serviceowner.DefaultOf(lease)
		mayReplace = mayReplace && recorded != flag
		if recorded == "" || mayReplace {
			proposal := s.awaitProposal(ctx, b)
			if proposal == "" {
				return
			}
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
