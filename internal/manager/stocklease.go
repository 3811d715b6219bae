package manager

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/sharding/lease"
)

// stockLease is this replica's part in the election for a stock CCM's Lease.
//
// It can outlast the shard's own term. A replica whose credentials are rejected
// gives up the shard, but keeps the stock Lease until it can pass it to its successor.
// If it let go, the stock CCM could wake up and delete other providers' Nodes.
type stockLease struct {
	stop      context.CancelFunc
	running   sync.WaitGroup
	held      atomic.Bool
	successor atomic.Pointer[string]
}

// leadWithStockLease competes for the stock CCM's Lease, and leads whenever it holds
// that too. It returns once ctx has ended and the controllers have stopped. The
// caller must release the result.
func (s *shard) leadWithStockLease(ctx context.Context, own *lease.Term) *stockLease {
	klog.FromContext(ctx).Info("Waiting for the stock CCM's Lease", "lease", s.ReplacedLease)
	l := &stockLease{}
	holding, stop := context.WithCancel(context.WithoutCancel(ctx))
	l.stop = stop

	var leading sync.Mutex
	lock := lease.LockConfig{Lease: s.ReplacedLease, Successor: func() string { return *l.successor.Load() }}
	l.successor.Store(new(""))
	l.running.Go(func() {
		// Run fails only for a bad Timing, which the shard's own election has accepted.
		_ = s.manager.elector.Run(holding, lock, func(stockCtx context.Context, stock *lease.Term) {
			l.held.Store(true)
			defer l.held.Store(false)
			bothCtx, cancel := context.WithCancel(ctx)
			defer cancel()
			context.AfterFunc(stockCtx, cancel)
			leading.Lock()
			if bothCtx.Err() == nil {
				s.lead(bothCtx, own, stock)
			}
			leading.Unlock()
			<-stockCtx.Done()
		})
	})

	<-ctx.Done()
	leading.Lock() // This waits for the controllers.
	defer leading.Unlock()
	return l
}

// release ends the election. If the Lease is held, it passes to successor, which may be empty.
func (l *stockLease) release(successor string) {
	l.successor.Store(&successor)
	l.stop()
	l.running.Wait()
}

// awaitSuccessor returns the identity of the replica that takes the shard next, which
// is this one if its credentials work again. It returns "" if ctx ends first.
func (s *shard) awaitSuccessor(ctx context.Context) (successor string) {
	self := s.manager.Election.Identity
	s.changed.Await(ctx, func() bool {
		if holder := s.manager.peers()[s.Name].Holder; holder != "" && holder != self {
			successor = holder
		} else if s.currentBackend().endpoints.usable() {
			successor = self
		}
		return successor != ""
	})
	return successor
}
