package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

var errRejected = errors.New("every endpoint rejects this replica")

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

// competeUntilRejected returns once this replica should make room for one with better credentials.
func (s *shard) competeUntilRejected(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	competing, yield := context.WithCancelCause(ctx)
	defer yield(nil)
	watching.Go(func() {
		if s.changed.Await(competing, func() bool { return s.currentBackend().endpoints.allRejected() }) {
			klog.FromContext(ctx).Info("Leaving the shard to other replicas, since every endpoint turns this one away")
			yield(errRejected)
		}
	})

	var kept *stockLease
	lock := lease.LockConfig{Lease: s.Name.Lease(), Publish: s.publish, WasHeld: s.hasActed}
	err := s.manager.elector.Run(competing, lock, func(ctx context.Context, own *lease.Term) {
		s.whileNoRivalActs(ctx, func(ctx context.Context) {
			if s.ReplacedLease == "" {
				s.whileNoStockCCMActs(ctx, func(ctx context.Context) { s.lead(ctx, own) })
				return
			}
			stock := s.leadWithStockLease(ctx, own)
			if errors.Is(context.Cause(competing), errRejected) && stock.held.Load() {
				kept = stock
				return
			}
			stock.release("")
		})
	})
	if kept != nil {
		kept.release(s.awaitSuccessor(ctx))
	}
	return err
}

// hasActed reports whether any Node or Service has the shard as its owner.
func (s *shard) hasActed() bool {
	caches := s.manager.caches
	return slices.ContainsFunc(caches.Nodes(), func(node *v1.Node) bool { return sharding.OwnerOf(node).Shard == s.Name }) ||
		slices.ContainsFunc(caches.Services(), func(service *v1.Service) bool { return serviceowner.Of(service) == s.Name })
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
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if follower, ok := b.Backend.(providers.TermFollower); ok {
		if err := follower.BeginTerm(ctx); err != nil {
			return fmt.Errorf("preparing the backend: %w", err)
		}
	}
	if worker, ok := b.Backend.(providers.TermWorker); ok {
		background.Go(func() { worker.Work(ctx) })
	}
	if s.manager.elector == nil {
		return s.runOnOwnProposal(ctx, b)
	}
	background.Go(func() { s.keepDefaultRecorded(ctx, b) })
	return controllers.Run(ctx, s.controllersConfig(b, s.effectiveDefault))
}

// runOnOwnProposal runs the controllers of a shard that records no default for
// Services without a class: in a dry run, or with --leader-elect=false. They go by
// what it would have recorded.
func (s *shard) runOnOwnProposal(ctx context.Context, b *backend) error {
	var proposing sync.WaitGroup
	defer proposing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var proposal atomic.Pointer[sharding.Name]
	proposal.Store(new(s.manager.DefaultLoadBalancer))
	if s.manager.recordedDefault() == "" {
		proposing.Go(func() { proposal.Store(new(s.awaitProposal(ctx, b))) })
	}
	return controllers.Run(ctx, s.controllersConfig(b, func() sharding.Name { return cmp.Or(*proposal.Load(), s.manager.recordedDefault()) }))
}

func (s *shard) controllersConfig(b *backend, defaultShard func() sharding.Name) controllers.Config {
	settings := s.Controllers
	settings.Service = b.servesServices()
	return controllers.Config{
		Settings:          settings,
		NewDelegate:       b.newDelegate,
		Backend:           b.Backend,
		Caches:            s.manager.caches,
		Writer:            s.writer,
		View:              b.view,
		BackendFailed:     b.reprobe.Send,
		MachineFound:      b.proof.machineFound,
		ServiceShards:     func() controllers.ServiceShards { return s.serviceShards(defaultShard()) },
		ShardLeases:       s.manager.shardLeases,
		StaticShardExists: s.manager.hasStaticShard,
		AccountUnproven:   func() bool { return b.proof.lacking(s.leaseAnnotations()) },
		Warn:              func(reason, message string) { s.warn(b.lifetime, reason, message) },
		Clock:             s.manager.Clock,
	}
}
