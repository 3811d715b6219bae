package service

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

const sweepRetry = time.Minute

// keepSweeping finds what was left behind for Services that no event will name
// again. The queue does the deleting, so that it cannot overlap with a namesake's creation.
func (c *Controller) keepSweeping(ctx context.Context, inventory providers.Inventory) {
	if !cache.WaitForCacheSync(ctx.Done(), c.Services.informer.HasSynced) {
		return
	}
	for wait := time.Duration(0); notify.Sleep(ctx, c.Clock, wait, nil); {
		wait = c.ResyncPeriod
		if err := c.findSuspects(ctx, inventory); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not look for orphaned load balancers")
			wait = min(wait, sweepRetry)
		}
	}
}

func (c *Controller) findSuspects(ctx context.Context, inventory providers.Inventory) error {
	listed, err := inventory.List(ctx)
	for _, loadBalancer := range listed {
		if key := loadBalancer.Service.String(); loadBalancer.Proven && !concerns(c.Services.get(key)) {
			c.suspects.Store(key, true)
			c.queue.Add(key)
		}
	}
	return err
}

// sweep asks the API server, because a deletion must not rest on a cache.
func (t *task) sweep(ctx context.Context, key string) error {
	if _, suspect := t.suspects.Load(key); !suspect {
		return nil
	}
	name, _ := cache.ParseObjectName(key) // A name that it refuses is empty, and no Service has that.
	live, err := t.Services.client.Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !concerns(live) {
		err = t.LoadBalancers.Delete(ctx, &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}, t.apply)
	}
	if err != nil {
		return fmt.Errorf("removing an orphaned load balancer: %w", err)
	}
	t.suspects.Delete(key)
	return nil
}
