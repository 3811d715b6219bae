package vsphere

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
)

var errClosed = errors.New("the connection is closed")

// shared holds something that lives on the server, such as a session, and opens
// it on demand, once for all callers. Opening outlasts the caller that began it:
// to hang up on a login would leave a session that nobody can log out of.
type shared[T any] struct {
	mu      sync.Mutex
	value   *T
	expired bool
	opening *opening[T]
	closed  bool
}

type opening[T any] struct {
	cancel context.CancelFunc
	done   chan struct{}
	value  *T
	err    error
}

// opener makes a value. It has to dispose of the expired one, if there is one.
type opener[T any] func(ctx context.Context, expired *T) (*T, error)

func (s *shared[T]) get(ctx context.Context, timeout time.Duration, open opener[T]) (*T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	if s.opening == nil && !s.closed && (s.value == nil || s.expired) {
		s.begin(ctx, timeout, open)
	}
	value, attempt, closed := s.value, s.opening, s.closed
	s.mu.Unlock()
	switch {
	case closed:
		return nil, errClosed
	case attempt == nil:
		return value, nil
	}
	select {
	case <-attempt.done:
		return attempt.value, attempt.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// begin is called with the lock held.
func (s *shared[T]) begin(ctx context.Context, timeout time.Duration, open opener[T]) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	attempt, expired := &opening[T]{cancel: cancel, done: make(chan struct{})}, s.value
	s.value, s.expired, s.opening = nil, false, attempt
	go func() {
		defer close(attempt.done)
		defer cancel()
		attempt.err = panics.Recover(func() (err error) {
			attempt.value, err = open(ctx, expired)
			return err
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		s.opening = nil
		if attempt.err == nil {
			s.value = attempt.value
		}
	}()
}

// expire makes the next get open a new value, unless this one is replaced already.
func (s *shared[T]) expire(value *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = s.expired || s.value == value
}

// close returns the value to dispose of, or nil. An opening that is under way
// has grace to finish.
func (s *shared[T]) close(ctx context.Context, grace time.Duration) *T {
	s.mu.Lock()
	s.closed = true
	attempt := s.opening
	s.mu.Unlock()
	if attempt != nil {
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		context.AfterFunc(ctx, attempt.cancel)
		<-attempt.done
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	value := s.value
	s.value = nil
	return value
}
