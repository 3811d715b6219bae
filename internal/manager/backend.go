package manager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// settleTime lets an editor finish, so that half a file is not taken for a whole one.
	settleTime = 250 * time.Millisecond

	// A failed load is repeated after so many reload periods: if it may yet
	// succeed, and else so that its Event does not expire.
	retryTicks, reminderTicks = 5, 900

	closeTimeout = 5 * time.Second
)

// backend is what one version of a shard's configuration gave.
type backend struct {
	providers.Backend
	endpoints *endpoints
	disabled  map[string]string
	reprobe   notify.Nudge

	// life ends when the backend is retired. It is closed once its users have left.
	life  context.Context
	end   context.CancelFunc
	users sync.WaitGroup
}

// load builds a backend from the configuration as it is now, and puts it in
// the place of the last. If that fails, the last one stays.
func (s *shard) load(ctx context.Context) error {
	b, err := s.build(ctx)
	s.metrics.ConfigValid.Set(metrics.Flag(err == nil))
	s.mu.Lock()
	previous := s.backend
	s.configError = err
	if err == nil {
		s.backend = b
	}
	s.mu.Unlock()

	if err != nil {
		s.metrics.ConfigLoads.WithLabelValues("error").Inc()
		outcome := "Invalid configuration, the shard is disabled"
		if previous != nil {
			outcome = "Invalid configuration, the shard keeps the previous one"
		}
		klog.FromContext(ctx).Error(err, outcome)
		s.event(v1.EventTypeWarning, reasonConfigInvalid, fmt.Sprintf("%s: %v", outcome, err))
		return fmt.Errorf("shard %s: %w", s.Name, err)
	}

	s.metrics.ConfigLoads.WithLabelValues("success").Inc()
	s.metrics.FeatureDisabled.Reset()
	for feature, cause := range b.disabled {
		s.metrics.FeatureDisabled.WithLabelValues(feature).Set(1)
		s.warn(ctx, reasonFeatureDisabled, fmt.Sprintf("%s is turned off: %s", feature, cause))
	}
	s.warmServices(b)
	s.metrics.EndpointUp.Reset()
	b.users.Go(func() { s.keepProbing(b.life, b) })
	s.changed.Raise()
	if previous != nil {
		previous.retire(ctx)
		klog.FromContext(ctx).Info("Reloaded the configuration")
		s.event(v1.EventTypeNormal, reasonConfigReloaded, "The shard runs on its new configuration")
	}
	return nil
}

func (s *shard) warmServices(b *backend) {
	if _, offered := s.Controllers.LoadBalancers(b.Backend); offered {
		s.manager.watchServices()
	}
}

func (s *shard) build(ctx context.Context) (*backend, error) {
	s.inputs = inputs.NewTracker(s.manager.client.CoreV1())
	b := &backend{endpoints: newEndpoints(s.Name, s.manager.Election.Namespace, s.recordedScopes), disabled: map[string]string{}, reprobe: notify.NewNudge()}
	var err error
	b.Backend, err = s.Type.New(ctx, providers.Options{
		Shard:       string(s.Name),
		ClusterName: s.manager.ClusterName,
		ConfigPath:  s.ConfigPath,
		Inputs:      s.inputs,
		Warn:        func(message string) { s.warn(ctx, reasonConfigDoubtful, message) },
		Disable:     func(feature string, cause error) { b.disabled[feature] = abridge(cause.Error()) },
		Guard:       s.guard,
		AdmitScope:  b.endpoints.admit,
		Kube: confined(s.kube, s.Name, func(name string) sharding.Relation {
			if node := s.manager.nodes.Get(name); node != nil {
				return s.view(b).Judge(node).Relation
			}
			return sharding.Foreign
		}),
		Clock: s.manager.Clock,
	})
	if err != nil {
		return nil, err
	}
	b.endpoints.names = b.Endpoints()
	b.life, b.end = context.WithCancel(ctx)
	return b, nil
}

func (s *shard) reloadOnChange(ctx context.Context) {
	clock := s.manager.Clock
	for tick := 1; notify.Sleep(ctx, clock, s.manager.ReloadPeriod, nil); tick++ {
		// Only this goroutine writes configError.
		retry := tick%retryTicks == 0 && errors.Is(s.configError, providers.ErrTryAgain) || tick%reminderTicks == 0 && s.configError != nil
		if !s.inputs.Changed(ctx) && !retry {
			continue
		}
		for settled := false; !settled; settled = !s.inputs.Changed(ctx) {
			if !notify.Sleep(ctx, clock, settleTime, nil) {
				return
			}
		}
		_ = s.load(ctx) // It has reported its error.
	}
}

// useBackend returns the current backend, which stays open until done is called.
func (s *shard) useBackend() (b *backend, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backend.users.Add(1)
	return s.backend, s.backend.users.Done
}

// retire must be called once the backend can gain no more users. b may be nil.
func (b *backend) retire(ctx context.Context) {
	if b == nil {
		return
	}
	b.end()
	b.users.Wait()
	closeBackend(ctx, b.Backend)
}

func closeBackend(ctx context.Context, b providers.Backend) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := panics.Recover(func() error { return b.Close(ctx) }); err != nil {
		klog.FromContext(ctx).Error(err, "Could not close the backend")
	}
}
