// Package nsx implements the vSphere backend's routes and load balancers with NSX-T.
// Its objects have the stock CPI's names and tags, so that either can adopt what the
// other created. Further tags hold the cluster's ID, because two clusters may have
// the same names: ownership.go has the rules.
package nsx

import (
	"context"
	"net/url"

	"github.com/multiccm/multiccm/providers"
)

// Manager is one NSX Manager. A nil Manager offers nothing.
type Manager struct {
	config    Config
	client    *client
	routes    *routes
	balancers *balancers
}

// Holder is a backend that may have a Manager.
type Holder interface {
	// NSX may return nil.
	NSX() *Manager
}

func previousManager(opts providers.Options) *Manager {
	if holder, ok := opts.Previous.(Holder); ok {
		return holder.NSX()
	}
	return nil
}

// New returns nil if config has neither routes nor load balancers. It does no I/O.
func New(config Config, opts providers.Options) *Manager {
	if !config.hasFeature() {
		return nil
	}
	m := &Manager{config: config, client: newClient(config.access, opts)}
	// A reload is no reason to repeat a rejected password.
	if previous := previousManager(opts); previous != nil && previous.config.access.samePassword(config.access) {
		m.client.login.guard = previous.client.login.guard
	}
	if config.tier1 != "" {
		m.routes = newRoutes(m.client, config.tier1, opts)
	}
	if config.balancing != nil {
		m.balancers = newBalancers(m.client, *config.balancing, opts)
	}
	return m
}

// Endpoint returns the name under which the Manager's health is reported.
func (m *Manager) Endpoint() string { return "nsx/" + m.client.host }

// Probe reads one object of a collection that the configured features need.
func (m *Manager) Probe(ctx context.Context) error {
	path := lbServices.path
	if m.routes != nil {
		path = m.routes.collection().path
	}
	_, err := m.client.get(ctx, "Probe", path, url.Values{"page_size": {"1"}})
	return err
}

// Routes implements providers.RouteProvider.
func (m *Manager) Routes() (providers.Routes, bool) {
	if m == nil || m.routes == nil {
		return nil, false
	}
	return m.routes, true
}

// LoadBalancers implements providers.LoadBalancerProvider.
func (m *Manager) LoadBalancers() (providers.LoadBalancers, bool) {
	if m == nil || m.balancers == nil {
		return nil, false
	}
	return m.balancers, true
}

// Close abandons any request for a token, and drops the idle connections.
func (m *Manager) Close(ctx context.Context) {
	if m != nil {
		m.client.login.token.Close(ctx, 0)
		m.client.http.CloseIdleConnections()
	}
}
