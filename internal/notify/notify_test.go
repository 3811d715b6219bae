package notify

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

func TestAwaitWakesEveryWaiterOnceItsConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Broadcaster
		var level, woken atomic.Int32
		for range 3 {
			go func() {
				if b.Await(t.Context(), func() bool { return level.Load() == 2 }) {
					woken.Add(1)
				}
			}()
		}
		for _, want := range []int32{0, 3} {
			level.Add(1)
			b.Notify()
			synctest.Wait()
			if got := woken.Load(); got != want {
				t.Errorf("at level %d, %d waiters woke, want %d", level.Load(), got, want)
			}
		}
	})
}

func TestAwaitSeesAChangeThatComesDuringItsCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Broadcaster
		checks := 0
		b.Await(t.Context(), func() bool {
			checks++
			b.Notify()
			return checks == 2
		})
		if checks != 2 {
			t.Errorf("checked %d times", checks)
		}
	})
}

func TestAwaitGivesUpWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if new(Broadcaster).Await(ctx, func() bool { return false }) {
			t.Error("it reported a condition that never held")
		}
	})
}

func TestRequestsOfATriggerMerge(t *testing.T) {
	trigger := NewTrigger()
	trigger.Send()
	trigger.Send()
	if first, second := trigger.Take(), trigger.Take(); !first || second {
		t.Errorf("took %t and then %t", first, second)
	}
}

func TestSleepEndsAtTheFirstOfTimeWakeAndContext(t *testing.T) {
	for name, c := range map[string]struct {
		wakeAfter, cancelAfter, want time.Duration
		alive                        bool
	}{
		"the time":    {wakeAfter: time.Hour, cancelAfter: time.Hour, want: time.Minute, alive: true},
		"the wake-up": {wakeAfter: time.Second, cancelAfter: time.Hour, want: time.Second, alive: true},
		"the context": {wakeAfter: time.Hour, cancelAfter: time.Second, want: time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.cancelAfter)
			defer cancel()
			wake := NewTrigger()
			defer time.AfterFunc(c.wakeAfter, wake.Send).Stop()
			start := time.Now()
			alive := Sleep(ctx, clock.RealClock{}, time.Minute, wake)
			if slept := time.Since(start); slept != c.want || alive != c.alive {
				t.Errorf("%s: slept %v of simulated time, and returned %t", name, slept, alive)
			}
		})
	}
}

func TestHandlerPassesTypedEvents(t *testing.T) {
	var got [][2]string
	nameOf := func(node *v1.Node) string {
		if node == nil {
			return ""
		}
		return node.Name
	}
	handler := Handler(func(old, current *v1.Node) { got = append(got, [2]string{nameOf(old), nameOf(current)}) })
	a, b := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}
	handler.OnAdd(a, false)
	handler.OnUpdate(a, b)
	handler.OnDelete(b)
	handler.OnDelete(cache.DeletedFinalStateUnknown{Key: "a", Obj: a})
	if diff := cmp.Diff([][2]string{{"", "a"}, {"a", "b"}, {"b", ""}, {"a", ""}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNewerComparesNumbersAndTrustsNothingElse(t *testing.T) {
	for versions, want := range map[[2]string]bool{
		{"10", "9"}: true, {"9", "10"}: false, {"9", "9"}: false, {"9", ""}: false, {"b", "a"}: false,
	} {
		if got := Newer(versions[0], versions[1]); got != want {
			t.Errorf("Newer(%q) = %t", versions, got)
		}
	}
}
