// Package oci is the backend for instances in Oracle Cloud Infrastructure. It
// reads the stock OCI CCM's cloud-provider.yaml, and writes nothing to OCI.
package oci

import (
	"context"
	"net/http"
	"os"
	"sync"

	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// endpoint is the name of the backend's only endpoint.
const endpoint = "oci"

// Type returns the provider type "oci".
func Type() providers.Type {
	return providers.Type{Name: "oci", Schemes: []string{scheme}, ParseID: parseID, InScope: inScope, New: newBackend}
}

type backend struct {
	settings
	opts    providers.Options
	http    *http.Client
	limiter *rate.Limiter

	// networks maps subnets to their VCNs, which never change.
	networks sync.Map

	login cloudapi.Lazy[session]
}

func newBackend(_ context.Context, opts providers.Options) (providers.Backend, error) {
	settings, err := loadSettings(opts, os.Getenv)
	if err != nil {
		return nil, err
	}
	b := &backend{settings: settings, opts: opts, limiter: rate.NewLimiter(settings.readRate, settings.readBurst)}
	b.http = cloudapi.NewClient(opts, cloudapi.ClientConfig{Proxy: b.proxy, Timeout: callTimeout, IdleConnections: concurrentCalls})
	return b, nil
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	state := providers.Endpoint{Name: endpoint}
	s, err := b.session(ctx)
	if err == nil {
		// The scope comes from the configuration, so it is reported only once OCI has
		// accepted the credentials.
		err = s.checkAccess(ctx)
		if err == nil {
			state.Scope, err = s.scope, b.opts.AdmitScope(endpoint, s.scope)
		}
	}
	state.Err = err
	report(state)
}

// Close does not wait for a login under way, because the SDK cannot cancel one.
func (b *backend) Close(context.Context) error {
	b.http.CloseIdleConnections()
	return nil
}
