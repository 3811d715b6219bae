package oci

import (
	"crypto/rsa"
	"fmt"
	"regexp"
	"sync"

	"github.com/oracle/oci-go-sdk/v65/common"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// tokenRefusal matches the SDK's errors for a 401 or 403 from either token service. They have no type.
var tokenRefusal = regexp.MustCompile(`token endpoint response 40[13]|error 40[13] [^:]*returned by auth service`)

// tokenSigner signs with a token that the SDK fetches and renews on demand. It marks a
// refused token request as providers.ErrRejected.
type tokenSigner struct {
	// mu is needed because the SDK's token exchange is not safe for concurrent use. A
	// caller that waits for it would otherwise wait for the same token.
	mu       sync.Mutex
	provider common.KeyProvider

	// backoff is nil if the login has no secret that could lock an account.
	backoff *cloudapi.LoginBackoff
}

func (s *tokenSigner) PrivateRSAKey() (*rsa.PrivateKey, error) {
	return withToken(s, s.provider.PrivateRSAKey)
}

func (s *tokenSigner) KeyID() (string, error) { return withToken(s, s.provider.KeyID) }

func withToken[T any](s *tokenSigner, get func() (T, error)) (value T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backoff != nil {
		if err := s.backoff.Err(); err != nil {
			return value, err
		}
	}
	value, err = get()
	switch {
	case err == nil || !tokenRefusal.MatchString(err.Error()):
		return value, err
	case s.backoff != nil:
		return value, s.backoff.Reject(shorten(err))
	}
	return value, fmt.Errorf("%w: %w", providers.ErrRejected, shorten(err))
}
