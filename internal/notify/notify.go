// Package notify wakes goroutines that wait for shared state to change.
package notify

import (
	"context"
	"sync"
)

// Broadcaster tells any number of waiters that something has changed. The zero
// value is ready to use.
type Broadcaster struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Take it before reading
// the state, so that no change can fall between the read and the wait.
func (b *Broadcaster) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify wakes every waiter.
func (b *Broadcaster) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Await blocks until condition is true, checking it after each Notify. It
// returns false if ctx ends first.
func (b *Broadcaster) Await(ctx context.Context, condition func() bool) bool {
	for ctx.Err() == nil {
		next := b.Next()
		if condition() {
			return true
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return false
}

// Trigger asks one goroutine to run soon. Requests that it has not yet received
// merge into one.
type Trigger chan struct{}

// NewTrigger returns a Trigger with no request pending.
func NewTrigger() Trigger { return make(Trigger, 1) }

// Send makes a request. It never blocks.
func (t Trigger) Send() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Take reports whether a request was pending, and clears it.
func (t Trigger) Take() bool {
	select {
	case <-t:
		return true
	default:
		return false
	}
}
