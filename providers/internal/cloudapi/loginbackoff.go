package cloudapi

import (
	"crypto/sha256"
	"fmt"
	"maps"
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
	key    [sha256.Size]byte
}

// NewLoginBackoff returns a LoginBackoff that allows a login, and shares its state with no other.
func NewLoginBackoff(clock clock.PassiveClock) *LoginBackoff {
	return new(LoginBackoffs).For(clock)
}

// Err returns nil if the credentials may be sent, and otherwise the error of the
// last Reject.
func (b *LoginBackoff) Err() error {
	b.shared.mu.Lock()
	defer b.shared.mu.Unlock()
	last := b.shared.rejections[b.key]
	if b.clock.Now().Before(last.until) {
		return last.err
	}
	return nil
}

// Reject starts the back-off, and returns an error that wraps providers.ErrRejected.
// The error quotes cause but does not wrap it, so that a caller cannot mistake it
// for a new rejection and extend the back-off forever.
func (b *LoginBackoff) Reject(cause error) error {
	now := b.clock.Now()
	err := fmt.Errorf("%w: %s; they are tried again when they change, or after %v", providers.ErrRejected, cause.Error(), loginBackoffPeriod)
	b.shared.record(b.key, rejection{err: err, until: now.Add(loginBackoffPeriod)}, now)
	return err
}

// LoginBackoffs remembers rejected credentials across backends. Keep one in the
// providers.Type, so that neither a reload nor a second shard sends them again.
// The zero value is ready, and safe for concurrent use.
type LoginBackoffs struct {
	mu         sync.Mutex
	rejections map[[sha256.Size]byte]rejection
}

type rejection struct {
	err   error
	until time.Time
}

// For returns the LoginBackoff of some credentials, such as a host, a user and a
// password. Only a hash of them is kept.
func (s *LoginBackoffs) For(clock clock.PassiveClock, credentials ...string) *LoginBackoff {
	return &LoginBackoff{clock: clock, shared: s, key: sha256.Sum256(fmt.Appendf(nil, "%q", credentials))}
}

func (s *LoginBackoffs) record(key [sha256.Size]byte, latest rejection, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rejections == nil {
		s.rejections = map[[sha256.Size]byte]rejection{}
	}
	maps.DeleteFunc(s.rejections, func(_ [sha256.Size]byte, old rejection) bool { return now.After(old.until) })
	s.rejections[key] = latest
}
