package lease

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// validity is long, so that no real timer fires: only the clocks end these terms.
const validity = time.Hour

func startedTerm() (*Term, *instant) {
	now := &instant{wall: time.Unix(1e9, 0)}
	term := newTerm(func() instant { return *now }, validity)
	term.renew(*now)
	return term, now
}

func (i *instant) advance(wall, monotonic time.Duration) {
	i.wall, i.monotonic = i.wall.Add(wall), i.monotonic+monotonic
}

func TestTermEndsWhenEitherClockSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		wall, monotonic time.Duration
		want            error
	}{
		"just before the deadline":        {validity - 1, validity - 1, nil},
		"at the deadline":                 {validity, validity, errExpired},
		"the machine was suspended":       {validity, 0, errExpired},
		"the wall clock was set far back": {-validity, validity, errExpired},
	} {
		t.Run(name, func(t *testing.T) {
			term, now := startedTerm()
			now.advance(c.wall, c.monotonic)
			if got := term.Check(); !errors.Is(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestTermCountsFromWhenTheRenewalWasSent(t *testing.T) {
	term, now := startedTerm()
	now.advance(validity/4, validity/4)
	sent := *now
	now.advance(validity/2, validity/2)
	term.renew(sent)

	now.advance(validity/2-1, validity/2-1)
	if err := term.Check(); err != nil {
		t.Fatalf("the renewal did not extend the term: %v", err)
	}
	now.advance(1, 1)
	if term.Check() == nil {
		t.Error("the term counts from the answer")
	}
}

func TestALateRenewalDoesNotReviveATerm(t *testing.T) {
	term, now := startedTerm()
	now.advance(validity, validity)
	term.renew(*now)
	if term.Check() == nil {
		t.Error("the term goes on")
	}
}

func TestFenceRefusesWritesOutsideItsTerms(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer server.Close()
	var fence Fence
	client := http.Client{Transport: fence.Transport(server.Client().Transport, func(r *http.Request) bool { return r.Method != http.MethodGet })}

	expect := func(when, method string, passes bool) {
		t.Helper()
		before := arrived.Load()
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL, http.NoBody)
		if err != nil {
			t.Fatal(err)
		}
		response, err := client.Do(req)
		if err == nil {
			response.Body.Close()
		}
		if (arrived.Load() > before) != passes || errors.Is(err, ErrFenced) == passes {
			t.Errorf("%s %s: error %v, want it to pass: %v", method, when, err, passes)
		}
	}
	expect("before any term", http.MethodPost, false)
	expect("before any term", http.MethodGet, true)

	own, _ := startedTerm()
	stock, now := startedTerm()
	fence.Open(own, stock)
	expect("during both terms", http.MethodPost, true)
	now.advance(validity, validity)
	expect("after one has run out", http.MethodPost, false)

	fence.Open()
	expect("without an election", http.MethodPost, true)
	fence.Close()
	expect("once closed", http.MethodDelete, false)
}
