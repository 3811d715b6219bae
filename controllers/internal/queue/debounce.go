package queue

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/notify"
)

// Debounce merges a burst of requests into few calls.
type Debounce struct {
	// A call comes once there has been no request for Quiet, and at the latest
	// Longest after the first request.
	Quiet, Longest time.Duration
}

// Run calls f after each burst of requests on trigger, until ctx ends.
func (d Debounce) Run(ctx context.Context, c clock.Clock, trigger notify.Trigger, f func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-trigger:
		}
		first := c.Now()
		for {
			if !notify.Sleep(ctx, c, d.Quiet, nil) {
				return
			}
			if !trigger.Take() || c.Since(first) >= d.Longest {
				break
			}
		}
		f()
	}
}

// Resync calls a function periodically, and more often for a while after it
// starts or is restarted.
//
// A request can reach the cloud long after its sender gave up or died, and undo
// later work. Nothing announces that, so a controller looks again after the start
// of a term and after a failed write. The gaps double, so a late write is noticed
// within about as long as it was delayed.
type Resync struct {
	// First is the first gap, and Period the longest.
	First, Period time.Duration
}

// Run calls f until ctx ends. A request on restart makes the gaps short again; it may be nil.
func (r Resync) Run(ctx context.Context, c clock.Clock, restart notify.Trigger, f func()) {
	first := min(r.First, r.Period)
	gap := first
	due := c.Now().Add(gap)
	for notify.Sleep(ctx, c, due.Sub(c.Now()), restart) {
		if wait := due.Sub(c.Now()); wait > 0 {
			gap = first
			due = c.Now().Add(min(wait, gap))
			continue
		}
		f()
		gap = min(2*gap, r.Period)
		due = c.Now().Add(gap)
	}
}
