package cloudapi

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// opener opens the numbers 1, 2 and so on. Each takes a second of synctest's clock.
type opener struct {
	calls    int
	replaced []int
}

func (o *opener) open(ctx context.Context, expired *int) (*int, error) {
	o.calls++
	if expired != nil {
		o.replaced = append(o.replaced, *expired)
	}
	select {
	case <-time.After(time.Second):
		return new(o.calls), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestLazyOpensOnceForAllCallersAndOncePerExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lazy Lazy[int]
		var o opener
		first, _ := lazy.Get(t.Context(), time.Minute, o.open)
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				lazy.Expire(first)
				if got, err := lazy.Get(t.Context(), time.Minute, o.open); err != nil || *got != 2 {
					t.Errorf("got %v, %v, want the second value", got, err)
				}
			})
		}
		callers.Wait()
		lazy.Expire(first)
		if _, err := lazy.Get(t.Context(), time.Minute, o.open); err != nil || o.calls != 2 || len(o.replaced) != 1 || o.replaced[0] != 1 {
			t.Errorf("got %v after %+v, want two calls, of which one replaced 1", err, o)
		}
	})
}

func TestLazyCachesNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lazy Lazy[int]
		var o opener
		for want, open := range map[string]OpenFunc[int]{
			"refused":           func(context.Context, *int) (*int, error) { return new(7), errors.New("refused") },
			"panic: boom":       func(context.Context, *int) (*int, error) { panic("boom") },
			"deadline exceeded": o.open,
		} {
			if got, err := lazy.Get(t.Context(), time.Millisecond, open); got != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, %v, want the error %q", got, err, want)
			}
		}
		if _, err := lazy.Get(t.Context(), time.Minute, o.open); err != nil {
			t.Error(err)
		}
	})
}

func TestLazyClose(t *testing.T) {
	for name, tc := range map[string]struct {
		grace     time.Duration
		wantValue bool
	}{
		"returns the value of an attempt that its caller left": {time.Minute, true},
		"cancels an attempt that outlasts the grace":           {time.Millisecond, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var lazy Lazy[int]
				var o opener
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				if _, err := lazy.Get(ctx, time.Minute, o.open); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("Get: %v, want the caller's own deadline", err)
				}
				if got := lazy.Close(t.Context(), tc.grace); (got != nil) != tc.wantValue {
					t.Errorf("Close returned %v", got)
				}
				if _, err := lazy.Get(t.Context(), time.Minute, o.open); !errors.Is(err, errClosed) || o.calls != 1 {
					t.Errorf("Get after Close: %v, after %d calls", err, o.calls)
				}
				if got := lazy.Close(t.Context(), 0); got != nil {
					t.Error("a second Close returned the value again")
				}
			})
		})
	}
}
