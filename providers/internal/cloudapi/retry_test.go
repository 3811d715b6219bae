package cloudapi

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// The durations are those of synctest's clock.
func TestRetry(t *testing.T) {
	busy, fatal := errors.New("busy"), errors.New("fatal")
	const s = time.Second
	for name, tc := range map[string]struct {
		retry       Retry
		errs        []error // one for each expected call
		least, most time.Duration
	}{
		"a success is not repeated":       {Retry{Attempts: 3, Delay: s}, []error{nil}, 0, 0},
		"nor is an error that If rejects": {Retry{Attempts: 3}, []error{busy, fatal}, 0, 0},
		"one call is always made":         {Retry{}, []error{busy}, 0, 0},
		"the delay doubles":               {Retry{Attempts: 4, Delay: s}, []error{busy, busy, busy, busy}, 7 * s, 11 * s},
		"but only up to the cap":          {Retry{Attempts: 2, Delay: time.Hour}, []error{busy, nil}, 10 * s, 10 * s},
		"the context ends a pause":        {Retry{Attempts: 9, Delay: time.Hour}, []error{busy, busy}, 15 * s, 15 * s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 15*s)
				defer cancel()
				tc.retry.If = func(err error) bool { return !errors.Is(err, fatal) }
				start, calls := time.Now(), 0
				err := tc.retry.Do(ctx, func() error {
					calls++
					return tc.errs[min(calls, len(tc.errs))-1]
				})
				if calls != len(tc.errs) || !errors.Is(err, tc.errs[len(tc.errs)-1]) {
					t.Errorf("got %v after %d calls, want the last of %v", err, calls, tc.errs)
				}
				if paused := time.Since(start); paused < tc.least || paused > tc.most {
					t.Errorf("paused for %v, want %v to %v", paused, tc.least, tc.most)
				}
			})
		})
	}
}
