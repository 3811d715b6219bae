package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudapi "k8s.io/cloud-provider/api"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/providers"
)

// memory spares cloud calls and Events for a Service that has not changed.
// Losing it is harmless: each term starts without.
type memory struct {
	// owned is the last version known to be the shard's.
	owned *v1.Service

	// settled is the version that was last ensured, refused or searched for in vain.
	settled *v1.Service
	round   int64

	// targets is the version of the targetSet that the load balancer has.
	targets [sha256.Size]byte
}

// unchanged reports whether service asks for, and shows, the same as when it was settled.
func (m *memory) unchanged(service *v1.Service) bool {
	return m.settled != nil && m.settled.UID == service.UID &&
		maps.Equal(m.settled.Annotations, service.Annotations) &&
		equality.Semantic.DeepEqual(&m.settled.Spec, &service.Spec) &&
		servicehelpers.LoadBalancerStatusEqual(&m.settled.Status.LoadBalancer, &service.Status.LoadBalancer)
}

// task is one sync of one Service.
type task struct {
	*Controller
	*memory
	service *v1.Service
	round   int64
	apply   providers.Apply
	changes atomic.Int32
}

func (c *Controller) sync(ctx context.Context, key string) error {
	m, done := c.recall(key)
	defer done()
	t := &task{Controller: c, memory: m, service: c.Services.get(key), round: c.round.Load()}
	apply := c.Applier.For(ctx, "service/"+key)
	t.apply = func(description string, change func() error) error {
		t.changes.Add(1)
		return apply(description, change)
	}

	err := t.run(ctx)
	if err == nil {
		err = t.sweep(ctx, key)
	}
	if apierrors.IsNotFound(err) {
		return nil // The deletion's own event follows.
	}
	if err != nil && !apierrors.IsConflict(err) && !isWait(err) && ctx.Err() == nil {
		c.Metrics.LoadBalancerErrors.Inc()
	}
	return err
}

func isWait(err error) bool { return errors.As(err, new(*cloudapi.RetryError)) }

func (t *task) run(ctx context.Context) error {
	if old := t.owned; old != nil && (t.service == nil || t.service.UID != old.UID) {
		// Somebody removed the finalizer. Only this memory can still find the load balancer.
		if err := t.deleteLoadBalancer(ctx, old); err != nil {
			return err
		}
	}
	if t.service == nil {
		*t.memory = memory{}
		return nil
	}
	if t.owned != nil && notify.Newer(t.owned.ResourceVersion, t.service.ResourceVersion) {
		t.service = t.owned // The cache has yet to see our own write.
	}

	action, err := t.decide(ctx)
	switch {
	case err != nil:
		return err
	case action == serviceowner.Serve:
		return t.serve(ctx)
	case action == serviceowner.CleanUp:
		return t.cleanUp(ctx)
	}
	t.owned = nil
	return nil
}

func (t *task) decide(ctx context.Context) (serviceowner.Action, error) {
	nodeView := t.Observer.View()
	view := serviceowner.View{Shard: t.shard, Default: t.IsDefault(), Peers: nodeView.Peers, Now: nodeView.Now}
	serves := serviceowner.Accepts(nodeView.Type, t.service)
	action, _ := view.Decide(t.service, serves, serviceowner.NotSearched)
	if action == serviceowner.Ignore {
		*t.memory = memory{}
	}
	if action != serviceowner.Search {
		return action, nil
	}

	existence := serviceowner.Absent
	if t.owned != nil || !t.current() {
		exists, err := t.LoadBalancers.Exists(ctx, t.service.DeepCopy())
		if err != nil {
			return serviceowner.Ignore, fmt.Errorf("looking for an existing load balancer: %w", err)
		}
		if exists {
			existence = serviceowner.Present
		}
	}
	action, _ = view.Decide(t.service, serves, existence)
	*t.memory = memory{}
	if action == serviceowner.Ignore {
		t.settle()
	}
	return action, nil
}

// current reports whether the Service was settled as it is, since the last resync.
func (t *task) current() bool { return t.memory.round == t.round && t.unchanged(t.service) }

func (t *task) settle() { t.settled, t.memory.round = t.service, t.round }

func (t *task) note(service *v1.Service, reason, what string) {
	t.Recorder.Eventf(service, v1.EventTypeNormal, reason, "Shard %s %s", t.shard, what)
}

// fail raises a Warning for err, unless it only means waiting or stopping, and returns it.
func (t *task) fail(ctx context.Context, service *v1.Service, reason string, err error) error {
	if ctx.Err() == nil && !isWait(err) {
		t.Recorder.Eventf(service, v1.EventTypeWarning, reason, "Shard %s: %v", t.shard, err)
	}
	return err
}
