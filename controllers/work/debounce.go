package work

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/notify"
)

// Debounce merges a burst of nudges into few calls.
type Debounce struct {
	// A call comes after Quiet without a nudge, and at most Longest after the first.
	Quiet, Longest time.Duration
}

// Run calls settled until ctx ends.
func (d Debounce) Run(ctx context.Context, c clock.Clock, nudges notify.Nudge, settled func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-nudges:
		}
		for first, busy := c.Now(), true; busy && c.Since(first) < d.Longest; busy = nudges.Take() {
			if !notify.Sleep(ctx, c, d.Quiet, nil) {
				return
			}
		}
		settled()
	}
}

// Every calls f after each period, and at each nudge, until ctx ends. nudges may be nil.
func Every(ctx context.Context, c clock.Clock, period time.Duration, nudges notify.Nudge, f func()) {
	for notify.Sleep(ctx, c, period, nudges) {
		f()
	}
}
