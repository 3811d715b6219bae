package vsphere

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/smbios"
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
	_ providers.ScopeChecker         = (*backend)(nil)
	_ providers.RouteProvider        = (*backend)(nil)
	_ providers.LoadBalancerProvider = (*backend)(nil)
)

func newBackend(cfg config.Config, opts providers.Options, timeouts timeouts, logins *cloudapi.LoginBackoffs) *backend {
	b := &backend{nodes: cfg.Nodes, timeouts: timeouts, keepNodes: cfg.KeepNodes, network: nsx.New(cfg.NSX, opts)}
	for _, each := range cfg.VCenters {
		b.vcenters = append(b.vcenters, vcenter.New(keepLogin(each, opts), opts, timeouts.Timeouts, logins))
	}
	return b
}

// keepLogin gives a vCenter that a reload has left without credentials those that it
// had. If it had none, it warns that the vCenter is down.
func keepLogin(settings config.VCenter, opts providers.Options) config.VCenter {
	cause := settings.Credentials.Missing
	if cause == nil {
		return settings
	}
	if previous, ok := opts.Previous.(*backend); ok {
		for _, client := range previous.vcenters {
			if client.Name == settings.Name && client.Address == settings.Address && client.Credentials.Missing == nil {
				opts.KeepPrevious("the login of vCenter "+settings.Name, cause)
				settings.Credentials = client.Credentials
				return settings
			}
		}
	}
	opts.Warn(fmt.Sprintf("vCenter %s counts as down, which holds back deletions: %v", settings.Name, cause))
	return settings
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

// NSX implements nsx.Holder.
func (b *backend) NSX() *nsx.Manager { return b.network }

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
		client.Watch(ctx, func(id smbios.UUID) { changed(id.String()) })
		return nil
	})
}

func (b *backend) Close(ctx context.Context) error {
	b.network.Close(ctx)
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
