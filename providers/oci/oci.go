// Package oci is the backend for instances in Oracle Cloud Infrastructure. It
// reads the stock OCI CCM's cloud-provider.yaml, and writes nothing to OCI.
package oci

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/providers"
)

// endpoint is the name of the backend's only one.
const endpoint = "oci"

// Type returns the provider type "oci".
func Type() providers.Type {
	return providers.Type{Name: "oci", Schemes: []string{scheme}, ParseID: parseID, InScope: inScope, New: newBackend}
}

type backend struct {
	settings
	opts providers.Options
	pool *http.Transport
	http *http.Client
	pace *rate.Limiter

	// networks maps subnets to their VCNs, which never change.
	networks sync.Map

	mu      sync.Mutex
	attempt *attempt
}

func newBackend(_ context.Context, opts providers.Options) (providers.Backend, error) {
	settings, err := loadSettings(opts, os.Getenv)
	if err != nil {
		return nil, err
	}
	b := &backend{settings: settings, opts: opts, pace: rate.NewLimiter(settings.readRate, settings.readBurst)}
	b.pool = &http.Transport{
		Proxy:               b.proxy,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		MaxIdleConnsPerHost: concurrentCalls,
		IdleConnTimeout:     time.Minute,
	}
	b.http = &http.Client{Transport: opts.Guard(b.pool, classify), Timeout: callTimeout}
	return b, nil
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	state := providers.Endpoint{Name: endpoint}
	s, err := b.session(ctx)
	if err == nil {
		// The scope is only what the file claims until OCI has accepted the login.
		if err = s.checkSight(ctx); err == nil {
			state.Scope, err = s.scope, b.opts.AdmitScope(endpoint, s.scope)
		}
	}
	state.Err = err
	report(state)
}

func (b *backend) Close(context.Context) error {
	b.pool.CloseIdleConnections()
	return nil
}
