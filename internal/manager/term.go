package manager

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/controllers/service"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

// compete acts for the shard whenever this replica may, until ctx ends.
func (s *shard) compete(ctx context.Context) error {
	switch {
	case !s.changed.Await(ctx, func() bool { return s.currentBackend() != nil }):
	case s.applier.DryRun():
		s.keepControllersRunning(ctx) // The fence stays closed.
	case s.manager.campaign == nil:
		s.act(ctx)
	default:
		for s.changed.Await(ctx, func() bool { return s.currentBackend().endpoints.usable() }) {
			if err := s.campaignUntilShutOut(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// mustYield makes room for a replica with better credentials, unless that could
// wake the stock CCM, which would delete other providers' Nodes.
func (s *shard) mustYield() bool {
	holdsStockLease := s.ReplacedLease != "" && s.acting.Load()
	return s.currentBackend().endpoints.shutOut() && !holdsStockLease
}

func (s *shard) campaignUntilShutOut(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, yield := context.WithCancel(ctx)
	defer yield()
	watching.Go(func() {
		if s.changed.Await(ctx, s.mustYield) {
			klog.FromContext(ctx).Info("Leaving the shard to other replicas, since every endpoint turns this one away")
			yield()
		}
	})

	campaign := s.manager.campaign
	return campaign.Serve(ctx, lease.Seat{Lease: s.Name.Lease(), Publish: s.publish}, func(ctx context.Context, own *lease.Term) {
		if s.ReplacedLease == "" {
			s.act(ctx, own)
			return
		}
		klog.FromContext(ctx).Info("Waiting for the stock CCM's Lease", "lease", s.ReplacedLease)
		// Serve fails only on a bad Timing, which the outer call has accepted.
		_ = campaign.Serve(ctx, lease.Seat{Lease: s.ReplacedLease}, func(ctx context.Context, stock *lease.Term) { s.act(ctx, own, stock) })
	})
}

// act opens the fence, and runs the controllers until ctx ends.
func (s *shard) act(ctx context.Context, terms ...*lease.Term) {
	s.fence.Open(terms...)
	defer s.fence.Close()
	s.metrics.Terms.Inc()
	s.setActing(true)
	defer s.setActing(false)
	s.keepControllersRunning(ctx)
}

// keepControllersRunning starts them again after a reload, within the same term.
func (s *shard) keepControllersRunning(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.runControllers(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "The controllers stopped, starting them again")
			notify.Sleep(ctx, s.manager.Clock, time.Second, nil)
		}
	}
}

func (s *shard) setActing(acting bool) {
	s.acting.Store(acting)
	s.metrics.Leading.Set(metrics.Flag(acting))
	s.changed.Raise()
}

func (s *shard) runControllers(ctx context.Context) error {
	b, done := s.useBackend()
	defer done()
	var recording sync.WaitGroup
	defer recording.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()

	if follower, ok := b.Backend.(providers.TermFollower); ok && !s.applier.DryRun() {
		if err := panics.Recover(func() error { return follower.BeginTerm(ctx) }); err != nil {
			return fmt.Errorf("preparing the backend: %w", err)
		}
		s.warmServices(b)
	}
	becameDefault := notify.NewNudge()
	counted := s.metrics
	if s.applier.DryRun() {
		counted = metrics.NewShard(prometheus.NewRegistry(), string(s.Name)) // What did not happen must raise no alert.
	} else if s.manager.campaign != nil {
		recording.Go(func() { s.keepDefault(ctx, b, becameDefault) })
	}
	return controllers.Run(ctx, controllers.Config{
		Settings:      s.Controllers,
		Backend:       b.Backend,
		View:          func() sharding.View { return s.view(b) },
		BackendFailed: b.reprobe.Send,
		Client:        s.client,
		Metadata:      s.metadata,
		Nodes:         s.manager.nodes,
		Services:      s.manager.services,
		Default:       service.Default{Is: func() bool { return s.isDefault(b) }, Changed: becameDefault},
		Applier:       s.applier,
		Metrics:       counted,
		Clock:         s.manager.Clock,
	})
}

func (s *shard) view(b *backend) sharding.View {
	peers := s.manager.peers()
	return sharding.View{Shard: s.Shard, Scopes: b.endpoints.scopes(peers[s.Name].Scopes), Peers: peers, Now: s.manager.Clock.Now()}
}
