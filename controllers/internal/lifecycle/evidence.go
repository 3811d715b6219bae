package lifecycle

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const checkTimeout = 30 * time.Second

// Evidence gathers what the brake needs to know apart from the Nodes. It asks the
// cloud in the background, so that no worker waits.
type Evidence struct {
	backend         providers.Backend
	view            func() sharding.View
	accountUnproven func() bool
	clock           clock.Clock
	requested       notify.Trigger

	mu      sync.Mutex
	checks  map[string]deletion.ScopeCheck
	pending map[string]bool

	// answered and failed are when the last check of each scope ended in that way.
	answered, failed map[string]time.Time
}

// NewEvidence returns an Evidence that has asked nothing yet.
func NewEvidence(backend providers.Backend, view func() sharding.View, accountUnproven func() bool, c clock.Clock) *Evidence {
	return &Evidence{
		backend:         backend,
		view:            view,
		accountUnproven: accountUnproven,
		clock:           c,
		requested:       notify.NewTrigger(),
		checks:          map[string]deletion.ScopeCheck{},
		pending:         map[string]bool{},
		answered:        map[string]time.Time{},
		failed:          map[string]time.Time{},
	}
}

// Current returns what is known at this moment.
func (e *Evidence) Current() deletion.Evidence {
	e.mu.Lock()
	defer e.mu.Unlock()
	return deletion.Evidence{AccountUnproven: e.accountUnproven(), Checks: maps.Clone(e.checks)}
}

// request asks for a check of scope, and reports whether the caller should look
// again soon. It does not repeat a check that was answered after the caller counted,
// or one that failed after retryBefore.
func (e *Evidence) request(scope string, counted, retryBefore time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.failed[scope].After(retryBefore):
		return false
	case !e.answered[scope].After(counted):
		e.pending[scope] = true
		e.requested.Send()
	}
	return true
}

func (e *Evidence) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.requested:
		}
		e.mu.Lock()
		pending := maps.Clone(e.pending)
		e.mu.Unlock()
		for scope := range pending {
			e.check(ctx, scope)
		}
	}
}

func (e *Evidence) check(ctx context.Context, scope string) {
	started := e.clock.Now()
	shows, err := e.showsAnyMachine(ctx, scope)
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not ask whether the scope has any machine", "scope", scope)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.pending, scope)
	if err != nil {
		e.failed[scope] = e.clock.Now()
		return
	}
	e.answered[scope] = e.clock.Now()
	e.checks[scope] = deletion.ScopeCheck{Started: started, ShowsMachine: shows}
}

func (e *Evidence) showsAnyMachine(ctx context.Context, scope string) (bool, error) {
	checker, offered := e.backend.(providers.ScopeChecker)
	if !offered {
		return false, nil
	}
	scopes := []string{scope}
	if scope == deletion.WholeShard {
		scopes = e.view().Scopes
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var failures error
	for _, scope := range scopes {
		shows, err := checker.ShowsAnyMachine(ctx, scope)
		if shows && err == nil {
			return true, nil
		}
		failures = errors.Join(failures, err)
	}
	return false, failures
}
