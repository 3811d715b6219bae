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

// WaitForInitialLookups waits up to 10 s until each Node without an owner record
// has been looked up and, if its machine was found, has been given one. In a
// cluster that is new to the shard, a controller that started earlier would
// build its load balancers for the first few Nodes only.
func (o *Observer) WaitForInitialLookups(ctx context.Context) {
	undecided := func(s nodestate.Status) bool {
		unowned := s.Relation == sharding.Candidate || s.Relation == sharding.Claimable
		return unowned && (s.Observation.Started.IsZero() || s.Observation.Found())
	}
	clock := o.config.Clock
	start := clock.Now()
	for clock.Since(start) < initialLookupsTimeout && slices.ContainsFunc(o.Statuses(), undecided) {
		if !notify.Sleep(ctx, clock, initialLookupsInterval, nil) {
			return
		}
	}
}
