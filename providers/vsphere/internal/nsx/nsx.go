// Package nsx implements the vSphere backend's routes and load balancers with NSX-T.
// Its objects have the stock CPI's names and tags, so that either can adopt what the
// other created.
package nsx

import (
	"context"
	"net/url"

	"github.com/multiccm/multiccm/providers"
)

// Manager is one NSX Manager. A nil Manager offers nothing.
type Manager struct {
	client    *client
	routes    *routes
	balancers *balancers
}

// New returns nil if config has neither routes nor load balancers. It does no I/O.
func New(config Config, opts providers.Options) *Manager {
	if config.tier1 == "" && config.balancing == nil {
		return nil
	}
	m := &Manager{client: newClient(config.access, opts)}
	if config.tier1 != "" {
		m.routes = &routes{client: m.client, tier1: config.tier1, cluster: opts.ClusterName}
	}
	if config.balancing != nil {
		m.balancers = newBalancers(m.client, *config.balancing, opts.ClusterName)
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

// Close drops the idle connections.
func (m *Manager) Close() {
	if m != nil {
		m.client.http.CloseIdleConnections()
	}
}
