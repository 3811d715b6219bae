package cloudapi

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
)

// loginBackoffPeriod is long enough for vCenter, which by default locks an
// account after five failed logins in three minutes.
const loginBackoffPeriod = 5 * time.Minute

// LoginBackoff holds back credentials for five minutes after the server has
// rejected them, so that probes and retries do not lock the account. Changed
// credentials are tried at once, because they rebuild the backend.
// It is safe for concurrent use.
type LoginBackoff struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	err   error
	until time.Time
}

// NewLoginBackoff returns a LoginBackoff that allows a login.
func NewLoginBackoff(clock clock.PassiveClock) *LoginBackoff {
	return &LoginBackoff{clock: clock}
}

// Err returns nil if the credentials may be sent, and otherwise the error of the
// last Reject.
func (b *LoginBackoff) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clock.Now().Before(b.until) {
		return b.err
	}
	return nil
}

// Reject starts the back-off, and returns an error that wraps providers.ErrRejected.
// The error quotes cause but does not wrap it, so that a caller cannot mistake it
// for a new rejection and extend the back-off forever.
func (b *LoginBackoff) Reject(cause error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.until = b.clock.Now().Add(loginBackoffPeriod)
	b.err = fmt.Errorf("%w: %s; they are tried again when they change, or after %v", providers.ErrRejected, cause.Error(), loginBackoffPeriod)
	return b.err
}
