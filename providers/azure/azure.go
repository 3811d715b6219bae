// Package azure is the backend for Azure's virtual machines and scale sets. It reads the
// stock CCM's azure.json, and keeps the Nodes' routes in its route table.
//
// The SDK gives it logins, retries and long-running operations. It has its own few types
// for the resources (resources.go), because the SDK's would add tens of megabytes to the binary.
package azure

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// endpoint is the name of the backend's only endpoint.
const endpoint = "azure"

// Type returns the provider type "azure".
func Type() providers.Type {
	secret := &configSecret{}
	return providers.Type{
		Name:                  "azure",
		Schemes:               []string{scheme},
		ParseID:               parseID,
		InScope:               inScope,
		ReportsPowerOff:       true,
		StockSetsOutOfService: true,
		StockHasGenericName:   true,
		Allocator:             providers.SizesFromCloud,
		NoLoadBalancers:       true,
		Variables:             []string{tenantVariable, clientVariable, secretVariable, tokenFileVariable, "IDENTITY_ENDPOINT", "IDENTITY_HEADER"},
		// Azure allows 12 reads of a VM in a minute, and the disk driver needs some.
		MinPollPeriod: 8 * time.Second,
		AddFlags: func(fs *pflag.FlagSet) {
			fs.StringVar(&secret.name, "cloud-config-secret-name", "", "The Secret that holds azure.json, for a shard that is given no file.")
			fs.StringVar(&secret.namespace, "cloud-config-secret-namespace", "kube-system", "The namespace of that Secret.")
			fs.StringVar(&secret.key, "cloud-config-key", "cloud-config", "The key in that Secret.")
			fs.Bool("enable-dynamic-reloading", true, "Accepted as by Azure's CCM. The configuration is always reloaded.")
		},
		New: func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			s, err := loadSettings(ctx, opts, *secret)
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

	// metadata reaches the host's managed identity, and http everything else.
	http, metadata *http.Client
	arm            cloudapi.Lazy[client]

	table *routeTable
}

var (
	_ providers.ScopeChecker  = (*backend)(nil)
	_ providers.RouteProvider = (*backend)(nil)
)

func newBackend(s settings, opts providers.Options) *backend {
	b := &backend{
		settings: s,
		opts:     opts,
		// Resource Manager allows each principal 250 reads at once, and then 25 a second.
		http:     cloudapi.NewClient(opts, cloudapi.ClientConfig{Timeout: callTimeout, IdleConnections: concurrentCalls, Budget: cloudapi.Budget{PerSecond: 20, Burst: 200}}),
		metadata: cloudapi.NewClient(opts, cloudapi.ClientConfig{Timeout: callTimeout, Proxy: cloudapi.NoProxy}),
	}
	if s.routeTable != "" {
		b.table = newRouteTable(b)
	}
	return b
}

func (b *backend) scope() string { return scopeOf(b.subscription) }

// admitted returns the client unless the shard has recorded another subscription.
func (b *backend) admitted(ctx context.Context) (*client, error) {
	if err := b.opts.AdmitScope(endpoint, b.scope()); err != nil {
		return nil, err
	}
	return b.arm.Get(ctx, callTimeout, b.connect)
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

// Probe reports the scope only once Azure has accepted it, because it comes from the configuration.
func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	if err := b.checkAccess(ctx); err != nil {
		report(providers.Endpoint{Name: endpoint, Err: err})
		return
	}
	report(providers.Endpoint{Name: endpoint, Scope: b.scope(), Err: b.opts.AdmitScope(endpoint, b.scope())})
}

// checkAccess reads a VM that does not exist. That shows the right to read VMs, and is far cheaper than a listing.
func (b *backend) checkAccess(ctx context.Context) error {
	c, err := b.arm.Get(ctx, callTimeout, b.connect)
	if err != nil {
		return err
	}
	_, err = get[virtualMachine](ctx, c, virtualMachines, groupID(b.subscription, b.group)+computePath+"virtualMachines/multiccm-probe", nil)
	if codeOf(err) == "ResourceNotFound" {
		return nil
	}
	return err
}

// ShowsAnyMachine counts a scale set as a machine: whoever sees it sees its VMs.
func (b *backend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	c, err := b.admitted(ctx)
	if err != nil {
		return false, err
	}
	if scope != b.scope() {
		return false, fmt.Errorf("the configuration is for %s, not %s", b.scope(), scope)
	}
	compute := groupID(b.subscription, b.group) + computePath
	sets, err := list[scaleSet](ctx, c, scaleSets, compute+"virtualMachineScaleSets", nil)
	if err != nil || len(sets) > 0 {
		return err == nil, err
	}
	machines, err := list[virtualMachine](ctx, c, virtualMachines, "/subscriptions/"+b.subscription+computePath+"virtualMachines", nil)
	return len(machines) > 0, err
}

func (b *backend) Routes() (providers.Routes, bool) { return b.table, b.table != nil }

func (b *backend) Close(ctx context.Context) error {
	b.arm.Close(ctx, 0)
	b.http.CloseIdleConnections()
	b.metadata.CloseIdleConnections()
	return nil
}
