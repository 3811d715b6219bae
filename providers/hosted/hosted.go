// Package hosted runs any provider that was written for k8s.io/cloud-provider as a
// shard. The provider is asked only about Nodes of its own providerID schemes. Its
// "does not exist" counts as providers.NotFound, never as Terminated. A panic, a
// nil result or a call of klog.Fatal becomes an error.
package hosted

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/providerid"
)

// Type returns a provider type whose shards each get a cloudprovider.Interface from
// factory, which is given the shard's configuration file. factory is called again
// after a reload and for each new leadership term. schemes are those of the
// provider's providerIDs, without "://". Set the result's ParseID if a providerID
// has several spellings, or no scheme.
func Type(name string, factory cloudprovider.Factory, schemes ...string) providers.Type {
	return providers.Type{
		Name:           name,
		Schemes:        schemes,
		AccountUnknown: true,
		ParseID:        providerid.Opaque(schemes),
		New: func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			return newBackend(ctx, name, factory, opts)
		},
	}
}

// Registered returns the factory that a provider's package has registered under name.
func Registered(name string) cloudprovider.Factory {
	return func(config io.Reader) (cloudprovider.Interface, error) {
		if !cloudprovider.IsCloudProvider(name) {
			return nil, fmt.Errorf("no provider has registered as %q: import its package", name)
		}
		return cloudprovider.GetCloudProvider(name, config)
	}
}

type backend struct {
	name    string
	factory cloudprovider.Factory
	opts    providers.Options
	config  []byte // nil without a file

	// scope is derived from the shard's name, as cloudprovider.Interface does not expose
	// the account.
	scope string

	// notFound holds the IDs of the Nodes without an owner record whose machine the
	// provider last reported as absent.
	notFound sync.Map

	// started is when the backend was built. lastListed has the Nodes that the
	// provider was last given for a load balancer, and is nil before that.
	started    time.Time
	lastListed atomic.Pointer[sets.Set[types.UID]]

	mu       sync.Mutex
	provider *hostedProvider
	// probeQuery is the last query that was answered. A probe repeats it.
	probeQuery *providers.Query
}

var (
	_ providers.TermFollower         = (*backend)(nil)
	_ providers.RouteProvider        = (*backend)(nil)
	_ providers.LoadBalancerProvider = (*backend)(nil)
)

func newBackend(ctx context.Context, name string, factory cloudprovider.Factory, opts providers.Options) (providers.Backend, error) {
	b := &backend{name: name, factory: factory, opts: opts, scope: "hosted/" + opts.Shard, started: opts.Clock.Now()}
	var err error
	if opts.ConfigPath != "" {
		b.config, err = opts.Inputs.File(opts.ConfigPath)
		if err != nil {
			return nil, fmt.Errorf("read the configuration: %w", err)
		}
	}
	// A factory may call its cloud, so the failure may be temporary.
	b.provider, err = b.newProvider(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; %w", err, providers.ErrTryAgain)
	}
	return b, nil
}

func (b *backend) current() *hostedProvider {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.provider
}

// BeginTerm calls the provider's Initialize, which may start controllers. They
// cannot be restarted once stopped, so each later leadership term gets a new
// provider.
func (b *backend) BeginTerm(ctx context.Context) error {
	p := b.current()
	if p.initialized {
		fresh, err := b.newProvider(ctx)
		if err != nil {
			return err
		}
		b.mu.Lock()
		b.provider = fresh
		b.mu.Unlock()
		p.stop()
		p = fresh
	}
	return p.initialize(ctx)
}

func (b *backend) Endpoints() []string { return []string{b.name} }

// Probe repeats the last successful lookup, as the interface has no health check.
// Before the first one it reports healthy.
func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	b.mu.Lock()
	probeQuery := b.probeQuery
	b.mu.Unlock()
	err := b.usable()
	if err == nil && probeQuery != nil {
		_, err = b.exists(ctx, *probeQuery)
	}
	report(providers.Endpoint{Name: b.name, Scope: b.scope, Err: err})
}

func (b *backend) Close(context.Context) error {
	b.current().stop()
	return nil
}
