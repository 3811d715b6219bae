package vsphere

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	"github.com/multiccm/multiccm/providers/vsphere/internal/nsx"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// timeouts are replaced by tests only.
type timeouts struct {
	vcenter.Timeouts
	// duplicate is how long a match waits for other vCenters to show a VM with the same UUID.
	duplicate time.Duration
}

func defaultTimeouts() timeouts {
	return timeouts{Timeouts: vcenter.DefaultTimeouts(), duplicate: time.Second}
}

type backend struct {
	vcenters  []*vcenter.Client
	network   *nsx.Manager // nil without NSX
	nodes     config.Nodes
	timeouts  timeouts
	keepNodes bool
}

var (
	_ providers.ChangeFeed           = (*backend)(nil)
	_ providers.RouteProvider        = (*backend)(nil)
	_ providers.LoadBalancerProvider = (*backend)(nil)
)

func newBackend(cfg config.Config, opts providers.Options, timeouts timeouts) *backend {
	b := &backend{nodes: cfg.Nodes, timeouts: timeouts, keepNodes: cfg.KeepNodes, network: nsx.New(cfg.NSX, opts)}
	for _, each := range cfg.VCenters {
		b.vcenters = append(b.vcenters, vcenter.New(each, opts, timeouts.Timeouts))
	}
	return b
}

func (b *backend) Endpoints() []string {
	names := make([]string, len(b.vcenters))
	for i, client := range b.vcenters {
		names[i] = client.Name
	}
	if b.network != nil {
		names = append(names, b.network.Endpoint())
	}
	return names
}

func (b *backend) Routes() (providers.Routes, bool) { return b.network.Routes() }

func (b *backend) LoadBalancers() (providers.LoadBalancers, bool) { return b.network.LoadBalancers() }

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	var network sync.WaitGroup
	defer network.Wait()
	if b.network != nil {
		network.Go(func() {
			report(providers.Endpoint{Name: b.network.Endpoint(), Auxiliary: true, Err: panics.Recover(func() error { return b.network.Probe(ctx) })})
		})
	}
	// A vCenter whose probe panics goes unreported, which counts as down.
	_ = b.eachVCenter(func(client *vcenter.Client) error {
		report(client.Probe(ctx))
		return nil
	})
}

func (b *backend) WatchMachines(ctx context.Context, changed func(id string)) {
	_ = b.eachVCenter(func(client *vcenter.Client) error {
		client.Watch(ctx, func(id vcenter.UUID) { changed(id.String()) })
		return nil
	})
}

func (b *backend) Close(ctx context.Context) error {
	b.network.Close()
	return b.eachVCenter(func(client *vcenter.Client) error { return client.Close(ctx) })
}

// eachVCenter runs f for all vCenters concurrently, and returns all their errors.
func (b *backend) eachVCenter(f func(*vcenter.Client) error) error {
	errs := make([]error, len(b.vcenters))
	var group sync.WaitGroup
	for i, client := range b.vcenters {
		group.Go(func() { errs[i] = panics.Recover(func() error { return f(client) }) })
	}
	group.Wait()
	return errors.Join(errs...)
}
