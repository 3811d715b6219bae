// Package manager runs the shards of one process. Each loads its configuration,
// checks its cloud and competes for its Lease without regard to the others.
package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

// ShardConfig is one shard as the flags describe it.
type ShardConfig struct {
	sharding.Shard
	Controllers controllers.Settings

	// ConfigPath may be empty.
	ConfigPath string

	// LoadDelegate is set if a stock CCM serves the shard's Services. It is called beside
	// Type.New, and returns nil if that CCM has no load balancers.
	LoadDelegate func(providers.Options) (providers.NewDelegate, error)

	// ReplacedLease, if set, is a stock CCM's Lease that the shard must hold too.
	ReplacedLease string

	// BesideStockCCM lets the shard act while a stock CCM of its type does.
	BesideStockCCM bool
}

// PodCIDRRanges returns the ranges of the shard's --pod-cidr.
func (c ShardConfig) PodCIDRRanges() []netip.Prefix {
	var ranges []netip.Prefix
	for _, pool := range c.Controllers.PodCIDRs {
		ranges = append(ranges, pool.Range)
	}
	return ranges
}

// Election says how shards compete for their Leases.
type Election struct {
	// Enabled is --leader-elect. If false, every shard runs at once and Leases are ignored.
	Enabled   bool
	Namespace string
	Identity  string
	lease.Timing
}

// Config is what a Manager needs.
type Config struct {
	Shards      []ShardConfig
	ClusterName string
	Election    Election
	Kube        *rest.Config
	Registry    prometheus.Registerer
	Clock       clock.WithTicker

	// DefaultLoadBalancer is empty unless the flag was given.
	DefaultLoadBalancer sharding.Name

	// Plan, if set, makes this a dry run: changes are printed there, and none is
	// made. Leases are read, but not taken.
	Plan io.Writer

	// ReloadPeriod is how often files and Secrets are compared with what was loaded.
	ReloadPeriod time.Duration
}

// Manager holds what the shards of a process share.
type Manager struct {
	Config
	client   kubernetes.Interface
	caches   *controllers.Caches
	elector  *lease.Elector // nil with --leader-elect=false
	events   record.EventSink
	recorder record.EventRecorder
	shards   []*shard
	synced   atomic.Bool
}

// New returns a Manager. It does no I/O.
func New(config Config) (*Manager, error) {
	client, err := kubernetes.NewForConfig(config.Kube)
	if err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client: %w", err)
	}
	m := &Manager{Config: config, client: client, events: &coreclient.EventSinkImpl{Interface: client.CoreV1().Events("")}}
	if config.Plan != nil {
		m.events = dryrun.DiscardEvents{}
		m.Kube = fenced(config.Kube, &lease.Fence{}) // Nothing can open this fence.
	}
	if config.Election.Enabled {
		m.elector, err = newElector(m.Kube, config.Election)
		if err != nil {
			return nil, err
		}
	}
	var types []providers.Type
	for _, shardConfig := range config.Shards {
		shardConfig.Type = RecoverPanics(shardConfig.Type)
		s, err := newShard(m, shardConfig)
		if err != nil {
			return nil, err
		}
		m.shards = append(m.shards, s)
		types = append(types, s.Type)
	}
	m.caches, err = controllers.NewCaches(m.Kube, types)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Ready returns nil while the caches are warm and watched, and every shard has a valid
// configuration and credentials that are not refused. So a rollout halts at the first replica
// that could not lead. A standby is ready too, and so is a replica that cannot reach its cloud.
func (m *Manager) Ready() error {
	if !m.synced.Load() {
		return errors.New("waiting for the API server")
	}
	faults := []error{m.watchFailure()}
	for _, s := range m.shards {
		b := s.currentBackend()
		if b == nil {
			faults = append(faults, fmt.Errorf("shard %s has no valid configuration", s.Name))
		} else if !b.endpoints.usable() {
			faults = append(faults, fmt.Errorf("the cloud of shard %s has refused its credentials, or has yet to answer", s.Name))
		}
	}
	return errors.Join(faults...)
}

// Run returns when ctx has ended and every shard has stopped and released its
// Leases. It fails if no shard has a valid configuration at the start.
func (m *Manager) Run(ctx context.Context) error {
	// Watches and Events outlive ctx, because the shards need them while they stop.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var watches sync.WaitGroup
	defer watches.Wait()
	defer stopBackground()

	events := record.NewBroadcaster(record.WithContext(background))
	defer events.Shutdown()
	events.StartRecordingToSink(m.events)
	m.recorder = events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "multiccm", Host: m.Election.Identity})

	watches.Go(func() { m.caches.Run(background) })
	if m.elector != nil {
		watches.Go(func() { m.elector.Informer.Run(background) })
	}
	if err := m.awaitCaches(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	if err := m.loadShards(ctx); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, s := range m.shards {
		group.Go(func() error { return s.run(s.withLogger(ctx)) })
	}
	return group.Wait()
}

// awaitCaches waits out an API server that is down, but not one that refuses the
// process a right. Without a readiness probe, its Pod would look well for ever.
func (m *Manager) awaitCaches(ctx context.Context) error {
	klog.FromContext(ctx).Info("Reading the cluster's state", "server", m.Kube.Host)
	for notify.Sleep(ctx, m.Clock, 10*time.Millisecond, nil) {
		if m.caches.HasSynced() && (m.elector == nil || m.elector.Informer.HasSynced()) {
			m.synced.Store(true)
			break
		}
		if failure := m.watchFailure(); apierrors.IsForbidden(failure) {
			return fmt.Errorf("the role must allow list and watch on Nodes and Leases: %w", failure)
		}
	}
	return nil
}

func (m *Manager) watchFailure() error {
	if m.elector == nil {
		return m.caches.Failure()
	}
	return errors.Join(m.caches.Failure(), m.elector.Informer.Failure())
}

func (m *Manager) loadShards(ctx context.Context) error {
	faults := make([]error, len(m.shards))
	var loading sync.WaitGroup
	for i, s := range m.shards {
		loading.Go(func() { faults[i] = s.load(s.withLogger(ctx)) })
	}
	loading.Wait()
	if slices.Contains(faults, nil) || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("no shard has a valid configuration:\n%w", errors.Join(faults...))
}

// peers returns nil with --leader-elect=false.
func (m *Manager) peers() sharding.Peers {
	if m.elector == nil {
		return nil
	}
	return m.elector.Informer.Peers()
}

// leases returns none with --leader-elect=false.
func (m *Manager) leases() []*coordinationv1.Lease {
	if m.elector == nil {
		return nil
	}
	return m.elector.Informer.List()
}
