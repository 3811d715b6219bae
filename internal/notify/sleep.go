package notify

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// Sleep waits for d, or until wake (which may be nil) is ready. It returns
// false if ctx has ended.
func Sleep(ctx context.Context, c clock.Clock, d time.Duration, wake <-chan struct{}) bool {
	if d > 0 {
		timer := c.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C():
		case <-wake:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
