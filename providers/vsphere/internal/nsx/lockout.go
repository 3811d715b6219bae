package nsx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
)

const (
	// NSX locks an account after five failed logins, until none was tried for this long.
	lockoutPeriod = 15 * time.Minute

	// Rejected credentials are tried again at a multiple of retrySlot on the clock. All
	// replicas thus try together, and leave a gap in which a lockout ends.
	retrySlot = 20 * time.Minute

	// noticeSpread is how much later than this replica another may first be rejected.
	// A retry waits until that failure too is forgotten, or the two would add up.
	noticeSpread = 4 * time.Minute

	// acceptedFor is how long accepted credentials may be sent in many requests at once.
	acceptedFor = 5 * time.Second

	// longestTurn bounds how long a request that hangs can keep the next one waiting.
	longestTurn = time.Second
)

// lockoutGuard keeps a wrong password from locking the account. Every request is a
// login, so requests take turns until one is accepted, and stop when one is rejected.
type lockoutGuard struct {
	clock clock.PassiveClock
	turn  chan struct{}

	mu            sync.Mutex
	acceptedUntil time.Time
	rejection     error
	retryAt       time.Time
}

func newLockoutGuard(clock clock.PassiveClock) *lockoutGuard {
	return &lockoutGuard{clock: clock, turn: make(chan struct{}, 1)}
}

// try calls send, unless the credentials are held back.
func (g *lockoutGuard) try(ctx context.Context, send func() error) error {
	select {
	case g.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	endTurn := sync.OnceFunc(func() { <-g.turn })
	defer endTurn()
	accepted, err := g.state()
	if err != nil {
		return err
	}
	if accepted {
		endTurn()
	} else {
		defer time.AfterFunc(longestTurn, endTurn).Stop()
	}
	return g.record(send())
}

func (g *lockoutGuard) state() (accepted bool, rejection error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	if now.Before(g.retryAt) {
		return false, g.rejection
	}
	return now.Before(g.acceptedUntil), nil
}

// record notes how a request ended, and returns the error for its caller.
func (g *lockoutGuard) record(err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	switch {
	case loginRejected(err):
		g.retryAt = now.Add(noticeSpread + lockoutPeriod).Truncate(retrySlot).Add(retrySlot)
		g.rejection = fmt.Errorf("%w: %s; they are tried again when they change, or at %s",
			providers.ErrRejected, err.Error(), g.retryAt.UTC().Format("15:04 MST"))
		return g.rejection
	case err == nil, errors.As(err, new(*apiError)):
		g.acceptedUntil = now.Add(acceptedFor)
	}
	return err
}
