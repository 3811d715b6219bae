package observer

import (
	"context"
	"slices"
	"time"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

const (
	initialLookupsTimeout  = 10 * time.Second
	initialLookupsInterval = 100 * time.Millisecond
)

// WaitForInitialLookups waits up to 10 s until each Node that is not Foreign has
// been looked up and, if its machine was found, has an owner record. A controller
// that started earlier would build its load balancers for the first few Nodes
// only, or on owner records that the lookups are about to disprove.
func (o *Observer) WaitForInitialLookups(ctx context.Context) {
	undecided := func(s nodestate.Status) bool {
		awaitsRecord := s.Observation.Found() && s.Relation != sharding.Owned
		return s.Relation != sharding.Foreign && (s.Observation.Started.IsZero() || awaitsRecord)
	}
	clock := o.config.Clock
	start := clock.Now()
	for clock.Since(start) < initialLookupsTimeout && slices.ContainsFunc(o.Statuses(), undecided) {
		if !notify.Sleep(ctx, clock, initialLookupsInterval, nil) {
			return
		}
	}
}
