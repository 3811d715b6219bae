// Package controllers runs one shard's controllers for one term.
package controllers

import (
	"context"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/lifecycle"
	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/controllers/node"
	"github.com/multiccm/multiccm/controllers/nodes"
	"github.com/multiccm/multiccm/controllers/route"
	"github.com/multiccm/multiccm/controllers/service"
	"github.com/multiccm/multiccm/controllers/tagging"
	"github.com/multiccm/multiccm/controllers/work"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Config is what the controllers need.
type Config struct {
	Settings
	Backend providers.Backend
	View    func() sharding.View

	// BackendFailed is called when lookups have failed.
	BackendFailed func()

	// Both clients are fenced: their writes fail once the term is over.
	Client   kubernetes.Interface
	Metadata metadata.Interface
	Applier  *work.Applier
	Nodes    *nodes.Cache
	Services *service.Cache
	Default  service.Default
	Metrics  *metrics.Shard
	Clock    clock.WithTicker
}

// term is what the controllers of one Run share.
type term struct {
	Config
	group    *errgroup.Group
	events   record.EventBroadcaster
	observer *machines.Observer
}

// Run works until ctx ends, and returns after everything that it started has.
func Run(ctx context.Context, config Config) error {
	t := &term{Config: config}
	t.group, ctx = errgroup.WithContext(ctx)
	t.events = record.NewBroadcaster(record.WithContext(ctx))
	defer t.events.Shutdown()
	if !t.Applier.DryRun() {
		t.events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: t.Client.CoreV1().Events("")})
	}
	t.observer = machines.NewObserver(machines.Config{
		Backend:       t.Backend,
		Nodes:         nodes.NewStore(t.Nodes, t.Metadata, t.Applier),
		Clock:         t.Clock,
		View:          t.View,
		Failed:        t.BackendFailed,
		PollPeriod:    t.PollPeriod,
		RefreshPeriod: t.RefreshPeriod,
	})

	t.startNodes(ctx)
	t.startRoutes(ctx)
	t.startServices(ctx)
	t.startTagging(ctx)
	t.group.Go(func() error { return t.observer.Run(ctx) })
	return t.group.Wait()
}

func (t *term) start(ctx context.Context, run func(context.Context)) {
	t.group.Go(func() error {
		run(ctx)
		return nil
	})
}

// recorder takes the name of a stock controller, which dashboards may filter by.
func (t *term) recorder(component string) record.EventRecorder {
	return t.events.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})
}

func (t *term) startNodes(ctx context.Context) {
	t.start(ctx, node.New(node.Config{
		Observer:  t.observer,
		Reporter:  nodes.NewReporter(t.recorder("cloud-node-controller")),
		Metrics:   t.Metrics,
		Workers:   t.NodeWorkers,
		StampOnly: !t.Node,
	}).Run)
	if t.Lifecycle {
		t.start(ctx, lifecycle.New(lifecycle.Config{
			Observer:     t.observer,
			Reporter:     nodes.NewReporter(t.recorder("cloud-node-lifecycle-controller")),
			Metrics:      t.Metrics,
			Workers:      t.LifecycleWorkers,
			Policy:       t.Deletion,
			LocalSibling: t.LocalSibling,
		}).Run)
	}
	t.start(ctx, func(ctx context.Context) { keepGauges(ctx, t.observer, t.Deletion, t.Metrics) })
}

func (t *term) startRoutes(ctx context.Context) {
	routes, offered := t.Routes(t.Backend)
	if !offered {
		return
	}
	if len(t.ClusterCIDRs) == 0 {
		klog.FromContext(ctx).Info("Routes are left alone, as --cluster-cidr is not set")
		return
	}
	controller := route.New(route.Config{
		Routes:       routes,
		Observer:     t.observer,
		Reporter:     nodes.NewReporter(t.recorder("route_controller")),
		Applier:      t.Applier,
		Metrics:      t.Metrics,
		ClusterCIDRs: t.ClusterCIDRs,
		ResyncPeriod: t.RouteResync,
	})
	t.start(ctx, func(ctx context.Context) {
		t.observer.AwaitFirstLook(ctx)
		controller.Run(ctx)
	})
}

func (t *term) startServices(ctx context.Context) {
	loadBalancers, offered := t.LoadBalancers(t.Backend)
	if !offered {
		return
	}
	controller := service.New(service.Config{
		LoadBalancers: loadBalancers,
		Observer:      t.observer,
		Services:      t.Services,
		Client:        t.Client.CoreV1(),
		Recorder:      t.recorder("service-controller"),
		Applier:       t.Applier,
		Metrics:       t.Metrics,
		Default:       t.Default,
		Workers:       t.ServiceWorkers,
		ResyncPeriod:  t.ServiceResync,
	})
	t.group.Go(func() error {
		t.observer.AwaitFirstLook(ctx)
		return controller.Run(ctx)
	})
}

func (t *term) startTagging(ctx context.Context) {
	if tagger, offered := t.Tagger(t.Backend); offered {
		reporter := nodes.NewReporter(t.recorder("tagging-controller"))
		controller := tagging.New(tagging.Config{Tagger: tagger, Observer: t.observer, Reporter: reporter, Applier: t.Applier})
		t.group.Go(func() error { return controller.Run(ctx) })
	}
}
