package nsx

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/providers"
)

const (
	// These are half of what NSX allows a user by default.
	requestsPerSecond, requestsInFlight = 50, 20

	requestTimeout = 30 * time.Second
	maxAnswer      = 64 << 20

	attempts     = 6
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
)

// client talks to the Policy API.
type client struct {
	host     string
	pool     *http.Transport
	http     *http.Client
	login    *login
	pace     *rate.Limiter
	inFlight *semaphore.Weighted
}

type callKey struct{}

func newClient(a access, opts providers.Options) *client {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     a.tls,
		MaxIdleConnsPerHost: requestsInFlight,
		IdleConnTimeout:     time.Minute,
	}
	guarded := &http.Client{
		Transport: opts.Guard(pool, func(request *http.Request) providers.Call { return request.Context().Value(callKey{}).(providers.Call) }),
		Timeout:   requestTimeout,
		// A redirect would turn a write into a read, and take the token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &client{
		host: a.host, pool: pool, http: guarded,
		login:    &login{access: a, http: guarded, clock: opts.Clock},
		pace:     rate.NewLimiter(requestsPerSecond, requestsPerSecond),
		inFlight: semaphore.NewWeighted(requestsInFlight),
	}
}

// request is one call. operation labels its metrics.
type request struct {
	operation, method, path string
	query                   url.Values
	body                    []byte
}

func (c *client) get(ctx context.Context, operation, path string, query url.Values) ([]byte, error) {
	return c.do(ctx, request{operation: operation, method: http.MethodGet, path: path, query: query})
}

// do repeats a request that NSX has turned away for its load, or for an expired token.
func (c *client) do(ctx context.Context, r request) ([]byte, error) {
	ctx = context.WithValue(ctx, callKey{}, providers.Call{Operation: "NSX" + r.operation, Write: r.method != http.MethodGet})
	for attempt := 1; ; attempt++ {
		answer, err := c.send(ctx, r)
		if err == nil {
			return answer, nil
		}
		refusal, _ := errors.AsType[*apiError](err)
		switch {
		case refusal != nil && refusal.rejectsLogin():
			if err = c.login.refused(err, attempt); err == nil {
				continue
			}
		case refusal != nil && refusal.overloaded() && attempt < attempts:
			select {
			case <-time.After(min(max(refusal.retryAfter, wait.Jitter(firstBackoff<<(attempt-1), 0.5)), maxBackoff)):
				continue
			case <-ctx.Done():
			}
		}
		return nil, fmt.Errorf("NSX %s: %w", r.operation, err)
	}
}

func (c *client) send(ctx context.Context, r request) ([]byte, error) {
	if err := c.inFlight.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.inFlight.Release(1)
	if err := c.pace.Wait(ctx); err != nil {
		return nil, err
	}
	address := "https://" + c.host + "/policy/api/v1" + (&url.URL{Path: r.path, RawQuery: r.query.Encode()}).String()
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if err := c.login.sign(req); err != nil {
		return nil, err
	}
	return exchange(c.http, req)
}

// exchange returns the body of a success, and an *apiError for any other answer.
func exchange(client *http.Client, req *http.Request) ([]byte, error) {
	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode/100 == 2 {
		return body, err
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	refusal := &apiError{status: response.StatusCode, retryAfter: time.Duration(seconds) * time.Second}
	_ = json.Unmarshal(body, refusal) // The status says enough.
	return nil, refusal
}

type apiError struct {
	Code    int    `json:"error_code"`
	Message string `json:"error_message"`
	Related []struct {
		Message string `json:"error_message"`
	} `json:"related_errors"`

	status     int
	retryAfter time.Duration
}

func (e *apiError) Error() string {
	text := fmt.Sprintf("status %d", e.status)
	if e.Code != 0 {
		text += fmt.Sprintf(", error %d: %s", e.Code, e.Message)
	}
	for _, related := range e.Related {
		text = strings.TrimSuffix(text, ".") + "; " + related.Message
	}
	return text
}

func (e *apiError) overloaded() bool {
	return e.status == http.StatusTooManyRequests || e.status == http.StatusServiceUnavailable
}

// rejectsLogin tells a wrong password from a missing right, which has the status 403 too.
func (e *apiError) rejectsLogin() bool {
	return e.status == http.StatusUnauthorized || e.status == http.StatusForbidden && e.Code == http.StatusForbidden
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && refusal.status == status
}
