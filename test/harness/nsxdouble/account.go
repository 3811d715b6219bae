package nsxdouble

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// NSX locks an account after five failed logins, until none has been tried for 15 minutes.
const (
	lockoutFailures = 5
	lockoutPeriod   = 15 * time.Minute
)

// account is the user, and the access tokens of VMware Cloud.
type account struct {
	password    string
	failures    int
	lastFailure time.Time

	tokens map[string]bool
	issued int
}

// SetPassword changes the user's password.
func (s *Server) SetPassword(password string) { s.locked(func() { s.account.password = password }) }

// LockedOut reports whether the user is refused even with the right password.
func (s *Server) LockedOut() (lockedOut bool) {
	s.locked(func() { lockedOut = s.account.recentFailures(s.clock.Now()) >= lockoutFailures })
	return lockedOut
}

// ExpireTokens ends every access token.
func (s *Server) ExpireTokens() { s.locked(func() { clear(s.account.tokens) }) }

func (a *account) recentFailures(now time.Time) int {
	if now.Sub(a.lastFailure) >= lockoutPeriod {
		return 0
	}
	return a.failures
}

func (a *account) admits(r *http.Request, now time.Time) bool {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return true
	}
	header := r.Header.Get("Authorization")
	if header == "" {
		return a.tokens[r.Header.Get("csp-auth-token")]
	}
	login := base64.StdEncoding.EncodeToString([]byte(User + ":" + a.password))
	failures := a.recentFailures(now)
	if failures < lockoutFailures && (header == "Basic "+login || header == "Remote "+login) {
		a.failures = 0
		return true
	}
	a.failures, a.lastFailure = failures+1, now
	return false
}

func (a *account) issueToken(refreshToken string) (json.RawMessage, *refusal) {
	if refreshToken != RefreshToken {
		return nil, refuse(http.StatusBadRequest, 400, "invalid_grant: %s", refreshToken)
	}
	a.issued++
	token := fmt.Sprint("access-", a.issued)
	a.tokens[token] = true
	return fmt.Appendf(nil, `{"access_token":%q,"expires_in":1799}`, token), nil
}
