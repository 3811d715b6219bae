package cloudapi

import (
	"errors"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
)

func TestLoginBackoffHoldsCredentialsForFiveMinutes(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	backoff := new(LoginBackoffs).For(clock, "host", "user", "wrong")
	if err := backoff.Err(); err != nil {
		t.Fatalf("before any rejection: %v", err)
	}
	cause := errors.New("status 401")
	rejection := backoff.Reject(cause)
	if !errors.Is(rejection, providers.ErrRejected) || errors.Is(rejection, cause) || !strings.Contains(rejection.Error(), "status 401") {
		t.Errorf("got %v, want ErrRejected that quotes the cause and does not wrap it", rejection)
	}
	clock.Step(5*time.Minute - time.Second)
	if err := backoff.Err(); !errors.Is(err, rejection) {
		t.Errorf("a second before the end: %v", err)
	}
	clock.Step(time.Second)
	if err := backoff.Err(); err != nil {
		t.Errorf("after five minutes: %v", err)
	}
}

func TestLoginBackoffsAreSharedByEqualCredentials(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	var backoffs LoginBackoffs
	earlier := backoffs.For(clock, "host", "user", "wrong")
	_ = backoffs.For(clock, "host", "user", "wrong").Reject(errors.New("status 401"))

	if earlier.Err() == nil || backoffs.For(clock, "host", "user", "wrong").Err() == nil {
		t.Error("the same credentials may be sent again at once")
	}
	for _, other := range [][]string{{"host", "user", "right"}, {"other", "user", "wrong"}, {"host", "userw", "rong"}} {
		if err := backoffs.For(clock, other[0], other[1], other[2]).Err(); err != nil {
			t.Errorf("%q are held back: %v", other, err)
		}
	}
}
