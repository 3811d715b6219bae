package cloud

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

func TestPacerSlowsOnlyTheThrottledActionAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(clock.RealClock{})
		call := func(action string, result error) time.Duration {
			return waitOf(t.Context(), p, "", action, result).Round(time.Millisecond)
		}

		var waits []time.Duration
		for range 7 {
			waits = append(waits, call("Busy", &smithy.GenericAPIError{Code: "RequestLimitExceeded"})/time.Millisecond)
		}
		if want := []time.Duration{0, 0, 100, 200, 400, 500, 500}; !slices.Equal(waits, want) {
			t.Errorf("waits in milliseconds are %d, want %d", waits, want)
		}
		if wait := call("Quiet", nil) + call("Quiet", nil); wait != 0 {
			t.Errorf("another action waited %v", wait)
		}
		for range 11 {
			call("Busy", nil)
		}
		if limit := p.backoff(bucket{actions: "Busy"}).Limit(); limit != rate.Inf {
			t.Errorf("after good calls the limit is still %v", limit)
		}
	})
}

// callThrough makes one call through the pacer. answer stands in for AWS.
func callThrough(ctx context.Context, p *pacer, service, action string, answer func() error) error {
	send := middleware.DeserializeHandlerFunc(func(context.Context, middleware.DeserializeInput) (middleware.DeserializeOutput, middleware.Metadata, error) {
		return middleware.DeserializeOutput{}, middleware.Metadata{}, answer()
	})
	_, _, err := p.limit(middleware.WithServiceID(middleware.WithOperationName(ctx, action), service), middleware.DeserializeInput{}, send)
	return err
}

// waitOf makes a call that ends in result, and returns how long it was held back.
func waitOf(ctx context.Context, p *pacer, service, action string, result error) time.Duration {
	start := time.Now()
	_ = callThrough(ctx, p, service, action, func() error { return result })
	return time.Since(start)
}

func TestTheReadsOfAnELBAPIBackOffTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(clock.RealClock{})
		for range 3 {
			waitOf(t.Context(), p, config.ServiceELBv2, "DescribeListeners", &smithy.GenericAPIError{Code: "Throttling"})
		}
		if wait := waitOf(t.Context(), p, config.ServiceELB, "DescribeLoadBalancers", nil); wait != 0 {
			t.Errorf("the other API waited %v", wait)
		}
		if wait := waitOf(t.Context(), p, config.ServiceELBv2, "DescribeTargetHealth", nil); wait == 0 {
			t.Error("another read of the throttled API did not wait")
		}
	})
}
