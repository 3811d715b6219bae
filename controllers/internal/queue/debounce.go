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

// Every calls f after each period, and whenever wake is ready, until ctx ends. wake may be nil.
func Every(ctx context.Context, c clock.Clock, period time.Duration, wake <-chan struct{}, f func()) {
	for notify.Sleep(ctx, c, period, wake) {
		f()
	}
}
