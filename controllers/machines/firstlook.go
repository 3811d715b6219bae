package machines

import (
	"context"
	"slices"
	"time"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

const (
	firstLookPatience = 10 * time.Second
	firstLookInterval = 100 * time.Millisecond
)

// AwaitFirstLook waits a little for the Nodes without a stamp to be read and, if
// found, stamped. A controller that starts after it sees a newly adopted cluster
// whole, and does not build a load balancer for the first few Nodes.
func (o *Observer) AwaitFirstLook(ctx context.Context) {
	undecided := func(s Status) bool {
		unstamped := s.Relation == sharding.Candidate || s.Relation == sharding.Claimable
		return unstamped && (s.Reading.Started.IsZero() || s.Reading.Found())
	}
	for start := o.Clock.Now(); o.Clock.Since(start) < firstLookPatience && slices.ContainsFunc(o.Statuses(), undecided); {
		if !notify.Sleep(ctx, o.Clock, firstLookInterval, nil) {
			return
		}
	}
}
