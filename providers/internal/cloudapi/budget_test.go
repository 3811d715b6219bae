package cloudapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/multiccm/multiccm/providers"
)

// recorder stands in for the guard and the network, so that synctest's clock applies.
type recorder struct {
	start time.Time
	// first is the answer to the first request. The others get 200.
	first answer

	mu   sync.Mutex
	sent []time.Duration
}

func (r *recorder) RoundTrip(*http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, time.Since(r.start))
	if len(r.sent) == 1 && r.first.status != 0 {
		header := http.Header{"Retry-After": {r.first.retryAfter}, "Date": {r.first.date}}
		return &http.Response{StatusCode: r.first.status, Header: header, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (r *recorder) client(budget Budget) *http.Client {
	r.start = time.Now()
	guard := func(http.RoundTripper, func(*http.Request) providers.Call) http.RoundTripper { return r }
	return NewClient(providers.Options{Guard: guard}, ClientConfig{Budget: budget})
}

type answer struct {
	status           int
	retryAfter, date string
}

func send(t *testing.T, client *http.Client, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		if _, err := get(t.Context(), client, "http://"+host); err != nil {
			t.Error(err)
		}
	}
}

func (r *recorder) expectSent(t *testing.T, want ...time.Duration) {
	t.Helper()
	if !slices.Equal(r.sent, want) {
		t.Errorf("requests were sent after %v, want %v", r.sent, want)
	}
}

func TestEachHostHasItsOwnBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{}
		send(t, r.client(Budget{PerSecond: 2, Burst: 2}), "a.test", "a.test", "b.test", "a.test", "a.test")
		r.expectSent(t, 0, 0, 0, 500*time.Millisecond, time.Second)
	})
}

func TestRetryAfterPausesTheHost(t *testing.T) {
	for name, tc := range map[string]struct {
		status           int
		retryAfter, date string
		want             time.Duration
	}{
		"seconds":                      {429, "7", "", 7 * time.Second},
		"on a 503":                     {503, "7", "", 7 * time.Second},
		"a date":                       {429, "Sat, 01 Jan 2000 00:00:09 GMT", "", 9 * time.Second},
		"a date by the server's clock": {429, "Mon, 01 Jan 1990 00:00:09 GMT", "Mon, 01 Jan 1990 00:00:05 GMT", 4 * time.Second},
		"a day is cut to a minute":     {429, "86400", "", time.Minute},
		"so is a number out of range":  {429, "99999999999999999999999", "", time.Minute},
		"a negative number":            {429, "-5", "", 0},
		"no header":                    {429, "", "", 0},
		"a hint when to poll":          {202, "7", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &recorder{first: answer{tc.status, tc.retryAfter, tc.date}}
				send(t, r.client(Budget{}), "a.test", "b.test", "a.test")
				r.expectSent(t, 0, 0, tc.want)
			})
		})
	}
}

func TestRequestsLeaveAtTheBudgetsRateAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{first: answer{429, "10", ""}}
		client := r.client(Budget{PerSecond: 1})
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() { send(t, client, "a.test") })
		}
		group.Wait()
		r.expectSent(t, 0, 10*time.Second, 11*time.Second)
	})
}

func TestARequestThatCannotBeSentInTimeFailsAtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		budget     Budget
		retryAfter string
	}{
		"in a pause":      {Budget{}, "30"},
		"over its budget": {Budget{PerSecond: 0.01}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &recorder{first: answer{429, tc.retryAfter, ""}}
				client := r.client(tc.budget)
				send(t, client, "a.test")
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				_, err := get(ctx, client, "http://a.test")
				if !errors.Is(err, ErrThrottled) || IsTimeout(err) || time.Since(r.start) > 0 {
					t.Errorf("got %v after %v, want ErrThrottled at once", err, time.Since(r.start))
				}
				r.expectSent(t, 0)
			})
		})
	}
}
