package cloudapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/multiccm/multiccm/providers"
)

const (
	dialTimeout         = 10 * time.Second
	tlsHandshakeTimeout = 10 * time.Second
	idleTimeout         = time.Minute
)

// ErrRedirect marks a redirect. None is followed, because it could take the
// credentials to another host, or turn a write into a GET that seems to succeed.
var ErrRedirect = errors.New("redirects are not followed")

// ClientConfig is what differs between the clouds' HTTP clients. Every field is optional.
type ClientConfig struct {
	// TLS holds the roots and the client certificate. Nil means the system's roots.
	TLS *tls.Config

	// Proxy chooses the proxy for a request. Nil means http.ProxyFromEnvironment.
	Proxy func(*http.Request) (*url.URL, error)

	// Timeout bounds a request, including its response body. Zero leaves that
	// to the request's context.
	Timeout time.Duration

	// IdleConnections is the number of connections to keep open to each host.
	// Set it to the number of concurrent requests.
	IdleConnections int

	// Budget is how often the API can bear to be asked. The time that a request
	// waits for it counts towards Timeout.
	Budget Budget

	// HTTP2 offers HTTP/2 in addition to HTTP/1.1.
	HTTP2 bool
}

// NewClient returns an HTTP client that sends every request through opts.Guard.
// It keeps to config.Budget. After a 429 or 503 with Retry-After, it holds back all
// requests to that host for that long, but at most for a minute. It repeats none.
// Call its CloseIdleConnections when the backend is closed.
//
// For an SDK that builds its own http.Client, pass it this client's Transport.
// Everything but Timeout is enforced there.
func NewClient(opts providers.Options, config ClientConfig) *http.Client {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     config.TLS.Clone(),
		TLSHandshakeTimeout: tlsHandshakeTimeout,
		MaxIdleConnsPerHost: config.IdleConnections,
		IdleConnTimeout:     idleTimeout,
		ForceAttemptHTTP2:   config.HTTP2,
	}
	if config.Proxy != nil {
		pool.Proxy = config.Proxy
	}
	return &http.Client{
		Transport: &transport{guarded: opts.Guard(pool, declaredCall), pool: pool, limiters: hostLimiters{budget: config.Budget}},
		Timeout:   config.Timeout,
	}
}

type transport struct {
	guarded  http.RoundTripper
	pool     *http.Transport
	limiters hostLimiters
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	// The wait comes before the guard, so that a write that has outwaited its Lease is refused.
	limiter := t.limiters.of(request.URL.Host)
	if err := limiter.wait(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must close it, even after an error.
		}
		return nil, err
	}
	response, err := t.guarded.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	limiter.observe(response)
	if response.StatusCode/100 != 3 || response.StatusCode == http.StatusNotModified {
		return response, nil
	}
	defer response.Body.Close()
	// Only the host is named, because the rest of the location may hold a token.
	target := "an unknown host"
	if location, err := response.Location(); err == nil {
		target = location.Host
	}
	return nil, fmt.Errorf("status %d points to %.100s, but %w", response.StatusCode, target, ErrRedirect)
}

// CloseIdleConnections is called by the http.Client method of the same name.
func (t *transport) CloseIdleConnections() { t.pool.CloseIdleConnections() }

// IsTimeout reports whether a call ran into a network timeout or its context's deadline.
func IsTimeout(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout() || errors.Is(err, context.DeadlineExceeded)
}
