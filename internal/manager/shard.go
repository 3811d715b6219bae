package manager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/work"
	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

// Reasons of the Events on a shard's Lease.
const (
	reasonConfigInvalid    = "ConfigInvalid"
	reasonConfigDoubtful   = "ConfigWarning"
	reasonConfigReloaded   = "ConfigReloaded"
	reasonFeatureDisabled  = "FeatureDisabled"
	reasonEndpointFailing  = "EndpointFailing"
	reasonEndpointRejected = "CredentialsRejected"
	reasonWrongScope       = "ScopeMismatch"
	reasonOverlap          = "ScopeOverlap"
)

// shard is one shard's part in this process, across terms and reloads.
type shard struct {
	ShardConfig
	manager  *Manager
	metrics  *metrics.Shard
	fence    lease.Fence
	kube     *rest.Config
	client   kubernetes.Interface
	metadata metadata.Interface
	applier  *work.Applier

	// changed is raised when the backend, its health, a Lease or acting changes.
	changed notify.Signal
	acting  atomic.Bool

	// inputs is what the last load read. Only one goroutine loads.
	inputs *inputs.Tracker

	mu          sync.Mutex
	backend     *backend // nil until a configuration is valid
	configError error
}

func newShard(m *Manager, config ShardConfig) (*shard, error) {
	s := &shard{ShardConfig: config, manager: m, metrics: metrics.NewShard(m.Registry, string(config.Name))}
	s.applier = &work.Applier{}
	if m.Plan != nil {
		s.applier = work.NewDryRun(string(s.Name), m.Plan)
	}
	return s, s.connect()
}

func (s *shard) withLogger(ctx context.Context) context.Context {
	logger := klog.FromContext(ctx).WithValues("shard", s.Name)
	if s.applier.DryRun() {
		logger = logger.WithValues("dryRun", true)
	}
	return klog.NewContext(ctx, logger)
}

func (s *shard) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	running.Go(func() { s.reloadOnChange(ctx) })
	if s.manager.campaign != nil {
		running.Go(func() { s.followLeases(ctx) })
	}
	err := s.compete(ctx)
	cancel()
	running.Wait()
	s.currentBackend().retire(ctx)
	return err
}

func (s *shard) currentBackend() *backend {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backend
}

// followLeases passes on changes of Leases, which may re-scope the shard, and
// reports other shards that reach the same machines.
func (s *shard) followLeases(ctx context.Context) {
	var reported []sharding.Name
	for ctx.Err() == nil {
		changed := s.manager.campaign.Directory.Changed()
		s.changed.Raise()
		overlapping := s.manager.peers().Overlapping(s.Name, s.manager.Clock.Now())
		s.metrics.Overlaps.Set(float64(len(overlapping)))
		if len(overlapping) > 0 && !slices.Equal(overlapping, reported) {
			s.warn(ctx, reasonOverlap, fmt.Sprintf("Shard %s shares a scope with %v. "+
				"Each Node stays with the shard that found it first, unless --node-selector divides them", s.Name, overlapping))
		}
		reported = overlapping
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// recordedScopes is empty if Leases are ignored.
func (s *shard) recordedScopes() sharding.Scopes { return s.manager.peers()[s.Name].Scopes }

// publish describes the shard on its Lease.
func (s *shard) publish(annotations map[string]string) {
	s.mu.Lock()
	b, configError := s.backend, s.configError
	s.mu.Unlock()

	health := sharding.Health{Endpoints: b.endpoints.health(), Disabled: b.disabled, Duties: s.Controllers.Duties(b.Backend)}
	if configError != nil {
		health.ConfigError = abridge(configError.Error())
	}
	if !s.acting.Load() {
		health.WaitingForLease = s.ReplacedLease
	}
	sharding.Publication{
		Schemes:  s.Type.Schemes,
		Scopes:   b.endpoints.extend(sharding.ReadPublication(annotations).Scopes),
		Selector: s.Selector,
		Health:   health,
	}.Write(annotations)
}

func (s *shard) warn(ctx context.Context, reason, message string) {
	klog.FromContext(ctx).Info("Warning: "+message, "reason", reason)
	s.event(v1.EventTypeWarning, reason, message)
}

// event is not fenced: a replica that cannot lead must be able to say why.
func (s *shard) event(kind, reason, message string) {
	subject := &v1.ObjectReference{
		APIVersion: coordinationv1.SchemeGroupVersion.String(),
		Kind:       "Lease",
		Namespace:  s.manager.Election.Namespace,
		Name:       s.Name.Lease(),
	}
	if campaign := s.manager.campaign; campaign != nil {
		if existing := campaign.Directory.Get(subject.Name); existing != nil {
			subject.UID = existing.UID
		}
	}
	s.manager.recorder.Event(subject, kind, reason, abridge(message))
}

// abridge keeps a long error from swelling an Event or a Lease. The log has all of it.
func abridge(message string) string {
	const limit = 1000
	if runes := []rune(message); len(runes) > limit {
		return string(runes[:limit]) + "..."
	}
	return message
}
