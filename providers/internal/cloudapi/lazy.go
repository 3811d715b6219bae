package cloudapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
)

var errClosed = errors.New("the connection is closed")

// Lazy holds a value that is opened on first use, such as a session. Concurrent
// callers share one attempt to open it. A failure is not cached: the next caller
// tries again. The zero value is ready, and safe for concurrent use.
type Lazy[T any] struct {
	mu      sync.Mutex
	value   *T
	expired bool
	closed  bool
	attempt *attempt[T] // nil unless open is running
}

// OpenFunc opens the value of a Lazy. expired is the value that it replaces, which
// it must dispose of, or nil.
type OpenFunc[T any] func(ctx context.Context, expired *T) (*T, error)

// attempt is one call of an OpenFunc. value and err are set before done is closed.
type attempt[T any] struct {
	cancel context.CancelFunc
	done   chan struct{}
	value  *T
	err    error
}

// Get returns the value, and calls open if there is none.
//
// Get returns when ctx ends, but open goes on until timeout, on a goroutine of
// its own. Other callers may be waiting for it, and an abandoned login would
// leave a session on the server that nobody can log out of.
func (l *Lazy[T]) Get(ctx context.Context, timeout time.Duration, open OpenFunc[T]) (*T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	if l.attempt == nil && !l.closed && (l.value == nil || l.expired) {
		l.startLocked(ctx, timeout, open)
	}
	value, running, closed := l.value, l.attempt, l.closed
	l.mu.Unlock()

	switch {
	case closed:
		return nil, errClosed
	case running == nil:
		return value, nil
	}
	select {
	case <-running.done:
		return running.value, running.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Lazy[T]) startLocked(ctx context.Context, timeout time.Duration, open OpenFunc[T]) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	running := &attempt[T]{cancel: cancel, done: make(chan struct{})}
	expired := l.value
	l.value, l.expired, l.attempt = nil, false, running

	go func() {
		defer close(running.done)
		defer cancel()
		running.err = panics.Recover(func() error {
			value, err := open(ctx, expired)
			if err == nil {
				running.value = value
			}
			return err
		})
		l.mu.Lock()
		defer l.mu.Unlock()
		l.value, l.attempt = running.value, nil
	}()
}

// Expire makes the next Get open a new value. It does nothing if value has been
// replaced already, so that many callers who see one session expire cause one login.
func (l *Lazy[T]) Expire(value *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.value == value {
		l.expired = true
	}
}

// Close makes every later Get fail, and returns the value to dispose of, or nil.
// If an OpenFunc is running, Close waits for it to return, and cancels its
// context after grace or when ctx ends.
func (l *Lazy[T]) Close(ctx context.Context, grace time.Duration) *T {
	l.mu.Lock()
	l.closed = true
	running := l.attempt
	l.mu.Unlock()

	if running != nil {
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		context.AfterFunc(ctx, running.cancel)
		<-running.done
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	value := l.value
	l.value = nil
	return value
}
