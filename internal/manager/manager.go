// Package manager runs the shards of one process. Each loads its configuration,
// checks its cloud and competes for its Lease without regard to the others.
package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/controllers/nodes"
	"github.com/multiccm/multiccm/controllers/service"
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

	// ReplacedLease, if set, is a stock CCM's Lease that the shard must hold too.
	ReplacedLease string
}

// Election says how shards compete for their Leases.
type Election struct {
	// Enabled false runs every shard at once, and ignores all Leases.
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

	// Plan, if set, makes this a dry run: it gets the changes, and none is made.
	// Leases are read, but not taken.
	Plan io.Writer

	// ReloadPeriod is how often files and Secrets are compared with what was loaded.
	ReloadPeriod time.Duration
}

// Manager holds what the shards of a process share.
type Manager struct {
	Config
	client   kubernetes.Interface
	nodes    *nodes.Cache
	campaign *lease.Campaign // nil if Leases are ignored
	recorder record.EventRecorder
	shards   []*shard
	synced   atomic.Bool

	// services is watched only once a shard has load balancers, so that a process
	// without any needs no right to Services.
	services      *service.Cache
	watchServices func()
}

// New wires a Manager. It does no I/O.
func New(config Config) (*Manager, error) {
	if config.Plan != nil {
		config.Kube = fenced(config.Kube, &lease.Fence{}) // Nothing can open this one.
	}
	m := &Manager{Config: config}
	var err error
	if m.client, err = kubernetes.NewForConfig(config.Kube); err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client: %w", err)
	}
	if config.Election.Enabled {
		if m.campaign, err = newCampaign(config.Kube, config.Election); err != nil {
			return nil, err
		}
	}
	var types []providers.Type
	for _, shardConfig := range config.Shards {
		shardConfig.Type = ContainType(shardConfig.Type)
		s, err := newShard(m, shardConfig)
		if err != nil {
			return nil, err
		}
		m.shards, types = append(m.shards, s), append(types, s.Type)
	}
	if m.nodes, err = nodes.NewCache(config.Kube, types); err != nil {
		return nil, err
	}
	if m.services, err = service.NewCache(m.client); err != nil {
		return nil, err
	}
	return m, nil
}

// Ready returns nil once the caches are warm and every shard has had a valid
// configuration. It depends on no cloud and no Lease, so standbys are ready too.
func (m *Manager) Ready() error {
	if !m.synced.Load() {
		return errors.New("waiting for the API server")
	}
	var faults []error
	for _, s := range m.shards {
		if s.currentBackend() == nil {
			faults = append(faults, fmt.Errorf("shard %s has no valid configuration", s.Name))
		}
	}
	return errors.Join(faults...)
}

// Run returns when ctx has ended and every shard has stopped and released its
// Leases. It fails if no shard has a valid configuration at the start.
func (m *Manager) Run(ctx context.Context) error {
	// Watches and Events outlive the shards, which need them to wind down.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var watches sync.WaitGroup
	defer watches.Wait()
	defer stopBackground()

	events := record.NewBroadcaster(record.WithContext(background))
	defer events.Shutdown()
	if m.Plan == nil {
		events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: m.client.CoreV1().Events("")})
	}
	m.recorder = events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "multiccm", Host: m.Election.Identity})

	watches.Go(func() { m.nodes.Run(background) })
	m.watchServices = sync.OnceFunc(func() { watches.Go(func() { m.services.Run(background) }) })
	if m.campaign != nil {
		watches.Go(func() { m.campaign.Directory.Run(background) })
	}
	if !m.awaitCaches(ctx) {
		return nil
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

func (m *Manager) awaitCaches(ctx context.Context) bool {
	klog.FromContext(ctx).Info("Reading the cluster's state", "server", m.Kube.Host)
	err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return m.nodes.HasSynced() && (m.campaign == nil || m.campaign.Directory.HasSynced()), nil
	})
	m.synced.Store(err == nil)
	return err == nil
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

// peers returns nil if Leases are ignored.
func (m *Manager) peers() sharding.Peers {
	if m.campaign == nil {
		return nil
	}
	return m.campaign.Directory.Peers()
}
