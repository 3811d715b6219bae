// Package oci is the backend for instances in Oracle Cloud Infrastructure. It
// reads the stock OCI CCM's cloud-provider.yaml. Its only write to OCI is that of
// the tagging controller.
package oci

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// endpoint is the name of the backend's only endpoint.
const endpoint = "oci"

// Type returns the provider type "oci".
func Type() providers.Type {
	var logins cloudapi.LoginBackoffs
	return providers.Type{
		Name:                "oci",
		Schemes:             []string{scheme},
		ParseID:             parseID,
		InScope:             inScope,
		StockServesServices: true,
		NoLoadBalancers:     true,
		ReportsPowerOff:     true,
		// The tags come from the shard's file, so there are no flags to check.
		CheckTagging: func() error { return nil },
		New: func(_ context.Context, opts providers.Options) (providers.Backend, error) {
			return newBackend(opts, &logins)
		},
	}
}

type backend struct {
	settings
	opts providers.Options
	http *http.Client

	// networks maps subnets to their VCNs, which never change.
	networks sync.Map

	login  cloudapi.Lazy[session]
	logins *cloudapi.LoginBackoffs
}

var (
	_ providers.ScopeChecker = (*backend)(nil)
	_ providers.TagProvider  = (*backend)(nil)
)

func newBackend(opts providers.Options, logins *cloudapi.LoginBackoffs) (providers.Backend, error) {
	settings, err := loadSettings(opts, os.Getenv)
	if err != nil {
		return nil, err
	}
	b := &backend{settings: settings, opts: opts, logins: logins}
	b.http = cloudapi.NewClient(opts, cloudapi.ClientConfig{
		TLS:             settings.tls,
		Proxy:           b.proxy,
		Timeout:         callTimeout,
		IdleConnections: concurrentCalls,
		Budget:          settings.budget,
	})
	return b, nil
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	scope, err := b.probe(ctx)
	report(providers.Endpoint{Name: endpoint, Scope: scope, Err: err})
}

// probe returns the scope only once OCI has accepted the credentials, because it
// comes from the configuration.
func (b *backend) probe(ctx context.Context) (scope string, err error) {
	s, err := b.session(ctx)
	if err != nil {
		return "", err
	}
	if err := s.checkAccess(ctx); err != nil {
		if s.realmUnknown {
			b.login.Expire(s) // The instance metadata may name the realm next time.
		}
		return "", err
	}
	return s.scope, b.opts.AdmitScope(endpoint, s.scope)
}

// ShowsAnyMachine looks in the configured compartment only.
func (b *backend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	s, err := b.admittedSession(ctx)
	if err != nil {
		return false, err
	}
	if s.scope != scope {
		return false, fmt.Errorf("the credentials reach %s, not %s", s.scope, scope)
	}
	return s.hasInstance(ctx)
}

// Close does not wait for a login under way, because the SDK cannot cancel one.
func (b *backend) Close(context.Context) error {
	b.http.CloseIdleConnections()
	return nil
}
