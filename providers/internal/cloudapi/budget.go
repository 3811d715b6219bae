package cloudapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/providers"
)

// maxRetryAfter bounds the pause that a server can ask for, so that one wrong
// header cannot stop a shard for long.
const maxRetryAfter = time.Minute

// ErrThrottled marks a request that was not sent, because its Budget or the
// server's Retry-After allowed it only after its deadline.
var ErrThrottled = errors.New("throttled")

// Budget is how many requests a client may send to each host. Retries count too.
// The zero value sets no limit.
type Budget struct {
	// PerSecond is the sustained rate.
	PerSecond float64

	// Burst is how many requests may be sent at once after a quiet spell. It is at least 1.
	Burst int
}

// hostLimiters holds a client's limiter for each host that it has called.
type hostLimiters struct {
	budget Budget

	mu     sync.Mutex
	byHost map[string]*hostLimiter
}

func (h *hostLimiters) of(host string) *hostLimiter {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byHost == nil {
		h.byHost = map[string]*hostLimiter{}
	}
	if h.byHost[host] == nil {
		limit := rate.Inf
		if h.budget.PerSecond > 0 {
			limit = rate.Limit(h.budget.PerSecond)
		}
		h.byHost[host] = &hostLimiter{tokens: rate.NewLimiter(limit, max(1, h.budget.Burst))}
	}
	return h.byHost[host]
}

// hostLimiter delays the requests to one host.
type hostLimiter struct {
	tokens *rate.Limiter

	mu          sync.Mutex
	pausedUntil time.Time
}

// wait returns once a request may be sent. It fails at once if that is after ctx's deadline.
func (l *hostLimiter) wait(ctx context.Context) error {
	for {
		if err := l.waitForPause(ctx); err != nil {
			return err
		}
		// Tokens are taken after the pause, so that the waiting requests do not all leave at its end.
		err := l.tokens.Wait(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return fmt.Errorf("%w: %w of %g requests a second", ErrThrottled, providers.ErrPostponed, l.tokens.Limit())
		case l.pauseLeft() <= 0:
			return nil
		}
	}
}

func (l *hostLimiter) waitForPause(ctx context.Context) error {
	left := l.pauseLeft()
	if left <= 0 {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < left {
		return fmt.Errorf("%w: the server has asked for a pause with Retry-After", ErrThrottled)
	}
	select {
	case <-time.After(left):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *hostLimiter) pauseLeft() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.pausedUntil)
}

// observe starts the pause that a response asks for, if any.
func (l *hostLimiter) observe(response *http.Response) {
	until := time.Now().Add(min(retryAfter(response), maxRetryAfter))
	l.mu.Lock()
	defer l.mu.Unlock()
	if until.After(l.pausedUntil) {
		l.pausedUntil = until
	}
}

// retryAfter returns the pause that a 429 or 503 asks for, as seconds or as a date.
// On other responses the header says when to poll one operation, and is no throttling.
func retryAfter(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	value := response.Header.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 32)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// Measure against the server's own clock, which may differ from ours.
	sent, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return time.Until(date)
	}
	return date.Sub(sent)
}
