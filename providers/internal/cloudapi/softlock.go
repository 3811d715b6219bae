package cloudapi

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// SoftLock lets one caller at a time make a costly read whose result the others can
// use. A caller that has waited too long goes ahead without the lock, so a read that
// hangs delays the others only briefly. It saves calls, and guards no data.
type SoftLock struct {
	held    *semaphore.Weighted
	maxWait time.Duration
}

// NewSoftLock returns a lock for which a caller waits at most maxWait.
func NewSoftLock(maxWait time.Duration) *SoftLock {
	return &SoftLock{held: semaphore.NewWeighted(1), maxWait: maxWait}
}

// Lock returns once the caller has the lock, maxWait has passed, or ctx has ended.
// Call unlock in every case.
func (l *SoftLock) Lock(ctx context.Context) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, l.maxWait)
	defer cancel()
	if l.held.Acquire(ctx, 1) != nil {
		return func() {}
	}
	return func() { l.held.Release(1) }
}
