package cluster

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// Timeout bounds a wait. It is generous, as only a failing test spends it.
const Timeout = 2 * time.Minute

// Poll calls check until it returns nil. When ctx ends first, the error holds
// the last reason that check gave.
func Poll(ctx context.Context, check func(context.Context) error) error {
	var reason error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if reason == nil || !expired(ctx) { // A check that was cut short explains nothing.
			reason = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (gave up: %w)", reason, ctx.Err())
		case <-time.After(pause):
		}
	}
}

func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// Eventually polls check for up to [Timeout], then fails the test with what was
// awaited and the last reason.
func Eventually(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	defer cancel()
	if err := Poll(ctx, check); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}
