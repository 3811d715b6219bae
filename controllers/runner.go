package controllers

import (
	"context"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/lifecycle"
	"github.com/multiccm/multiccm/controllers/internal/node"
	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/route"
	"github.com/multiccm/multiccm/controllers/internal/service"
	"github.com/multiccm/multiccm/controllers/internal/tagging"
	"github.com/multiccm/multiccm/internal/deletion"
)

// runner holds what the controllers of one Run share.
type runner struct {
	Config
	policy   deletion.Policy
	group    *errgroup.Group
	events   record.EventBroadcaster
	nodes    *nodestore.Store
	observer *observer.Observer
}

func (r *runner) run(ctx context.Context) error {
	r.group, ctx = errgroup.WithContext(ctx)
	r.events = record.NewBroadcaster(record.WithContext(ctx))
	defer r.events.Shutdown()
	r.events.StartRecordingToSink(r.Writer.events)
	r.nodes = r.Writer.newNodeStore(r.Caches.nodes)
	r.observer = observer.New(observer.Config{
		Backend:       r.Backend,
		Nodes:         r.nodes,
		Clock:         r.Clock,
		View:          r.View,
		Failed:        r.BackendFailed,
		PollPeriod:    r.PollPeriod,
		RefreshPeriod: r.RefreshPeriod,
	})

	// The controllers subscribe to the observer, so it starts last.
	r.startNodes(ctx)
	r.startLifecycle(ctx)
	r.startRoutes(ctx)
	r.startServices(ctx)
	r.startTagging(ctx)
	r.start(ctx, r.updateGauges)
	r.group.Go(func() error { return r.observer.Run(ctx) })
	return r.group.Wait()
}

func (r *runner) start(ctx context.Context, run func(context.Context)) {
	r.group.Go(func() error {
		run(ctx)
		return nil
	})
}

// recorder returns an EventRecorder for a component. The components have the
// names of the stock controllers, because dashboards may filter by them.
func (r *runner) recorder(component string) record.EventRecorder {
	return r.events.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})
}

// startNodes runs even if the node controller is disabled: the other
// controllers need the owner records that it writes.
func (r *runner) startNodes(ctx context.Context) {
	controller := node.New(node.Config{
		Observer:        r.observer,
		Nodes:           r.nodes,
		Reporter:        nodestore.NewReporter(r.recorder("cloud-node-controller")),
		Metrics:         r.Writer.metrics,
		Clock:           r.Clock,
		Workers:         r.NodeWorkers,
		OwnerRecordOnly: !r.Node,
	})
	r.start(ctx, controller.Run)
}

func (r *runner) startLifecycle(ctx context.Context) {
	if !r.Lifecycle {
		return
	}
	controller := lifecycle.New(lifecycle.Config{
		Observer:     r.observer,
		Nodes:        r.nodes,
		Reporter:     nodestore.NewReporter(r.recorder("cloud-node-lifecycle-controller")),
		Metrics:      r.Writer.metrics,
		Clock:        r.Clock,
		Workers:      r.LifecycleWorkers,
		PollPeriod:   r.PollPeriod,
		Policy:       r.policy,
		LocalSibling: r.LocalSibling,
	})
	r.start(ctx, controller.Run)
}

func (r *runner) startRoutes(ctx context.Context) {
	routes, offered := r.Routes(r.Backend)
	if !offered {
		return
	}
	if len(r.ClusterCIDRs) == 0 {
		klog.FromContext(ctx).Info("Routes are left alone, as --cluster-cidr is not set")
		return
	}
	controller := route.New(route.Config{
		Routes:       routes,
		Observer:     r.observer,
		Nodes:        r.nodes,
		Reporter:     nodestore.NewReporter(r.recorder("route_controller")),
		Applier:      r.Writer.applier,
		Metrics:      r.Writer.metrics,
		Clock:        r.Clock,
		ClusterCIDRs: r.ClusterCIDRs,
		ResyncPeriod: r.RouteResync,
	})
	r.start(ctx, func(ctx context.Context) {
		r.observer.WaitForInitialLookups(ctx)
		controller.Run(ctx)
	})
}

func (r *runner) startServices(ctx context.Context) {
	loadBalancers, offered := r.LoadBalancers(r.Backend)
	if !offered {
		return
	}
	r.Caches.WatchServices()
	controller := service.New(service.Config{
		LoadBalancers:  loadBalancers,
		Observer:       r.observer,
		Services:       r.Caches.services,
		Writer:         r.Writer.services,
		Recorder:       r.recorder("service-controller"),
		Applier:        r.Writer.applier,
		Metrics:        r.Writer.metrics,
		Clock:          r.Clock,
		IsDefault:      r.IsDefault,
		DefaultChanged: r.DefaultChanged,
		Workers:        r.ServiceWorkers,
		ResyncPeriod:   r.ServiceResync,
	})
	r.group.Go(func() error {
		r.observer.WaitForInitialLookups(ctx)
		return controller.Run(ctx)
	})
}

func (r *runner) startTagging(ctx context.Context) {
	tagger, offered := r.Tagger(r.Backend)
	if !offered {
		return
	}
	controller := tagging.New(tagging.Config{
		Tagger:   tagger,
		Observer: r.observer,
		Nodes:    r.nodes,
		Reporter: nodestore.NewReporter(r.recorder("tagging-controller")),
		Applier:  r.Writer.applier,
		Clock:    r.Clock,
	})
	r.group.Go(func() error { return controller.Run(ctx) })
}
