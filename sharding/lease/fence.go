package lease

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
)

// ErrFenced is wrapped by the error of every write that a Fence refuses.
var ErrFenced = errors.New("write refused: this replica is not acting for the shard")

// Fence refuses writes unless it is open and the terms it was opened for last.
// The zero value is closed.
type Fence struct {
	terms atomic.Pointer[[]*Term]
}

// Open lets writes pass while all of terms last; with none, until Close.
func (f *Fence) Open(terms ...*Term) { f.terms.Store(&terms) }

// Close refuses every further write.
func (f *Fence) Close() { f.terms.Store(nil) }

// Check returns nil if a write may start now.
func (f *Fence) Check() error {
	terms := f.terms.Load()
	if terms == nil {
		return ErrFenced
	}
	for _, term := range *terms {
		if err := term.Check(); err != nil {
			return fmt.Errorf("%w: %w", ErrFenced, err)
		}
	}
	return nil
}

// Transport checks the fence before each request for which isWrite is true. In
// the transport the check comes after rate limiting, and again on every retry.
func (f *Fence) Transport(next http.RoundTripper, isWrite func(*http.Request) bool) http.RoundTripper {
	return &fencedTransport{fence: f, next: next, isWrite: isWrite}
}

type fencedTransport struct {
	fence   *Fence
	next    http.RoundTripper
	isWrite func(*http.Request) bool
}

func (t *fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.isWrite(req) {
		if err := t.fence.Check(); err != nil {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, err
		}
	}
	return t.next.RoundTrip(req)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (t *fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
