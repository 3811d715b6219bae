package controllers

import (
	"context"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/ipam"
	"github.com/multiccm/multiccm/controllers/internal/lifecycle"
	"github.com/multiccm/multiccm/controllers/internal/node"
	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/controllers/internal/route"
	"github.com/multiccm/multiccm/controllers/internal/service"
	"github.com/multiccm/multiccm/controllers/internal/tagging"
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

// runner holds what the controllers of one Run share.
type runner struct {
	Config
	policy   deletion.Policy
	group    *errgroup.Group
	events   record.EventBroadcaster
	nodes    *nodestore.Store
	observer *observer.Observer
	evidence *lifecycle.Evidence
}

func (r *runner) run(ctx context.Context) error {
	defer r.Writer.problems.Reset()
	r.group, ctx = errgroup.WithContext(ctx)
	r.start(ctx, r.countProblems)
	if !r.awaitCache(ctx, shardstatus.NodeController, r.Caches.nodes.CatchUp) {
		return r.group.Wait()
	}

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
		Found:         r.MachineFound,
		PollPeriod:    r.PollPeriod,
		RefreshPeriod: r.RefreshPeriod,
	})
	r.Writer.noMachine.Store(new(r.noMachine))
	defer r.Writer.noMachine.Store(nil)
	r.evidence = lifecycle.NewEvidence(r.Backend, r.View, r.AccountUnproven, r.Clock)

	// The controllers subscribe to the observer, so it starts last.
	r.startNodes(ctx)
	r.startLifecycle(ctx)
	r.startIPAM(ctx)
	r.startRoutes(ctx)
	r.startServices(ctx)
	r.startTagging(ctx)
	r.start(ctx, r.countNodes)
	r.group.Go(func() error { return r.observer.Run(ctx) })
	return r.group.Wait()
}

func (r *runner) start(ctx context.Context, run func(context.Context)) {
	r.group.Go(func() error {
		run(ctx)
		return nil
	})
}

func (r *runner) noMachine() []string {
	if !r.StaticShardExists() {
		return nil
	}
	return r.observer.NoMachine()
}

// recorder returns an EventRecorder for a component. The components have the
// names of the stock controllers, because dashboards may filter by them.
func (r *runner) recorder(component string) record.EventRecorder {
	return r.events.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})
}

func (r *runner) reporter(controller shardstatus.Controller, component string) *nodestore.Reporter {
	return &nodestore.Reporter{Shard: r.View().Name, Controller: controller, Recorder: r.recorder(component), Problems: &r.Writer.problems}
}

// startNodes runs even if the node controller is disabled: the other
// controllers need the owner records that it writes.
func (r *runner) startNodes(ctx context.Context) {
	controller := node.New(node.Config{
		Observer:        r.observer,
		Nodes:           r.nodes,
		Reporter:        r.reporter(shardstatus.NodeController, "cloud-node-controller"),
		Metrics:         r.Writer.metrics,
		Clock:           r.Clock,
		Workers:         r.NodeWorkers,
		ShardLeases:     r.ShardLeases,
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
		Reporter:     r.reporter(shardstatus.LifecycleController, "cloud-node-lifecycle-controller"),
		Metrics:      r.Writer.metrics,
		Clock:        r.Clock,
		Workers:      r.LifecycleWorkers,
		PollPeriod:   r.PollPeriod,
		Policy:       r.policy,
		Evidence:     r.evidence,
		LocalSibling: r.LocalSibling,
	})
	r.start(ctx, controller.Run)
}

func (r *runner) startIPAM(ctx context.Context) {
	copies := r.CloudAllocator && r.View().Type.Allocator == providers.RangesFromCloud
	if len(r.PodCIDRs) == 0 && !copies {
		return
	}
	config := ipam.Config{
		SizesFromCloud: r.CloudAllocator,
		ServiceCIDRs:   r.ServiceCIDRs,
		Observer:       r.observer,
		Nodes:          r.nodes,
		Reporter:       r.reporter(shardstatus.IPAMController, "cidrAllocator"),
		Metrics:        r.Writer.metrics,
		Clock:          r.Clock,
		Workers:        r.NodeWorkers,
	}
	for _, pool := range r.PodCIDRs {
		config.Pools = append(config.Pools, ipam.Pool(pool))
	}
	if len(r.ClusterCIDRs) > 0 {
		config.Routes, _ = r.Routes(r.Backend)
	}
	if copies {
		r.start(ctx, ipam.NewCopier(config).Run)
		return
	}
	r.start(ctx, ipam.New(config).Run)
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
		Reporter:     r.reporter(shardstatus.RouteController, "route_controller"),
		Applier:      r.Writer.applier,
		Metrics:      r.Writer.metrics,
		Clock:        r.Clock,
		Problems:     &r.Writer.problems,
		Warn:         r.Warn,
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
	newDelegate := r.NewDelegate
	switch {
	case newDelegate == nil && !offered, !r.Service:
		return
	case newDelegate != nil && r.Writer.dryRun:
		newDelegate = service.NewDryRunDelegate(ctx, r.Writer.applier)
		loadBalancers = nil
	case newDelegate != nil:
		loadBalancers = nil
	}
	r.Caches.WatchServices()
	controller := service.New(service.Config{
		LoadBalancers: loadBalancers,
		NewDelegate:   newDelegate,
		Observer:      r.observer,
		Services:      r.Caches.services,
		Writer:        r.Writer.services,
		Recorder:      r.recorder("service-controller"),
		Applier:       r.Writer.applier,
		Metrics:       r.Writer.metrics,
		Clock:         r.Clock,
		Problems:      &r.Writer.problems,
		View:          r.serviceView,
		Warn:          r.Warn,
		Workers:       r.ServiceWorkers,
		ResyncPeriod:  r.ServiceResync,
	})
	r.group.Go(func() error {
		// If ctx has ended, Run only shuts its queue down.
		r.awaitCache(ctx, shardstatus.ServiceController, r.Caches.services.CatchUp)
		r.observer.WaitForInitialLookups(ctx)
		return controller.Run(ctx)
	})
}

func (r *runner) serviceView() serviceowner.View {
	view := r.View()
	shards := r.ServiceShards()
	return serviceowner.View{
		Shard:    view.Name,
		Default:  shards.Default,
		Others:   shards.Others,
		StockCCM: shards.StockCCM,
		Peers:    view.Peers,
		Now:      view.Now,
	}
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
		Reporter: r.reporter(shardstatus.TaggingController, "tagging-controller"),
		Applier:  r.Writer.applier,
		Clock:    r.Clock,
	})
	r.group.Go(func() error { return controller.Run(ctx) })
}
