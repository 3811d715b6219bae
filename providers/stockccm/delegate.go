package stockccm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

const (
	// recheck is when a Service that waits is looked at again, unless something happens sooner.
	recheck = time.Minute

	// failureLifetime is how long a failure counts if the child does not repeat it. A stock CCM
	// retries at least every 5 minutes, but client-go may drop the Event of its success.
	failureLifetime = 11 * time.Minute
)

// delegate implements providers.Delegate with a child that runs the service controller.
type delegate struct {
	*runner
	hooks    providers.DelegateHooks
	services *gateway.Store[*v1.Service]
	nodes    *nodeView

	// passedOn is notified when the shard passes on a Service.
	passedOn notify.Broadcaster

	mu      sync.Mutex
	entries map[types.NamespacedName]*entry
}

// entry is one Service that the child sees, or has seen.
type entry struct {
	// actual is the newest known version of the real Service.
	actual *v1.Service
	intent intent

	// failure is the child's last Warning about it, and is nil after a success.
	failure  error
	failedAt time.Time
}

func newDelegate(p *program, hooks providers.DelegateHooks) *delegate {
	d := &delegate{hooks: hooks, services: gateway.NewStore[*v1.Service]("Service"), nodes: newNodeView(), entries: map[types.NamespacedName]*entry{}}
	d.runner = newRunner(p, "services", []string{"--controllers=service"}, gateway.API{
		Nodes:    gateway.Resource[*v1.Node]{Store: d.nodes.store, Write: d.nodes.write},
		Services: gateway.Resource[*v1.Service]{Store: d.services, Write: d.writeService},
		Event:    d.recordEvent,
	}, d.allChanged)
	return d
}

func (d *delegate) Run(ctx context.Context) { d.run(ctx) }

func (d *delegate) SetNodes(nodes []*v1.Node) { d.nodes.set(nodes) }

func (d *delegate) allChanged() {
	d.mu.Lock()
	names := slices.Collect(maps.Keys(d.entries))
	d.mu.Unlock()
	for _, name := range names {
		d.hooks.Changed(name)
	}
}

func (d *delegate) Serve(service *v1.Service) error {
	e := d.pass(service, serve)
	if err := d.troubleOf(e); err != nil || len(e.actual.Status.LoadBalancer.Ingress) > 0 {
		return err
	}
	return cloudapi.NewRetryError("the stock CCM has given no address yet", recheck)
}

func (d *delegate) Delete(service *v1.Service) error {
	e := d.pass(service, remove)
	if e.intent == removed {
		return nil
	}
	if err := d.troubleOf(e); err != nil {
		return err
	}
	return cloudapi.NewRetryError("the stock CCM has yet to delete the load balancer", recheck)
}

func (d *delegate) troubleOf(e entry) error {
	if err := d.trouble(); err != nil {
		return cloudapi.NewRetryError(err.Error(), recheck)
	}
	if d.opts.Clock.Since(e.failedAt) > failureLifetime {
		return nil
	}
	return e.failure
}

func (d *delegate) Spare(service *v1.Service) {
	d.withoutDeleting(gateway.NameOf(service), func() { d.pass(service, spare) })
}

func (d *delegate) Forget(name types.NamespacedName) {
	d.withoutDeleting(name, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.entries, name)
		d.services.Delete(name)
	})
}

// withoutDeleting makes a change after which the child no longer serves a Service. A stock CCM
// would then delete its load balancer, so a child that has served it must not see the change.
func (d *delegate) withoutDeleting(name types.NamespacedName, change func()) {
	if e, known := d.entry(name); known && (e.intent == serve || e.intent == remove) {
		d.whileStopped(change)
		return
	}
	change()
}

func (d *delegate) entry(name types.NamespacedName) (_ entry, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[name]; e != nil {
		return *e, true
	}
	return entry{}, false
}

// pass shows the child a Service, and returns its entry.
func (d *delegate) pass(service *v1.Service, want intent) entry {
	defer d.passedOn.Notify()
	d.mu.Lock()
	defer d.mu.Unlock()
	name := gateway.NameOf(service)
	e := d.entries[name]
	if e == nil || e.actual.UID != service.UID {
		e = &entry{actual: service, intent: want}
		d.entries[name] = e
	}
	if e.intent != want && (e.intent != removed || want != remove) {
		e.intent = want
		e.failure = nil
	}
	d.showLocked(e, service)
	return *e
}

// showLocked takes a version of the entry's Service, unless a newer one is known.
func (d *delegate) showLocked(e *entry, service *v1.Service) {
	if notify.Newer(service.ResourceVersion, e.actual.ResourceVersion) {
		e.actual = service
	}
	name := gateway.NameOf(service)
	if e.intent == removed {
		d.services.Delete(name)
		return
	}
	// Any new version of a Service that is being deleted makes the child try at once, with no back-off.
	view := viewOf(e.actual, e.intent)
	if shown, found := d.services.Get(name); found {
		view.TypeMeta = shown.TypeMeta
		view.ResourceVersion = shown.ResourceVersion
		if equality.Semantic.DeepEqual(view, shown) {
			return
		}
	}
	d.services.Put(view)
}

// recordEvent passes on an Event about a Service. They are the child's only report of a failure.
func (d *delegate) recordEvent(event *v1.Event) {
	about := event.InvolvedObject
	name := types.NamespacedName{Namespace: about.Namespace, Name: about.Name}
	message := d.masker.Replace(event.Message)

	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.entries[name]
	if e == nil || e.intent == spare || e.intent == removed || about.Kind != "Service" || about.UID != e.actual.UID {
		return
	}
	switch {
	case event.Type == v1.EventTypeWarning && strings.HasSuffix(event.Reason, "LoadBalancerFailed"):
		e.failure = fmt.Errorf("the stock CCM reports: %s", message)
		e.failedAt = d.opts.Clock.Now()
	case event.Reason == "EnsuredLoadBalancer", event.Reason == "UpdatedLoadBalancer":
		e.failure = nil
	}
	d.hooks.Event(e.actual, event.Type, event.Reason, message)
	d.hooks.Changed(name)
}
