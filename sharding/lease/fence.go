package lease

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

// ErrFenced is wrapped by the error of every write that a Fence refuses.
var ErrFenced = errors.New("write refused: this replica is not acting for the shard")

// Fence is a write fence: it refuses a shard's writes, to the cloud and to the
// API server, unless this process is the shard's leader. The zero value is closed.
type Fence struct {
	terms atomic.Pointer[[]*Term]
}

// Open lets writes pass for as long as all of terms last. With no term, as under
// --leader-elect=false, they pass until Close.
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

// OpenFor returns how long writes may start if no Lease is renewed, up to a minute.
func (f *Fence) OpenFor() time.Duration {
	terms := f.terms.Load()
	if terms == nil {
		return 0
	}
	left := time.Minute
	for _, term := range *terms {
		left = min(left, term.left())
	}
	return left
}

// Transport checks the fence before each request for which isWrite is true. The
// check is in the transport so that it comes after any wait for a rate limiter,
// and is repeated for every retry.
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
