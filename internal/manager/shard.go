package manager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

// Reasons of the Events on a shard's Lease.
const (
	reasonConfigInvalid    = "ConfigInvalid"
	reasonConfigWarning    = "ConfigWarning"
	reasonConfigReloaded   = "ConfigReloaded"
	reasonFeatureDisabled  = "FeatureDisabled"
	reasonEndpointFailing  = "EndpointFailing"
	reasonEndpointRejected = "CredentialsRejected"
	reasonWrongScope       = "ScopeMismatch"
	reasonOverlap          = "ScopeOverlap"
	reasonPassive          = "ShardPassive"
	reasonNotDefault       = "NotDefaultLoadBalancer"
)

// shard is one shard's state in this process. It outlives leadership terms and reloads.
type shard struct {
	ShardConfig
	manager *Manager
	metrics *metrics.Shard

	// kube and client refuse writes unless fence is open.
	fence  lease.Fence
	kube   *rest.Config
	client kubernetes.Interface

	// These three differ between a real run and a dry run.
	writer    *controllers.Writer
	work      func(context.Context) error
	logValues []any

	// changed is notified when the backend, its health, a Lease or leading changes.
	changed notify.Broadcaster
	leading atomic.Bool

	// yieldsTo is the namespace of another installation's Lease while the shard waits for it, and otherwise nil.
	yieldsTo atomic.Pointer[string]

	// waitsFor is the name of a stock CCM's Lease while the shard is idle because of it, and otherwise nil.
	waitsFor atomic.Pointer[string]

	children children

	// inputs tracks what the last load read. candidate is usually nil. Only one goroutine loads.
	inputs    *inputs.Tracker
	candidate *candidate

	mu          sync.Mutex
	backend     *backend // nil until a configuration is valid
	configError error
}

func newShard(m *Manager, config ShardConfig) (*shard, error) {
	s := &shard{
		ShardConfig: config,
		manager:     m,
		metrics:     metrics.NewShard(m.Registry, string(config.Name)),
		logValues:   []any{"shard", config.Name},
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	if m.Plan != nil {
		s.writer = controllers.NewDryRunWriter(s.Name, m.Plan)
		s.work = s.simulate
		s.logValues = append(s.logValues, "dryRun", true)
		return s, nil
	}
	var err error
	s.writer, err = controllers.NewWriter(s.Name, s.kube, m.Registry)
	s.work = s.compete
	return s, err
}

func (s *shard) withLogger(ctx context.Context) context.Context {
	return klog.NewContext(ctx, klog.FromContext(ctx).WithValues(s.logValues...))
}

// run works for the shard until ctx ends, and then closes its backend.
func (s *shard) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	running.Go(func() { s.reloadOnChange(ctx) })
	if s.manager.elector != nil {
		running.Go(func() { s.followLeases(ctx) })
	}
	var err error
	if s.changed.Await(ctx, func() bool { return s.currentBackend() != nil }) {
		err = s.work(ctx)
	}
	cancel()
	running.Wait()
	s.dropCandidate(ctx)
	s.currentBackend().retire(ctx)
	return err
}

// followLeases notifies s.changed of every change of a Lease, since an operator
// may have cleared the shard's recorded scopes. It also warns about other shards
// that reach the same machines, and about a watch that fails.
func (s *shard) followLeases(ctx context.Context) {
	var reported []sharding.Name
	failing := false
	for ctx.Err() == nil {
		changed := s.manager.elector.Informer.Changed()
		s.changed.Notify()
		overlapping := s.manager.peers().Overlapping(s.Name, s.manager.Clock.Now())
		s.metrics.Overlaps.Set(float64(len(overlapping)))
		if len(overlapping) > 0 && !slices.Equal(overlapping, reported) {
			s.warn(ctx, reasonOverlap, fmt.Sprintf("Shard %s shares a scope with %v. "+
				"Each Node stays with the shard that found it first, unless --node-selector divides them", s.Name, overlapping))
		}
		reported = overlapping
		failure := s.manager.elector.Informer.Failure()
		if failure != nil && !failing {
			s.warn(ctx, shardstatus.ReasonWatchFailing, fmt.Sprintf("The replica starts no term and sees no other shard, because it %v", failure))
		}
		failing = failure != nil
		notify.Sleep(ctx, s.manager.Clock, 5*time.Second, changed)
	}
}

// publish describes the shard on its Lease.
func (s *shard) publish(annotations map[string]string) {
	s.mu.Lock()
	b, configError := s.backend, s.configError
	s.mu.Unlock()

	health := b.health()
	health.Children = s.children.health()
	health.BesideStockCCM = s.BesideStockCCM
	if configError != nil {
		health.ConfigError = abridge(configError.Error())
	}
	if namespace := s.yieldsTo.Load(); namespace != nil {
		health.YieldsTo = *namespace
	} else if name := s.waitsFor.Load(); name != nil {
		health.WaitingForLease = *name
	} else if !s.leading.Load() && s.manager.Plan == nil {
		health.WaitingForLease = s.ReplacedLease
	}
	sharding.ShardStatus{
		Schemes:  slices.Concat(s.Type.Schemes, b.keptSchemes),
		Scopes:   b.endpoints.extend(sharding.ReadShardStatus(annotations).Scopes),
		Selector: s.Selector,
		Static:   s.Type.Static,
		PodCIDRs: s.PodCIDRRanges(),
	}.Write(annotations)
	health.Write(annotations)
	s.writer.Publish(annotations)
	b.proof.publish(annotations)
}

// leaseAnnotations returns those of the shard's Lease, which must not be changed, or nil.
func (s *shard) leaseAnnotations() map[string]string {
	if s.manager.elector == nil {
		return nil
	}
	if own := s.manager.elector.Informer.Get(s.Name.Lease()); own != nil {
		return own.Annotations
	}
	return nil
}

func (s *shard) warn(ctx context.Context, reason, message string) {
	klog.FromContext(ctx).Info("Warning: "+message, "reason", reason)
	s.event(v1.EventTypeWarning, reason, message)
}

// event records an Event on the shard's Lease. It bypasses the write fence,
// because a replica that cannot lead must be able to say why.
func (s *shard) event(kind, reason, message string) {
	subject := &v1.ObjectReference{
		APIVersion: coordinationv1.SchemeGroupVersion.String(),
		Kind:       "Lease",
		Namespace:  s.manager.Election.Namespace,
		Name:       s.Name.Lease(),
	}
	if elector := s.manager.elector; elector != nil {
		if existing := elector.Informer.Get(subject.Name); existing != nil {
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
