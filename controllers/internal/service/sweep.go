package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

const (
	firstSweep = 15 * time.Second

	reasonSweepFailed = "OrphanCleanupFailed"
)

// sweeper finds load balancers that no Service needs, and that no event will name
// again. It leaves the deleting to the Service's own sync, so that it cannot overlap
// with the creation of a namesake.
type sweeper struct {
	*Controller
	restart notify.Trigger

	// reported has the names of the problems that the last listing has set.
	reported map[string]bool

	mu sync.Mutex
	// orphans holds those that are to be deleted, by the key of their Service.
	orphans map[string][]providers.LoadBalancer
}

func newSweeper(c *Controller) *sweeper {
	return &sweeper{Controller: c, restart: notify.NewTrigger(), orphans: map[string][]providers.LoadBalancer{}}
}

// lookSoon makes the next listings come early.
func (s *sweeper) lookSoon() { s.restart.Send() }

func (s *sweeper) run(ctx context.Context) {
	inventory, offered := s.LoadBalancers.(providers.Inventory)
	if !offered {
		return
	}
	s.list(ctx, inventory)
	queue.Resync{First: firstSweep, Period: s.ResyncPeriod}.Run(ctx, s.Clock, s.restart, func() { s.list(ctx, inventory) })
}

func (s *sweeper) list(ctx context.Context, inventory providers.Inventory) {
	listed, err := inventory.List(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil && s.ownsAService() {
		s.report("loadbalancers", reasonSweepFailed, fmt.Sprintf("Cannot look for orphaned load balancers: %v", err))
		return
	}
	s.Problems.Clear(shardstatus.ServiceController, "loadbalancers")
	if err != nil {
		// A shard that is meant only for Nodes has neither the rights nor the network route for this call.
		klog.FromContext(ctx).V(2).Info("Could not list load balancers, and the shard has no Service", "err", err)
		return
	}

	view := s.View()
	found := map[string]bool{}
	orphans := map[string][]providers.LoadBalancer{}
	for _, loadBalancer := range listed {
		key := loadBalancer.Service.String()
		if !orphaned(loadBalancer, s.Services.get(key), view) {
			continue
		}
		found[problemName(loadBalancer)] = true
		if loadBalancer.Proven {
			orphans[key] = append(orphans[key], loadBalancer)
			continue
		}
		s.report(problemName(loadBalancer), shardstatus.ReasonUnprovenOrphan, fmt.Sprintf("No Service needs the load balancer %s, which was made for %s. "+
			"It is kept, because it may be another cluster's. If it is not, delete it by hand", loadBalancer.Name, key))
	}
	for name := range s.reported {
		if !found[name] {
			s.Problems.Clear(shardstatus.ServiceController, name)
		}
	}
	s.reported = found

	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphans = orphans
	for key := range orphans {
		s.queue.Add(key)
	}
}

func (s *sweeper) ownsAService() bool {
	return slices.ContainsFunc(s.Services.List(), func(service *v1.Service) bool { return serviceowner.Of(service) == s.shard.Name })
}

func problemName(loadBalancer providers.LoadBalancer) string {
	return "loadbalancer/" + loadBalancer.Name
}

func (s *sweeper) report(object, reason, message string) {
	if s.Problems.Set(shardstatus.ServiceController, object, reason, message) {
		s.Warn(reason, message)
	}
}

// orphaned reports whether the load balancer is of no use to service, which is
// the one that has its Service's name, or nil.
func orphaned(loadBalancer providers.LoadBalancer, service *v1.Service, view serviceowner.View) bool {
	if service == nil {
		return true
	}
	inStatus := slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress v1.LoadBalancerIngress) bool {
		return slices.Contains(loadBalancer.Addresses, ingress.IP) || slices.Contains(loadBalancer.Addresses, ingress.Hostname)
	})
	switch {
	case inStatus:
		return false
	case !serviceowner.Concerns(service), loadBalancer.UID != "" && loadBalancer.UID != service.UID:
		return true
	}
	// Shards of different types can reach one cloud too, so the addresses must show
	// that the owner's load balancer is another one.
	owner := serviceowner.Of(service)
	sameCloud := owner == view.Shard || slices.Contains(view.Peers.Overlapping(view.Shard, view.Now), owner)
	return owner != "" && !sameCloud && serviceowner.HasAddress(service) && len(loadBalancer.Addresses) > 0
}

// sweep deletes the orphans that have the name of the task's Service.
func (s *sweeper) sweep(ctx context.Context, t *task) {
	s.mu.Lock()
	orphans := s.orphans[t.key]
	delete(s.orphans, t.key)
	s.mu.Unlock()

	for _, orphan := range orphans {
		err := s.delete(ctx, t, orphan)
		if err == nil || ctx.Err() != nil {
			s.Problems.Clear(shardstatus.ServiceController, problemName(orphan))
			continue
		}
		klog.FromContext(ctx).Error(err, "Could not delete an orphaned load balancer", "name", orphan.Name)
		if s.Problems.Has(shardstatus.ServiceController, problemName(orphan)) {
			s.report(problemName(orphan), reasonSweepFailed, fmt.Sprintf("Cannot delete the orphaned load balancer %s: %v", orphan.Name, err))
			continue
		}
		// The first attempt often only has to wait for the cloud.
		s.Problems.Set(shardstatus.ServiceController, problemName(orphan), shardstatus.ReasonWaiting, err.Error())
		s.lookSoon()
	}
}

// delete asks the API server first, because a deletion must not rest on a cache.
func (s *sweeper) delete(ctx context.Context, t *task, orphan providers.LoadBalancer) error {
	live, err := s.Services.read(ctx, cache.NamespacedNameAsObjectName(orphan.Service))
	if err != nil || !orphaned(orphan, live, s.View()) {
		return err
	}
	if t.owned != nil && (orphan.UID == "" || orphan.UID == t.owned.UID) {
		return errors.New("the cache has yet to show that its Service is gone")
	}
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: orphan.Service.Namespace, Name: orphan.Service.Name, UID: orphan.UID}}
	return s.LoadBalancers.Delete(ctx, service, t.apply(ctx))
}
