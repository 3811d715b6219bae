package vsphere

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
)

// vcenter is one entry of the configuration. Entries share nothing, so one that
// hangs holds up no other.
type vcenter struct {
	config.VCenter
	nodes  config.Nodes
	limits limits
	clock  clock.PassiveClock
	admit  func(endpoint, scope string) error

	// The session manager is another server, and not verified as vCenter is.
	transport, managerTransport transport

	session shared[session]
	lockout lockout
	index   *index

	// listing is held by the one lookup that may list the inventory.
	listing turn
	// trying is set by the one lookup that may try a vCenter that hangs.
	trying atomic.Bool

	mu      sync.Mutex
	scope   string
	lastErr error
}

func newVCenter(settings config.VCenter, nodes config.Nodes, opts providers.Options, limits limits) *vcenter {
	return &vcenter{
		VCenter:          settings,
		nodes:            nodes,
		limits:           limits,
		clock:            opts.Clock,
		admit:            opts.AdmitScope,
		transport:        newTransport(opts, settings.TLS),
		managerTransport: newTransport(opts, nil),
		lockout:          lockout{clock: opts.Clock},
		index:            newIndex(opts.Clock),
		listing:          newTurn(),
	}
}

// status returns the scope that was last seen, and how the last contact ended.
func (v *vcenter) status() (scope string, lastErr error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.scope, v.lastErr
}

func (v *vcenter) down() bool {
	_, err := v.status()
	return err != nil
}

// contact runs f in a session, and notes whether the vCenter works. Once it is
// known to hang, callers but one get that answer without waiting.
func (v *vcenter) contact(ctx context.Context, f func(*session) error) error {
	if _, err := v.status(); timedOut(err) {
		if !v.trying.CompareAndSwap(false, true) {
			return err
		}
		defer v.trying.Store(false)
	}
	return v.note(v.withSession(ctx, f))
}

func (v *vcenter) note(err error) error {
	if !errors.Is(err, context.Canceled) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.lastErr = err
	}
	return err
}

// withSession runs f, and once more in a new session if the first has expired.
func (v *vcenter) withSession(ctx context.Context, f func(*session) error) error {
	for renewed := false; ; renewed = true {
		s, err := v.session.get(ctx, v.limits.login, v.openSession)
		if err != nil {
			return err
		}
		if err := v.admit(v.Name, s.scope); err != nil {
			return err
		}
		if err = panics.Recover(func() error { return f(s) }); !sessionLost(err) {
			return err
		}
		v.session.expire(s)
		if renewed {
			return err
		}
	}
}

// probe costs one call, which also keeps the session from idling out.
func (v *vcenter) probe(ctx context.Context) providers.Endpoint {
	ctx, cancel := context.WithTimeout(ctx, v.limits.probe)
	defer cancel()
	var seen inventory
	err := v.note(v.withSession(ctx, func(s *session) (err error) {
		seen, err = s.read(ctx, nil, false)
		return err
	}))
	if err == nil {
		_, err = seen.datacenters(v.Datacenters)
	}
	scope, _ := v.status()
	return providers.Endpoint{Name: v.Name, Scope: scope, Err: v.blame(err)}
}

func (v *vcenter) close(ctx context.Context) error {
	defer v.transport.pool.CloseIdleConnections()
	defer v.managerTransport.pool.CloseIdleConnections()
	if s := v.session.close(ctx, v.limits.farewell); s != nil {
		return v.blame(s.logout(ctx))
	}
	return nil
}

// blame names the vCenter in an error that leaves the package.
func (v *vcenter) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("vCenter %s: %w", v.Name, err)
}

// turn is a lock that a caller can stop waiting for.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }
