// Package notify wakes goroutines that wait for shared state to change.
package notify

import (
	"context"
	"sync"
)

// Signal tells any number of waiters that something changed. The zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before reading
// the state, so that no change falls between the read and the wait.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Raise wakes every waiter.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Await blocks until holds is true, and returns false if ctx ends first.
func (s *Signal) Await(ctx context.Context, holds func() bool) bool {
	for ctx.Err() == nil {
		next := s.Next()
		if holds() {
			return true
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return false
}

// Nudge asks one goroutine to run soon. Requests that it has not yet taken merge.
type Nudge chan struct{}

// NewNudge returns a Nudge with no request pending.
func NewNudge() Nudge { return make(Nudge, 1) }

// Send never blocks.
func (n Nudge) Send() {
	select {
	case n <- struct{}{}:
	default:
	}
}

// Take reports whether a request was pending, and clears it.
func (n Nudge) Take() bool {
	select {
	case <-n:
		return true
	default:
		return false
	}
}
