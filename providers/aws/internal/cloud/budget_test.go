package cloud

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// account is the bucket that all clients of one ELB API draw on, as AWS documents it.
type account struct {
	bucket    *rate.Limiter
	throttled atomic.Int64
}

func newAccount() *account { return &account{bucket: rate.NewLimiter(10, 40)} }

func (a *account) call() error {
	if a.bucket.Allow() {
		return nil
	}
	a.throttled.Add(1)
	return &smithy.GenericAPIError{Code: "Throttling"}
}

// readFor has four workers read through the pacer without a pause, and returns the number of good calls.
func (a *account) readFor(ctx context.Context, p *pacer, d time.Duration) int64 {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	var good atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for ctx.Err() == nil {
				if err := callThrough(ctx, p, config.ServiceELBv2, "DescribeListeners", a.call); err == nil {
					good.Add(1)
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	workers.Wait()
	return good.Load()
}

// callSteadily is another controller, which makes four calls a second until ctx ends.
func (a *account) callSteadily(ctx context.Context) {
	for ctx.Err() == nil {
		_ = a.call() // The account counts the failures.
		time.Sleep(250 * time.Millisecond)
	}
}

func TestAShardThatIsAloneUsesTheAccountsLimitAndIsNotThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAccount()
		good := a.readFor(t.Context(), newPacer(clock.RealClock{}), time.Minute)
		if good < 630 || a.throttled.Load() != 0 {
			t.Errorf("got %d good calls and %d throttled ones, want nearly 640 and none", good, a.throttled.Load())
		}
	})
}

func TestAShardLeavesRoomForAnotherControllerUntilAnHourHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAccount()
		p := newPacer(clock.RealClock{})
		ctx, stopOther := context.WithCancel(t.Context())
		defer stopOther()
		var other sync.WaitGroup
		other.Go(func() { a.callSteadily(ctx) })

		a.readFor(t.Context(), p, 10*time.Second)
		if a.throttled.Swap(0) == 0 {
			t.Error("the two never ran into the limit")
		}
		good := a.readFor(t.Context(), p, time.Minute)
		time.Sleep(30 * time.Minute)
		good += a.readFor(t.Context(), p, time.Minute)
		if good < 590 || a.throttled.Load() != 0 {
			t.Errorf("beside the other, got %d good calls and %d throttled ones, want about 600 and none", good, a.throttled.Load())
		}

		stopOther()
		other.Wait()
		time.Sleep(30 * time.Minute)
		if good := a.readFor(t.Context(), p, time.Minute); good < 610 {
			t.Errorf("alone again, got %d good calls, want more than 610", good)
		}
	})
}

func TestAThrottledWriteDoesNotSlowTheReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(clock.RealClock{})
		waitOf(t.Context(), p, config.ServiceELBv2, "CreateLoadBalancer", &smithy.GenericAPIError{Code: "Throttling"})
		if good := newAccount().readFor(t.Context(), p, time.Minute); good < 630 {
			t.Errorf("got %d good calls, want nearly 640", good)
		}
	})
}
