package queue

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/notify"
)

// The tests run on the simulated clock of testing/synctest, so the times are exact.

// attempts runs one worker for an hour, and returns when each key was processed.
func attempts(t *testing.T, keys []string, process func(key string, attempt int) error) map[string][]time.Duration {
	times := map[string][]time.Duration{}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		q := New[string]("", "key", Backoff{First: time.Second, Longest: 4 * time.Second})
		for _, key := range keys {
			q.Add(key)
		}
		start := time.Now()
		q.Run(ctx, 1, func(_ context.Context, key string) error {
			times[key] = append(times[key], time.Since(start))
			return process(key, len(times[key]))
		})
	})
	return times
}

func TestAKeyThatFailsIsRetriedLaterAndHoldsUpNoOther(t *testing.T) {
	const s = time.Second
	got := attempts(t, []string{"panics", "fails", "waits", "works"}, func(key string, attempt int) error {
		switch {
		case key == "panics" && attempt == 1:
			panic("bug")
		case key == "fails" && attempt <= 4:
			return errors.New("refused")
		case key == "waits" && attempt == 1:
			return fmt.Errorf("ensuring: %w", cloudapi.NewRetryError("provisioning", time.Minute))
		}
		return nil
	})
	want := map[string][]time.Duration{
		"panics": {0, s},
		"fails":  {0, s, 3 * s, 7 * s, 11 * s},
		"waits":  {0, time.Minute},
		"works":  {0},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDebounceMergesABurstButNotForEver(t *testing.T) {
	for name, c := range map[string]struct {
		requests int
		want     []time.Duration
	}{
		"one request":  {1, []time.Duration{time.Second}},
		"a burst":      {4, []time.Duration{2 * time.Second}},
		"a long burst": {20, []time.Duration{5 * time.Second, 7100 * time.Millisecond}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			trigger, start := notify.NewTrigger(), time.Now()
			go func() {
				for range c.requests {
					trigger.Send()
					time.Sleep(300 * time.Millisecond)
				}
			}()
			var got []time.Duration
			Debounce{Quiet: time.Second, Longest: 5 * time.Second}.Run(ctx, clock.RealClock{}, trigger, func() { got = append(got, time.Since(start)) })
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		})
	}
}

func TestResyncsComeEarlyAfterTheStartAndAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
		defer cancel()
		restart, start := notify.NewTrigger(), time.Now()
		time.AfterFunc(30*time.Second, restart.Send)
		var got []int
		Resync{First: time.Second, Period: 10 * time.Second}.Run(ctx, clock.RealClock{}, restart, func() { got = append(got, int(time.Since(start).Seconds())) })
		if diff := cmp.Diff([]int{1, 3, 7, 15, 25, 31, 33, 37, 45}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAChangeThatKeepsBeingUndoneIsRepeatedEverMoreSlowly(t *testing.T) {
	var repeats Repeats
	now := time.Now()
	var delays []int
	for range 16 {
		var wait *cloudapi.RetryError
		delay := time.Duration(0)
		if err := repeats.Check(now, "a", "label it"); errors.Is(err, ErrUndone) && errors.As(err, &wait) {
			delay = wait.RetryAfter()
		}
		now = now.Add(delay)
		delays = append(delays, int(delay.Seconds()))
		repeats.Record(now, "a", "label it")
	}
	if diff := cmp.Diff([]int{0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, delays); diff != "" {
		t.Error(diff)
	}
	if err := errors.Join(repeats.Check(now, "b", "label it"), repeats.Check(now, "a", "taint it")); err != nil {
		t.Errorf("another change is held up: %v", err)
	}

	now = now.Add(10 * time.Minute)
	repeats.Record(now, "a", "label it")
	if err := repeats.Check(now, "a", "label it"); err != nil {
		t.Errorf("a change that has lasted is still held up: %v", err)
	}
}
