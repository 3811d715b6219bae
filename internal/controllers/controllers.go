// Package controllers runs one shard's controllers for one term.
package controllers

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/controllers/lifecycle"
	"github.com/multiccm/multiccm/internal/controllers/machines"
	"github.com/multiccm/multiccm/internal/controllers/node"
	"github.com/multiccm/multiccm/internal/controllers/nodes"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/sharding"
	"github.com/multiccm/multiccm/providers"
)

// Settings are the flags that reach a shard's controllers.
type Settings struct {
	// Node and Lifecycle say which controllers are enabled.
	Node, Lifecycle bool

	NodeWorkers, LifecycleWorkers int
	PollPeriod, RefreshPeriod     time.Duration
	Deletion                      lifecycle.Policy

	// LocalSibling is true if this process runs another shard of the same type.
	LocalSibling bool
}

// Config is what the controllers need.
type Config struct {
	Settings
	Backend providers.Backend
	View    func() sharding.View

	// BackendFailed is called when lookups have failed.
	BackendFailed func()

	// Client is fenced: its writes fail once the term is over.
	Client  kubernetes.Interface
	Nodes   *nodes.Cache
	Metrics *metrics.Shard
	Clock   clock.WithTicker
}

// Run works until ctx ends, and returns after everything that it started has.
func Run(ctx context.Context, config Config) error {
	group, ctx := errgroup.WithContext(ctx)
	start := func(run func(context.Context)) {
		group.Go(func() error {
			run(ctx)
			return nil
		})
	}

	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: config.Client.CoreV1().Events("")})
	recorder := func(component string) record.EventRecorder {
		return events.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})
	}

	observer := machines.NewObserver(machines.Config{
		Backend:       config.Backend,
		Nodes:         nodes.NewStore(config.Nodes, config.Client.CoreV1().Nodes()),
		Clock:         config.Clock,
		View:          config.View,
		Failed:        config.BackendFailed,
		PollPeriod:    config.PollPeriod,
		RefreshPeriod: config.RefreshPeriod,
	})
	start(node.New(node.Config{
		Observer:  observer,
		Reporter:  nodes.NewReporter(recorder("cloud-node-controller")),
		Metrics:   config.Metrics,
		Workers:   config.NodeWorkers,
		StampOnly: !config.Node,
	}).Run)
	if config.Lifecycle {
		start(lifecycle.New(lifecycle.Config{
			Observer:     observer,
			Reporter:     nodes.NewReporter(recorder("cloud-node-lifecycle-controller")),
			Metrics:      config.Metrics,
			Workers:      config.LifecycleWorkers,
			Policy:       config.Deletion,
			LocalSibling: config.LocalSibling,
		}).Run)
	}
	start(func(ctx context.Context) { keepGauges(ctx, observer, config.Deletion, config.Metrics) })
	group.Go(func() error { return observer.Run(ctx) })
	return group.Wait()
}
