package manager

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

const reasonStockCCM = "StockCCMActive"

// whileNoStockCCMActs calls work whenever no stock CCM of the shard's type is seen to
// lead, until ctx ends. It is for a shard that does not hold that CCM's Lease itself.
func (s *shard) whileNoStockCCMActs(ctx context.Context, work func(context.Context)) {
	if s.BesideStockCCM || s.Type.StockServesServices {
		work(ctx)
		return
	}
	defer s.waitsFor.Store(nil)
	for ctx.Err() == nil {
		if name := s.liveStockLease(); name != "" {
			if s.waitsFor.Swap(&name) == nil {
				s.warn(ctx, reasonStockCCM, fmt.Sprintf("The shard is idle, because a stock CCM that seems to be of its type holds the Lease %s. "+
					"To hand over, run: multiccm migrate --apply. If that CCM serves other Nodes, set --beside-stock-ccm=%s", name, s.Name))
			}
			notify.Sleep(ctx, s.manager.Clock, time.Second, nil)
			continue
		}
		s.waitsFor.Store(nil)
		turn, end := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer end()
			s.changed.Await(turn, func() bool { return s.liveStockLease() != "" })
		})
		work(turn)
		end()
		watching.Wait()
	}
}

// liveStockLease returns the name of a Lease that a stock CCM of the shard's type holds, or "".
// An expired one counts for a second lease duration, in which a stock standby would take it.
func (s *shard) liveStockLease() string {
	for _, lease := range s.manager.leases() {
		if !serviceowner.MayBeStockCCMOf(s.Type, lease) {
			continue
		}
		holder := sharding.PeerOf(lease)
		if holder.Held(s.manager.Clock.Now().Add(-holder.HeldUntil.Sub(holder.Renewed))) {
			return lease.Name
		}
	}
	return ""
}
