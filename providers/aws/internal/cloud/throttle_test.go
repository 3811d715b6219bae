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
)

func TestPacerSlowsOnlyTheThrottledActionAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p actionLimiters
		call := func(action string, result error) time.Duration {
			start := time.Now()
			send := middleware.DeserializeHandlerFunc(func(context.Context, middleware.DeserializeInput) (middleware.DeserializeOutput, middleware.Metadata, error) {
				return middleware.DeserializeOutput{}, middleware.Metadata{}, result
			})
			_, _, _ = p.limit(middleware.WithOperationName(t.Context(), action), middleware.DeserializeInput{}, send)
			return time.Since(start).Round(time.Millisecond)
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
		if limit := p.limiter("/Busy").Limit(); limit != rate.Inf {
			t.Errorf("after good calls the limit is still %v", limit)
		}
	})
}
