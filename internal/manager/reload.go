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

	// loginTicks is the same for a new login that was rejected. The backend holds it
	// back for longer if the account could be locked.
	loginTicks = 10

	// reminderTicks is when the Event of any other failure is renewed, so that it does not expire.
	reminderTicks = 900
)

// load builds a backend from the configuration as it is now, and replaces the
// current one. If that fails, the current one stays.
func (s *shard) load(ctx context.Context) error {
	s.dropCandidate(ctx)
	b, err := s.build(ctx)
	if err != nil {
		return s.refuse(ctx, err)
	}
	s.candidate = tryLogins(ctx, b, s.currentBackend())
	if s.candidate != nil {
		return s.refuse(ctx, s.candidate.err())
	}
	s.replaceBackend(ctx, b)
	return nil
}

func (s *shard) build(ctx context.Context) (*backend, error) {
	s.inputs = inputs.NewTracker(s.manager.client.CoreV1())
	env := backendEnv{
		inputs: s.inputs,
		warn:   func(message string) { s.warn(ctx, reasonConfigWarning, message) },
		guard:  s.guard,
		kube:   s.kube,
		node:   s.manager.caches.Node,
		peers:  s.manager.peers,

		termLeft:    s.fence.OpenFor,
		reportChild: func(event providers.ChildEvent) { s.reportChild(ctx, event) },
	}
	if current := s.currentBackend(); current != nil {
		env.previous = current.Backend
	}
	b, err := newBackend(ctx, s.manager.Config, s.ShardConfig, env)
	if err != nil || !s.Type.AccountUnknown {
		return b, err
	}
	b.proof, err = newAccountProof(s.Name, s.inputs.Digest())
	if err != nil {
		b.retire(ctx)
		return nil, fmt.Errorf("hashing the configuration: %w", err)
	}
	return b, nil
}

// refuse reports a configuration that is not taken, and returns the error.
func (s *shard) refuse(ctx context.Context, cause error) error {
	outcome := "Invalid configuration, the shard is disabled"
	if s.currentBackend() != nil {
		outcome = "Invalid configuration, the shard keeps the previous one"
	}
	s.setConfigError(cause)
	s.metrics.ConfigLoads.WithLabelValues("error").Inc()
	klog.FromContext(ctx).Error(cause, outcome)
	s.event(v1.EventTypeWarning, reasonConfigInvalid, fmt.Sprintf("%s: %v", outcome, cause))
	return fmt.Errorf("shard %s: %w", s.Name, cause)
}

func (s *shard) setConfigError(err error) {
	s.metrics.ConfigValid.Set(metrics.Flag(err == nil))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configError = err
}

func (s *shard) replaceBackend(ctx context.Context, b *backend) {
	s.setConfigError(b.partialError)
	s.mu.Lock()
	previous := s.backend
	s.backend = b
	s.mu.Unlock()

	s.metrics.ConfigLoads.WithLabelValues("success").Inc()
	s.metrics.FeatureDisabled.Reset()
	for feature, cause := range b.disabled {
		s.metrics.FeatureDisabled.WithLabelValues(feature).Set(1)
		s.warn(ctx, reasonFeatureDisabled, fmt.Sprintf("%s is turned off: %s", feature, cause))
	}
	if b.partialError != nil {
		s.warn(ctx, reasonConfigInvalid, fmt.Sprintf("A part of the configuration is invalid: %v", b.partialError))
	}
	if b.servesServices() {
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
}

// reloadOnChange loads the configuration again whenever a file or Secret that
// it was read from changes, until ctx ends.
func (s *shard) reloadOnChange(ctx context.Context) {
	for tick := 1; notify.Sleep(ctx, s.manager.Clock, s.manager.ReloadPeriod, nil); tick++ {
		// Only this goroutine writes configError, so it may read it without the lock.
		current := s.currentBackend()
		broken := errors.Is(s.configError, providers.ErrTryAgain) || current != nil && current.endpoints.askForRebuild()
		changed := s.inputs.Changed(ctx)
		if changed || broken && tick%retryTicks == 0 {
			if s.waitForInputsToSettle(ctx) {
				_ = s.load(ctx) // It has reported its error.
			}
			continue
		}
		if s.candidate != nil {
			s.reviewCandidate(ctx, tick%loginTicks == 0)
		}
		if tick%reminderTicks == 0 && s.configError != nil {
			s.remind(ctx)
		}
	}
}

// remind renews the Event about an invalid configuration. Where nothing runs on that
// configuration, it is loaded again, in case the cause lay elsewhere.
func (s *shard) remind(ctx context.Context) {
	if current := s.currentBackend(); s.candidate == nil && (current == nil || current.partialError == nil) {
		_ = s.load(ctx)
		return
	}
	s.event(v1.EventTypeWarning, reasonConfigInvalid, fmt.Sprintf("The configuration is still invalid: %v", s.configError))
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
