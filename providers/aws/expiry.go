package aws

import (
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// expiry is a flag that clears itself.
type expiry struct {
	clock clock.PassiveClock
	until atomic.Pointer[time.Time]
}

func (e *expiry) setFor(d time.Duration) {
	until := e.clock.Now().Add(d)
	e.until.Store(&until)
}

func (e *expiry) isSet() bool {
	until := e.until.Load()
	return until != nil && e.clock.Now().Before(*until)
}
