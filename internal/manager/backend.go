package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const closeTimeout = 5 * time.Second

// backend is the result of loading one version of a shard's configuration.
type backend struct {
	providers.Backend
	config    ShardConfig
	env       backendEnv
	clock     clock.PassiveClock
	endpoints *endpoints

	// disabled maps each feature that bad configuration has turned off to the cause.
	disabled map[string]string

	// newDelegate is set if a stock CCM serves the Services. Otherwise loadBalancers may be.
	newDelegate   providers.NewDelegate
	loadBalancers providers.LoadBalancers

	// keptSchemes and match are set for a Static shard.
	keptSchemes []string
	match       func(*v1.Node) providers.Match

	// partialError is set if a feature runs on the settings of an older configuration.
	partialError error

	// proof is nil if the backend can name its account.
	proof *accountProof

	// reprobe asks for a probe ahead of the schedule.
	reprobe notify.Trigger

	// lifetime ends when the backend is retired. The backend is closed once
	// its users have finished.
	lifetime context.Context
	end      context.CancelFunc
	users    sync.WaitGroup
}

// backendEnv is what differs between the backend of a running shard and the one
// that Preflight tries. Everything else is the same, so "multiccm doctor" checks
// what the manager would run.
type backendEnv struct {
	inputs providers.Inputs
	warn   func(message string)
	guard  func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper

	// previous is the backend that the new one would replace, or nil.
	previous providers.Backend

	// kube must be fenced.
	kube *rest.Config

	// node returns the named Node, or nil.
	node func(name string) *v1.Node

	// peers returns nil with --leader-elect=false.
	peers func() sharding.Peers

	// These are nil where no term can begin.
	termLeft    func() time.Duration
	reportChild func(providers.ChildEvent)
}

// newBackend reads a shard's configuration. It makes no cloud call.
func newBackend(ctx context.Context, config Config, shard ShardConfig, env backendEnv) (*backend, error) {
	recordedScopes := func() sharding.Scopes { return env.peers()[shard.Name].Scopes }
	b := &backend{
		config:    shard,
		env:       env,
		clock:     config.Clock,
		endpoints: newEndpoints(shard.Name, config.Election.Namespace, recordedScopes),
		disabled:  map[string]string{},
		reprobe:   notify.NewTrigger(),
	}
	clusterID, err := clusterIDReader(env.kube)
	if err != nil {
		return nil, err
	}
	opts := providers.Options{
		Shard:       string(shard.Name),
		ClusterName: config.ClusterName,
		ClusterID:   clusterID,
		ConfigPath:  shard.ConfigPath,
		Inputs:      env.inputs,
		Warn:        env.warn,
		Disable:     func(feature string, cause error) { b.disabled[feature] = abridge(cause.Error()) },
		Previous:    env.previous,
		KeepPrevious: func(feature string, cause error) {
			b.partialError = errors.Join(b.partialError, fmt.Errorf("%s keeps its previous settings: %w", feature, cause))
		},
		HasStockCCM:    shard.LoadDelegate != nil,
		CloudAllocator: shard.Controllers.CloudAllocator,
		Guard:          env.guard,
		AdmitScope:     b.endpoints.admit,
		Kube:           confined(env.kube, shard.Name, b.relationTo),
		TermLeft:       env.termLeft,
		ReportChild:    env.reportChild,
		Clock:          config.Clock,
	}
	if opts.TermLeft == nil {
		opts.TermLeft = func() time.Duration { return 0 }
		opts.ReportChild = func(providers.ChildEvent) {}
	}
	b.Backend, err = shard.Type.New(ctx, opts)
	if err != nil {
		return nil, err
	}
	b.endpoints.names = b.Endpoints()
	b.lifetime, b.end = context.WithCancel(ctx)
	if list, ok := b.Backend.(providers.MachineList); ok && shard.Type.Static {
		b.keptSchemes = list.KeptSchemes()
		b.match = list.Match
	}
	if err := errors.Join(checkKeptSchemes(shard, b.keptSchemes, config.Shards), b.loadServices(opts)); err != nil {
		b.retire(ctx)
		return nil, err
	}
	return b, nil
}

// loadServices finds out what serves the shard's Services, if anything does.
func (b *backend) loadServices(opts providers.Options) error {
	if b.config.LoadDelegate == nil {
		b.loadBalancers, _ = b.config.Controllers.LoadBalancers(b.Backend)
		return nil
	}
	newDelegate, err := b.config.LoadDelegate(opts)
	if b.config.Controllers.Service {
		b.newDelegate = newDelegate
	}
	return err
}

func (b *backend) servesServices() bool { return b.loadBalancers != nil || b.newDelegate != nil }

// checkKeptSchemes refuses a Static shard's claim to the scheme of a cloud in this process.
// The other clouds are known from their Leases, and win without an error.
func checkKeptSchemes(shard ShardConfig, kept []string, all []ShardConfig) error {
	for _, other := range all {
		for _, scheme := range kept {
			if !other.Type.Static && slices.Contains(other.Type.Schemes, scheme) {
				return fmt.Errorf("%s: schemes: %s belongs to shard %s", shard.ConfigPath, scheme, other.Name)
			}
		}
	}
	return nil
}

// view returns the shard's view of the cluster at this moment.
func (b *backend) view() sharding.View {
	peers := b.env.peers()
	return sharding.View{
		Shard:       b.config.Shard,
		Scopes:      b.endpoints.scopes(peers[b.config.Name].Scopes),
		Peers:       peers,
		KeptSchemes: b.keptSchemes,
		Match:       b.match,
		Now:         b.clock.Now(),
	}
}

func (b *backend) relationTo(name string) sharding.Relation {
	node := b.env.node(name)
	if node == nil {
		return sharding.Foreign
	}
	return b.view().Ownership(node).Relation
}

// health returns the part of the shard's health report that depends on the backend.
func (b *backend) health() shardstatus.Health {
	return shardstatus.Health{
		Endpoints:        b.endpoints.health(),
		Disabled:         b.disabled,
		ControllerConfig: controllerConfig(b.config.Controllers, b.Backend, b.servesServices()),
	}
}

// controllerConfig says which controllers would run on a backend, which may be nil.
func controllerConfig(settings controllers.Settings, backend providers.Backend, servesServices bool) shardstatus.ControllerConfig {
	_, routes := settings.Routes(backend)
	_, tagging := settings.Tagger(backend)
	config := shardstatus.ControllerConfig{
		NodeDeletion:      settings.NodeDeletion,
		NotFoundGrace:     metav1.Duration{Duration: settings.NotFoundGrace},
		NotFoundLimit:     settings.NotFoundLimit,
		SoleOwner:         settings.SoleOwner,
		OutOfServiceTaint: settings.OutOfServiceTaint,
	}
	for controller, runs := range map[shardstatus.Controller]bool{
		shardstatus.NodeController:      settings.Node,
		shardstatus.LifecycleController: settings.Lifecycle,
		shardstatus.RouteController:     routes && len(settings.ClusterCIDRs) > 0,
		shardstatus.ServiceController:   servesServices,
		shardstatus.TaggingController:   tagging,
		shardstatus.IPAMController:      len(settings.PodCIDRs) > 0 || settings.CloudAllocator,
	} {
		if runs {
			config.Controllers = append(config.Controllers, controller)
		}
	}
	slices.Sort(config.Controllers)
	return config
}

// retire stops the backend's users, waits for them, and closes it. It must be
// called only once the backend can gain no more users. b may be nil.
func (b *backend) retire(ctx context.Context) {
	if b == nil {
		return
	}
	b.end()
	b.users.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := b.Close(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "Could not close the backend")
	}
}
