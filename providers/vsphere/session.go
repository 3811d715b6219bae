package vsphere

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"
)

type moref = types.ManagedObjectReference

var errSessionLost = errors.New("the session has ended")

// session is one SOAP login, and all that is valid only as long as that is.
type session struct {
	vcenter *vcenter
	soap    soapCaller
	content types.ServiceContent
	scope   string

	rest shared[rest.Client]
	view shared[moref]
	tags *tagCache
	// destroyed holds the handles that vCenter has said do not exist.
	destroyed *lru.Cache
}

func (v *vcenter) openSession(ctx context.Context, expired *session) (*session, error) {
	if expired != nil {
		// Its REST session may well be alive.
		if err := expired.logout(ctx); err != nil {
			klog.FromContext(ctx).V(2).Info("Could not log out of an expired session", "vcenter", v.Name, "err", err)
		}
	}
	if err := v.lockout.check(); err != nil {
		return nil, err
	}
	s, err := v.identify(ctx)
	if err != nil {
		return nil, err
	}
	// No password goes to a server that is not the one on record.
	if err := v.admit(v.Name, s.scope); err != nil {
		return nil, err
	}
	if err := s.login(ctx); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).V(2).Info("Logged in", "vcenter", v.Name, "scope", s.scope)
	return s, nil
}

// identify returns a session that knows its server and is not logged in yet.
func (v *vcenter) identify(ctx context.Context) (*session, error) {
	client := soap.NewClient(&url.URL{Scheme: "https", Host: v.Address, Path: vim25.Path}, false)
	client.Transport, client.UserAgent = v.transport, "multiccm"
	client.Namespace, client.Version = "urn:"+vim25.Namespace, vim25.Version
	s := &session{
		vcenter:   v,
		soap:      soapCaller{client: client, timeout: v.limits.call, attempts: v.Attempts},
		tags:      newTagCache(),
		destroyed: lru.New(10000),
	}
	var err error
	if s.content, err = methods.GetServiceContent(ctx, s.soap); err != nil {
		return nil, err
	}
	if s.content.About.InstanceUuid == "" || s.content.SessionManager == nil || s.content.SearchIndex == nil || s.content.ViewManager == nil {
		return nil, errors.New("the server reports no instance UUID, so it is not a vCenter")
	}
	s.scope = "vsphere/" + strings.ToLower(s.content.About.InstanceUuid)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scope = s.scope
	return s, nil
}

// withREST runs f, and once more after a login if the REST session has expired.
func (s *session) withREST(ctx context.Context, f func(*rest.Client) error) error {
	for renewed := false; ; renewed = true {
		client, err := s.rest.get(ctx, s.vcenter.limits.login, s.loginREST)
		if err != nil {
			return err
		}
		if err = f(client); !hasStatus(err, http.StatusUnauthorized) {
			return err
		}
		s.rest.expire(client)
		if renewed {
			return err
		}
	}
}

func (s *session) logout(ctx context.Context) error {
	limits := s.vcenter.limits
	ctx, cancel := context.WithTimeout(ctx, limits.probe)
	defer cancel()
	s.view.close(ctx, 0) // A view ends with its session.

	var restErr error
	// A session manager's REST session is the SOAP session.
	if client := s.rest.close(ctx, limits.farewell); client != nil && s.vcenter.Credentials.ManagerURL == "" {
		if restErr = call(ctx, "RESTLogout", limits.call, client.Logout); hasStatus(restErr, http.StatusUnauthorized) {
			restErr = nil
		}
	}
	_, err := methods.Logout(ctx, s.soap, &types.Logout{This: *s.content.SessionManager})
	if sessionLost(err) {
		return restErr
	}
	return errors.Join(restErr, err)
}

func sessionLost(err error) bool {
	return errors.Is(err, errSessionLost) || fault.Is(err, &types.NotAuthenticated{})
}

// hasStatus is rest.IsStatusError for an error that may be wrapped.
func hasStatus(err error, status int) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if rest.IsStatusError(err, status) {
			return true
		}
	}
	return false
}
