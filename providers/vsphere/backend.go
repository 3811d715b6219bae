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
)

// limits bound the waits for a vCenter. Like any context's deadline, they run
// on real time.
type limits struct {
	// call bounds one request, and login a whole login.
	call, login time.Duration
	// probe is how long a vCenter may stay silent before it counts as down.
	probe time.Duration
	// farewell bounds the cleaning up that is done for a caller who has left.
	farewell time.Duration
	// twin is how long a match waits for other vCenters to show a rival.
	twin time.Duration
}

func defaultLimits() limits {
	return limits{
		call:     30 * time.Second,
		login:    30 * time.Second,
		probe:    10 * time.Second,
		farewell: 3 * time.Second,
		twin:     time.Second,
	}
}

type backend struct {
	vcenters  []*vcenter
	network   *nsx.Manager // nil without NSX
	limits    limits
	keepNodes bool
}

var (
	_ providers.ChangeFeed           = (*backend)(nil)
	_ providers.RouteProvider        = (*backend)(nil)
	_ providers.LoadBalancerProvider = (*backend)(nil)
)

func newBackend(cfg config.Config, opts providers.Options, limits limits) *backend {
	b := &backend{limits: limits, keepNodes: cfg.KeepNodes, network: nsx.New(cfg.NSX, opts)}
	for _, each := range cfg.VCenters {
		b.vcenters = append(b.vcenters, newVCenter(each, cfg.Nodes, opts, limits))
	}
	return b
}

func (b *backend) Endpoints() []string {
	names := make([]string, len(b.vcenters))
	for i, v := range b.vcenters {
		names[i] = v.Name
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
	b.each(func(_ int, v *vcenter) { report(v.probe(ctx)) })
}

func (b *backend) WatchMachines(ctx context.Context, changed func(id string)) {
	b.each(func(_ int, v *vcenter) { v.watch(ctx, func(id uuid) { changed(id.String()) }) })
}

func (b *backend) Close(ctx context.Context) error {
	b.network.Close()
	errs := make([]error, len(b.vcenters))
	b.each(func(i int, v *vcenter) { errs[i] = v.close(ctx) })
	return errors.Join(errs...)
}

// each runs f for all vCenters at once, and waits.
func (b *backend) each(f func(int, *vcenter)) {
	var group sync.WaitGroup
	for i, v := range b.vcenters {
		group.Go(func() { f(i, v) })
	}
	group.Wait()
}
