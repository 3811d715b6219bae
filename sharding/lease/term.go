// Package lease lets one process at a time act for a shard.
//
// client-go's elector acquires and renews the Lease, but it does not stop a
// leader that has lost it: its documentation says that it provides no fencing.
// This package adds a leadership [Term] that ends before any other process can
// start one, a write [Fence] that refuses requests outside a Term, and a release
// that comes only after the work has stopped.
package lease

import (
	"errors"
	"sync"
	"time"
)

var (
	errExpired     = errors.New("the Lease was not renewed in time")
	errOtherHolder = errors.New("the Lease has passed to another holder")
	errReleased    = errors.New("the Lease was given up")
)

// instant is one moment on both clocks. The monotonic clock may stand still
// while a virtual machine is suspended, and the wall clock may be set back, so
// a deadline has passed as soon as either says so.
type instant struct {
	wall      time.Time
	monotonic time.Duration
}

func systemClocks() func() instant {
	origin := time.Now()
	return func() instant {
		now := time.Now()
		return instant{wall: now.Round(0), monotonic: now.Sub(origin)}
	}
}

func (i instant) since(earlier instant) time.Duration {
	return max(i.wall.Sub(earlier.wall), i.monotonic-earlier.monotonic)
}

// Term is a leadership term: one unbroken period in which this process holds a
// Lease. A term that has ended never resumes. Winning the Lease again starts a new one.
type Term struct {
	now      func() instant
	validity time.Duration
	started  chan struct{}
	done     chan struct{}

	mu      sync.Mutex
	renewed instant
	expiry  *time.Timer // nil until the term starts
	cause   error
}

func newTerm(now func() instant, validity time.Duration) *Term {
	return &Term{now: now, validity: validity, started: make(chan struct{}), done: make(chan struct{})}
}

// Check returns nil while the term lasts, and afterwards why it ended. It reads
// the clocks itself, since a process that was frozen may run before its timers do.
func (t *Term) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkLocked()
}

// left returns how long the term lasts unless it is renewed.
func (t *Term) left() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.checkLocked() != nil {
		return 0
	}
	return t.validity - t.now().since(t.renewed)
}

func (t *Term) checkLocked() error {
	if t.expiry != nil && t.now().since(t.renewed) >= t.validity {
		t.endLocked(errExpired)
	}
	return t.cause
}

// renew starts or extends the term. It counts from when the write was sent.
// Other replicas count from when they saw the write, which is later, so the
// term ends here before it expires for them.
func (t *Term) renew(sent instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.checkLocked() != nil {
		return
	}
	t.renewed = sent
	left := t.validity - t.now().since(sent)
	if t.expiry != nil {
		t.expiry.Reset(left)
		return
	}
	t.expiry = time.AfterFunc(left, func() { _ = t.Check() })
	close(t.started)
}

func (t *Term) hasStarted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expiry != nil
}

func (t *Term) end(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked(cause)
}

func (t *Term) endLocked(cause error) {
	if t.cause != nil {
		return
	}
	t.cause = cause
	close(t.done)
	if t.expiry != nil {
		t.expiry.Stop()
	}
}
