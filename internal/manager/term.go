package manager

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding/lease"
)

// compete takes part in the shard's leader election until ctx ends, and runs
// the controllers while this replica leads. A replica whose credentials the
// cloud rejects stays out of the election.
func (s *shard) compete(ctx context.Context) error {
	if s.manager.elector == nil {
		s.lead(ctx)
		return nil
	}
	for s.changed.Await(ctx, func() bool { return s.currentBackend().endpoints.usable() }) {
		if err := s.competeUntilRejected(ctx); err != nil {
			return err
		}
	}
	return nil
}

// mustYield reports whether this replica should make room for one with better
// credentials. It never gives up a stock CCM's Lease for that: the stock CCM
// could wake up, and would delete other providers' Nodes.
func (s *shard) mustYield() bool {
	holdsStockLease := s.ReplacedLease != "" && s.leading.Load()
	return s.currentBackend().endpoints.allRejected() && !holdsStockLease
}

func (s *shard) competeUntilRejected(ctx context.Context) error {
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

	elector := s.manager.elector
	return elector.Run(ctx, lease.LockConfig{Lease: s.Name.Lease(), Publish: s.publish}, func(ctx context.Context, own *lease.Term) {
		if s.ReplacedLease == "" {
			s.lead(ctx, own)
			return
		}
		klog.FromContext(ctx).Info("Waiting for the stock CCM's Lease", "lease", s.ReplacedLease)
		// Run fails only for a bad Timing, which the outer call has already accepted.
		_ = elector.Run(ctx, lease.LockConfig{Lease: s.ReplacedLease}, func(ctx context.Context, stock *lease.Term) {
			s.lead(ctx, own, stock)
		})
	})
}

// lead opens the write fence for the given terms, and runs the controllers until ctx ends.
func (s *shard) lead(ctx context.Context, terms ...*lease.Term) {
	s.fence.Open(terms...)
	defer s.fence.Close()
	s.metrics.Terms.Inc()
	s.setLeading(true)
	defer s.setLeading(false)
	s.keepRunning(ctx, s.runControllers)
}

func (s *shard) setLeading(leading bool) {
	s.leading.Store(leading)
	s.metrics.Leading.Set(metrics.Flag(leading))
	s.changed.Notify()
}

// keepRunning calls run with the current backend until ctx ends. It calls run
// again after a reload or an error, without giving up the Lease.
func (s *shard) keepRunning(ctx context.Context, run func(context.Context, *backend) error) {
	for ctx.Err() == nil {
		if err := s.withBackend(ctx, run); err != nil {
			klog.FromContext(ctx).Error(err, "The controllers stopped, starting them again")
			notify.Sleep(ctx, s.manager.Clock, time.Second, nil)
		}
	}
}

func (s *shard) runControllers(ctx context.Context, b *backend) error {
	var recording sync.WaitGroup
	defer recording.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if follower, ok := b.Backend.(providers.TermFollower); ok {
		if err := follower.BeginTerm(ctx); err != nil {
			return fmt.Errorf("preparing the backend: %w", err)
		}
	}
	becameDefault := notify.NewTrigger()
	if s.manager.elector != nil {
		recording.Go(func() { s.keepDefaultRecorded(ctx, b, becameDefault) })
	}
	config := s.controllersConfig(b)
	config.IsDefault = func() bool { return s.isDefault(b) }
	config.DefaultChanged = becameDefault
	return controllers.Run(ctx, config)
}

// controllersConfig returns the part of the configuration that a real run and a dry run share.
func (s *shard) controllersConfig(b *backend) controllers.Config {
	return controllers.Config{
		Settings:      s.Controllers,
		Backend:       b.Backend,
		Caches:        s.manager.caches,
		Writer:        s.writer,
		View:          b.view,
		BackendFailed: b.reprobe.Send,
		Clock:         s.manager.Clock,
	}
}
