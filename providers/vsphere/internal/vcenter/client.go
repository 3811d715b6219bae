package vcenter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
)

// Timeouts bound the waits for a vCenter. Like a context's deadline, they run on
// real time and not on the shard's clock.
type Timeouts struct {
	// Call bounds one request, and Login all the requests of a login.
	Call, Login time.Duration
	// Probe is how long a vCenter may stay silent before it counts as down.
	Probe time.Duration
	// Cleanup bounds the freeing of server-side objects after the caller has left.
	Cleanup time.Duration
	// SharedRead is how long a lookup waits for another's listing or read of the
	// tags, whose result it could use, before it makes its own.
	SharedRead time.Duration
}

// DefaultTimeouts returns the timeouts that everything but a test uses.
func DefaultTimeouts() Timeouts {
	return Timeouts{
		Call:       30 * time.Second,
		Login:      30 * time.Second,
		Probe:      10 * time.Second,
		Cleanup:    3 * time.Second,
		SharedRead: 2 * time.Second,
	}
}

// Client talks to the vCenter of one entry of the configuration. Each has its own
// connections and session, so one that hangs delays no other. It is safe for
// concurrent use.
type Client struct {
	config.VCenter
	Index *Index

	timeouts   Timeouts
	clock      clock.PassiveClock
	admitScope func(endpoint, scope string) error

	// The session manager is another server, so vCenter's TLS settings do not apply to it.
	http, managerHTTP *http.Client

	session      cloudapi.Lazy[Session]
	loginBackoff *cloudapi.LoginBackoff

	// listing is held by the lookup that is listing the inventory.
	listing *cloudapi.SoftLock
	// retrying is set by the one caller that may try a vCenter that hangs.
	retrying atomic.Bool

	mu      sync.Mutex
	scope   string
	lastErr error
	// hangErr is the timeout of a probe, until a lookup or probe ends in another way.
	hangErr error
}

// New returns a Client that has not connected yet.
func New(settings config.VCenter, opts providers.Options, timeouts Timeouts, logins *cloudapi.LoginBackoffs) *Client {
	return &Client{
		VCenter:      settings,
		Index:        newIndex(opts.Clock),
		timeouts:     timeouts,
		clock:        opts.Clock,
		admitScope:   opts.AdmitScope,
		http:         cloudapi.NewClient(opts, cloudapi.ClientConfig{TLS: settings.TLS, IdleConnections: concurrentCalls, Budget: budget}),
		managerHTTP:  cloudapi.NewClient(opts, cloudapi.ClientConfig{Budget: budget}),
		loginBackoff: logins.For(opts.Clock, settings.Address, settings.Credentials.User, settings.Credentials.Password),
		listing:      cloudapi.NewSoftLock(timeouts.SharedRead),
	}
}

// Scope returns the scope that the vCenter last reported, or "" if it has never answered.
func (c *Client) Scope() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.scope
}

// Down reports whether the last lookup or probe failed.
func (c *Client) Down() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastErr != nil
}

func (c *Client) hanging() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hangErr
}

// Do runs f in a session, and records whether the vCenter works. After a probe has
// timed out, one caller at a time tries it and the others get the timeout at once.
func (c *Client) Do(ctx context.Context, f func(*Session) error) error {
	if err := c.hanging(); err != nil {
		if !c.retrying.CompareAndSwap(false, true) {
			return err
		}
		defer c.retrying.Store(false)
	}
	err := c.withSession(ctx, f)
	c.recordOutcome(err, false)
	return err
}

// recordOutcome lets only a probe mark the vCenter as hanging. A lookup may have timed
// out on one bad VM, which must not fail the lookups of the others.
func (c *Client) recordOutcome(err error, isProbe bool) {
	if errors.Is(err, context.Canceled) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastErr = err
	if !cloudapi.IsTimeout(err) {
		c.hangErr = nil
	} else if isProbe {
		c.hangErr = err
	}
}

// withSession runs f, and once more in a new session if the first has expired.
func (c *Client) withSession(ctx context.Context, f func(*Session) error) error {
	return cloudapi.Retry{Attempts: 2, If: sessionLost}.Do(ctx, func() error {
		s, err := c.session.Get(ctx, c.timeouts.Login, c.openSession)
		if err != nil {
			return err
		}
		if err := c.admitScope(c.Name, s.Scope); err != nil {
			return err
		}
		err = f(s)
		if sessionLost(err) {
			c.session.Expire(s)
		}
		return err
	})
}

// Probe checks the login and the configured datacenters. It costs one call, which
// also keeps the session from expiring.
func (c *Client) Probe(ctx context.Context) providers.Endpoint {
	ctx, cancel := context.WithTimeout(ctx, c.timeouts.Probe)
	defer cancel()
	var inventory Inventory
	err := c.withSession(ctx, func(s *Session) (err error) {
		inventory, err = s.Read(ctx, nil, false)
		return err
	})
	c.recordOutcome(err, true)
	if err == nil {
		_, err = inventory.Datacenters(c.Datacenters)
	}
	return providers.Endpoint{Name: c.Name, Scope: c.Scope(), Err: c.WrapError(err)}
}

// Close logs out and closes the connections.
func (c *Client) Close(ctx context.Context) error {
	defer c.http.CloseIdleConnections()
	defer c.managerHTTP.CloseIdleConnections()
	s := c.session.Close(ctx, c.timeouts.Cleanup)
	if s == nil {
		return nil
	}
	return c.WrapError(s.logout(ctx))
}

// WrapError adds the vCenter's name to an error. It returns nil for nil.
func (c *Client) WrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("vCenter %s: %w", c.Name, err)
}
