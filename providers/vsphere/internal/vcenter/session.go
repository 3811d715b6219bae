package vcenter

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

type moref = types.ManagedObjectReference

var errSessionLost = errors.New("the session has ended")

// Session is one SOAP login, with the state that ends when the login does.
type Session struct {
	// Scope identifies the vCenter. It is stored on Nodes and Leases, so its format can never change.
	Scope string

	client  *Client
	soap    soapCaller
	content types.ServiceContent

	rest cloudapi.Lazy[rest.Client]
	tags *tagCache
	// destroyed holds the handles that vCenter has said do not exist.
	destroyed *lru.Cache
	// watchedView is the view of every VM that a running watch holds open, or nil.
	watchedView atomic.Pointer[moref]
	listings    listingQueue
}

func (c *Client) openSession(ctx context.Context, expired *Session) (*Session, error) {
	if expired != nil {
		// Its REST session may still be open.
		if err := expired.logout(ctx); err != nil {
			klog.FromContext(ctx).V(2).Info("Could not log out of an expired session", "vcenter", c.Name, "err", err)
		}
	}
	if err := cmp.Or(c.Credentials.Missing, c.loginBackoff.Err()); err != nil {
		return nil, err
	}
	s, err := c.identify(ctx)
	if err != nil {
		return nil, err
	}
	// Check the scope first, so that no password goes to another vCenter than the shard's.
	if err := c.admitScope(c.Name, s.Scope); err != nil {
		return nil, err
	}
	if err := s.login(ctx); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).V(2).Info("Logged in", "vcenter", c.Name, "scope", s.Scope)
	return s, nil
}

// identify returns a session that knows its scope and is not logged in yet.
func (c *Client) identify(ctx context.Context) (*Session, error) {
	client := soap.NewClient(&url.URL{Scheme: "https", Host: c.Address, Path: vim25.Path}, false)
	client.Transport = c.http.Transport
	client.UserAgent = "multiccm"
	client.Namespace = "urn:" + vim25.Namespace
	client.Version = vim25.Version
	caller := soapCaller{client: client, timeout: c.timeouts.Call, attempts: c.Attempts}

	content, err := methods.GetServiceContent(ctx, caller)
	if err != nil {
		return nil, err
	}
	if content.About.InstanceUuid == "" || content.SessionManager == nil || content.SearchIndex == nil || content.ViewManager == nil {
		return nil, errors.New("the server reports no instance UUID, so it is not a vCenter")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scope = "vsphere/" + strings.ToLower(content.About.InstanceUuid)
	return &Session{Scope: c.scope, client: c, soap: caller, content: content, tags: newTagCache(c.timeouts.SharedRead), destroyed: lru.New(10000)}, nil
}

// withREST runs f, and once more after a login if the REST session has expired.
func (s *Session) withREST(ctx context.Context, f func(*rest.Client) error) error {
	return cloudapi.Retry{Attempts: 2, If: unauthorized}.Do(ctx, func() error {
		client, err := s.rest.Get(ctx, s.client.timeouts.Login, s.loginREST)
		if err != nil {
			return err
		}
		err = f(client)
		if unauthorized(err) {
			s.rest.Expire(client)
		}
		return err
	})
}

func (s *Session) logout(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.client.timeouts.Probe)
	defer cancel()
	restErr := s.logoutREST(ctx)
	_, err := methods.Logout(ctx, s.soap, &types.Logout{This: *s.content.SessionManager})
	if sessionLost(err) {
		return restErr
	}
	return errors.Join(restErr, err)
}

func (s *Session) logoutREST(ctx context.Context) error {
	client := s.rest.Close(ctx, s.client.timeouts.Cleanup)
	// With a session manager, REST uses the SOAP session.
	if client == nil || s.client.Credentials.ManagerURL != "" {
		return nil
	}
	err := call(ctx, "RESTLogout", s.client.timeouts.Call, client.Logout)
	if unauthorized(err) {
		return nil
	}
	return err
}

func sessionLost(err error) bool {
	return errors.Is(err, errSessionLost) || fault.Is(err, &types.NotAuthenticated{})
}

func unauthorized(err error) bool { return hasStatus(err, http.StatusUnauthorized) }

// hasStatus is rest.IsStatusError for an error that may be wrapped.
func hasStatus(err error, status int) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if rest.IsStatusError(err, status) {
			return true
		}
	}
	return false
}
