package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

const (
	// settleTime is how long the files must be unchanged before they are loaded.
	// It lets an editor finish, so that half a file is not taken for a whole one.
	settleTime = 250 * time.Millisecond

	// retryTicks is the number of reload periods after which a load that failed
	// with providers.ErrTryAgain is repeated.
	retryTicks = 5

	// reminderTicks is the same for any other failure. Repeating it renews its
	// Event, which would otherwise expire.
	reminderTicks = 900
)

// load builds a backend from the configuration as it is now, and replaces the
// current one. If that fails, the current one stays.
func (s *shard) load(ctx context.Context) error {
	s.inputs = inputs.NewTracker(s.manager.client.CoreV1())
	var replaced providers.Backend
	if current := s.currentBackend(); current != nil {
		replaced = current.Backend
	}
	b, err := newBackend(ctx, s.manager.Config, s.ShardConfig, backendEnv{
		previous: replaced,
		inputs:   s.inputs,
		warn:     func(message string) { s.warn(ctx, reasonConfigWarning, message) },
		guard:    s.guard,
		kube:     s.kube,
		node:     s.manager.caches.Node,
		peers:    s.manager.peers,
	})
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
	if _, offered := s.Controllers.LoadBalancers(b.Backend); offered {
		s.manager.caches.WatchServices()
	}
	s.metrics.EndpointUp.Reset()
	b.users.Go(func() { s.keepProbing(b.lifetime, b) })
	s.changed.Notify()
	if previous != nil {
		previous.retire(ctx)
		klog.FromContext(ctx).Info("Reloaded the configuration")
		s.event(v1.EventTypeNormal, reasonConfigReloaded, "The shard runs on its new configuration")
	}
	return nil
}

// reloadOnChange loads the configuration again whenever a file or Secret that
// it was read from changes, until ctx ends.
func (s *shard) reloadOnChange(ctx context.Context) {
	for tick := 1; notify.Sleep(ctx, s.manager.Clock, s.manager.ReloadPeriod, nil); tick++ {
		// Only this goroutine writes configError, so it may read it without the lock.
		retry := tick%retryTicks == 0 && errors.Is(s.configError, providers.ErrTryAgain)
		remind := tick%reminderTicks == 0 && s.configError != nil
		changed := s.inputs.Changed(ctx)
		if (changed || retry || remind) && s.waitForInputsToSettle(ctx) {
			_ = s.load(ctx) // It has reported its error.
		}
	}
}

// waitForInputsToSettle returns false if ctx ends first.
func (s *shard) waitForInputsToSettle(ctx context.Context) bool {
	for notify.Sleep(ctx, s.manager.Clock, settleTime, nil) {
		if !s.inputs.Changed(ctx) {
			return true
		}
	}
	return false
}

// currentBackend returns nil until a configuration has been valid.
func (s *shard) currentBackend() *backend {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backend
}

// withBackend calls use with the current backend, which stays open until use
// returns. The context of use ends when a reload replaces the backend.
func (s *shard) withBackend(ctx context.Context, use func(context.Context, *backend) error) error {
	s.mu.Lock()
	b := s.backend
	b.users.Add(1)
	s.mu.Unlock()
	defer b.users.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(b.lifetime, cancel)
	defer stop()
	return use(ctx, b)
}
