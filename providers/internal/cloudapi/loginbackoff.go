package cloudapi

import (
	"crypto/sha256"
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
	clock  clock.PassiveClock
	shared *LoginBackoffs
	login  login
}

// login is credentials and the server that they are sent to.
type login struct {
	server string
	// credentials is a hash, so that no secret outlives its backend.
	credentials [sha256.Size]byte
}

// Err returns nil if the credentials may be sent, and otherwise the error of the
// last Reject.
func (b *LoginBackoff) Err() error {
	b.shared.mu.Lock()
	defer b.shared.mu.Unlock()
	last := b.shared.rejections[b.login]
	if b.clock.Now().Before(last.until) {
		return last.err
	}
	return nil
}

// Reject starts the back-off, and returns an error that wraps providers.ErrRejected.
// The error quotes cause but does not wrap it, so that a caller cannot mistake it
// for a new rejection and extend the back-off forever.
//
// Servers that reject the same credentials may share one account. So they take turns:
// the five minutes start when the others' back-offs have ended.
func (b *LoginBackoff) Reject(cause error) error {
	s := b.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	now := b.clock.Now()
	start := now
	for other, earlier := range s.rejections {
		switch {
		case now.After(earlier.until):
			delete(s.rejections, other)
		case other != b.login && other.credentials == b.login.credentials && earlier.until.After(start):
			start = earlier.until
		}
	}
	until := start.Add(loginBackoffPeriod)
	err := fmt.Errorf("%w: %s; they are tried again when they change, or after %v", providers.ErrRejected, cause.Error(), until.Sub(now).Round(time.Minute))
	if s.rejections == nil {
		s.rejections = map[login]rejection{}
	}
	s.rejections[b.login] = rejection{err: err, until: until}
	return err
}

// LoginBackoffs remembers rejected credentials across backends. Keep one in the
// providers.Type, so that neither a reload nor a second shard sends them again.
// The zero value is ready, and safe for concurrent use.
type LoginBackoffs struct {
	mu         sync.Mutex
	rejections map[login]rejection
}

type rejection struct {
	err   error
	until time.Time
}

// For returns the LoginBackoff of a user's secret at a server.
func (s *LoginBackoffs) For(clock clock.PassiveClock, server, user, secret string) *LoginBackoff {
	credentials := sha256.Sum256(fmt.Appendf(nil, "%q %q", user, secret))
	return &LoginBackoff{clock: clock, shared: s, login: login{server: server, credentials: credentials}}
}
