package nsx

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	// These are half of what NSX allows a user by default.
	requestsPerSecond, requestsInFlight = 50, 20

	requestTimeout  = 30 * time.Second
	maxResponseSize = 64 << 20

	// defaultPatience is how long a call waits for NSX to realise something. The
	// controllers come back for what takes longer.
	defaultPatience = 3 * time.Second
)

// retryOverload repeats a request that NSX was too busy for.
var retryOverload = cloudapi.Retry{Attempts: 6, Delay: 100 * time.Millisecond, If: func(err error) bool {
	apiErr, ok := errors.AsType[*apiError](err)
	return ok && apiErr.overloaded()
}}

// client talks to the Policy API.
type client struct {
	host     string
	http     *http.Client
	login    *login
	inFlight *semaphore.Weighted
	patience time.Duration
}

func newClient(a access, opts providers.Options) *client {
	guarded := cloudapi.NewClient(opts, cloudapi.ClientConfig{
		TLS:             a.tls,
		Timeout:         requestTimeout,
		IdleConnections: requestsInFlight,
		Budget:          cloudapi.Budget{PerSecond: requestsPerSecond, Burst: requestsPerSecond},
	})
	return &client{
		host:     a.host,
		http:     guarded,
		login:    &login{access: a, http: guarded, clock: opts.Clock, guard: newLockoutGuard(opts.Clock)},
		patience: defaultPatience,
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

// do sends a request and returns the response body. Anything but a GET is a write.
func (c *client) do(ctx context.Context, r request) ([]byte, error) {
	if r.method == http.MethodGet {
		ctx = cloudapi.Read(ctx, "NSX"+r.operation)
	} else {
		ctx = cloudapi.Write(ctx, "NSX"+r.operation)
	}
	var answer []byte
	err := retryOverload.Do(ctx, func() (err error) {
		answer, err = c.sendLoggedIn(ctx, r)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("NSX %s: %w", r.operation, err)
	}
	return answer, nil
}

// sendLoggedIn repeats a request once if its VMware Cloud token has expired. Any
// other rejected login holds the credentials back.
func (c *client) sendLoggedIn(ctx context.Context, r request) (answer []byte, err error) {
	if err := c.inFlight.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.inFlight.Release(1)
	err = c.login.guard.try(ctx, func() (err error) {
		answer, err = c.send(ctx, r)
		if loginRejected(err) && c.login.vmcToken != "" {
			answer, err = c.send(ctx, r)
		}
		return err
	})
	return answer, err
}

func (c *client) send(ctx context.Context, r request) ([]byte, error) {
	address := "https://" + c.host + "/policy/api/v1" + (&url.URL{Path: r.path, RawQuery: r.query.Encode()}).String()
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	return c.login.send(req)
}

// exchange returns the body of a success, and an *apiError for any other answer.
func exchange(client *http.Client, req *http.Request) ([]byte, error) {
	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	if response.StatusCode/100 == 2 {
		return body, err
	}
	apiErr := &apiError{status: response.StatusCode}
	_ = json.Unmarshal(body, apiErr) // The body is optional: the status alone makes the error.
	return nil, apiErr
}
