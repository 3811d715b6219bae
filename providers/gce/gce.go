// Package gce is the backend for Google Compute Engine. It reads the stock CCM's gce.conf,
// and keeps the Nodes' routes in its network.
//
// Google's libraries log it in. It has its own few calls (client.go), because the
// generated client would add tens of megabytes to the binary.
package gce

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// endpoint is the name of the backend's only endpoint.
const endpoint = "gce"

// Type returns the provider type "gce".
func Type() providers.Type {
	return providers.Type{
		Name:                "gce",
		Schemes:             []string{scheme},
		ParseID:             parseID,
		InScope:             inScope,
		ReportsPowerOff:     true,
		StockHasGenericName: true,
		Allocator:           providers.RangesFromCloud,
		NoLoadBalancers:     true,
		Variables:           []string{credentialsVariable, "GCE_METADATA_HOST"},
		New: func(_ context.Context, opts providers.Options) (providers.Backend, error) {
			s, err := loadSettings(opts)
			if err != nil {
				return nil, err
			}
			return newBackend(s, opts), nil
		},
	}
}

type backend struct {
	settings
	opts providers.Options

	// metadata reaches the host's metadata server, and http everything else.
	http, metadata *http.Client
	tokens         cloudapi.Tokens
	current        cloudapi.Lazy[session]
}

var (
	_ providers.ScopeChecker  = (*backend)(nil)
	_ providers.RouteProvider = (*backend)(nil)
)

func newBackend(s settings, opts providers.Options) *backend {
	b := &backend{
		settings: s,
		opts:     opts,
		// A project may make 1,500 reads in a minute, and shares them with the autoscaler and the disk driver.
		http:     cloudapi.NewClient(opts, cloudapi.ClientConfig{IdleConnections: concurrentCalls, Budget: cloudapi.Budget{PerSecond: 10, Burst: 200}}),
		metadata: cloudapi.NewClient(opts, cloudapi.ClientConfig{Timeout: callTimeout, Proxy: cloudapi.NoProxy}),
	}
	b.tokens.Fetch = b.fetchToken
	return b
}

// admitted returns the session unless the shard has recorded another project.
func (b *backend) admitted(ctx context.Context) (*session, error) {
	s, err := b.current.Get(ctx, callTimeout, b.open)
	if err != nil {
		return nil, err
	}
	return s, b.opts.AdmitScope(endpoint, s.scope())
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

// Probe reports the scope only once Google has accepted it, because it comes from the configuration.
func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	s, err := b.current.Get(ctx, callTimeout, b.open)
	if err == nil {
		_, err = s.hasInstance(ctx, s.zone)
	}
	if err != nil {
		report(providers.Endpoint{Name: endpoint, Err: err})
		return
	}
	report(providers.Endpoint{Name: endpoint, Scope: s.scope(), Err: b.opts.AdmitScope(endpoint, s.scope())})
}

// ShowsAnyMachine looks in the zones of the region.
func (b *backend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	s, err := b.admitted(ctx)
	if err != nil {
		return false, err
	}
	if scope != s.scope() {
		return false, fmt.Errorf("the configuration is for %s, not %s", s.scope(), scope)
	}
	zones, err := s.searchedZones(ctx)
	for _, zone := range zones {
		if has, err := s.hasInstance(ctx, zone); has || err != nil {
			return has, err
		}
	}
	return false, err
}

func (s *session) hasInstance(ctx context.Context, zone string) (bool, error) {
	first, err := readPage[instance](ctx, s.backend, "ListInstances", s.instancesPath(zone), url.Values{"maxResults": {"1"}, "fields": {"kind,items(name)"}})
	return len(first.Items) > 0, err
}

func (b *backend) Routes() (providers.Routes, bool) { return routes{b}, true }

func (b *backend) Close(ctx context.Context) error {
	b.current.Close(ctx, 0)
	b.http.CloseIdleConnections()
	b.metadata.CloseIdleConnections()
	return nil
}
