package aws

import (
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// expiringFlag is a flag that clears itself after a duration.
type expiringFlag struct {
	clock clock.PassiveClock
	until atomic.Pointer[time.Time]
}

func (e *expiringFlag) setFor(d time.Duration) {
	until := e.clock.Now().Add(d)
	e.until.Store(&until)
}

func (e *expiringFlag) isSet() bool {
	until := e.until.Load()
	return until != nil && e.clock.Now().Before(*until)
}
