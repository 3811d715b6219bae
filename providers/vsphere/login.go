package vsphere

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/sts"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
)

// retryRejectedAfter keeps clear of vCenter's default of locking an account
// after five bad logins in three minutes.
const retryRejectedAfter = 5 * time.Minute

// locale makes vCenter's faults read the same everywhere.
const locale = "en_US"

// lockout holds back a password that the SOAP or the REST API has rejected.
type lockout struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	err   error
	until time.Time
}

func (l *lockout) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clock.Now().Before(l.until) {
		return l.err
	}
	return nil
}

func (l *lockout) begin(cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = l.clock.Now().Add(retryRejectedAfter)
	l.err = fmt.Errorf("%w; the password is tried again when it changes, or after %v", rejected(cause), retryRejectedAfter)
	return l.err
}

func rejected(cause error) error { return fmt.Errorf("%w: %w", providers.ErrRejected, cause) }

// refused reports whether a login failed for who asked, and not for an outage.
func refused(err error) bool {
	return fault.Is(err, &types.InvalidLogin{}) || fault.Is(err, &types.NoPermission{}) || hasStatus(err, http.StatusUnauthorized)
}

func (s *session) login(ctx context.Context) (err error) {
	v, manager := s.vcenter, *s.content.SessionManager
	switch login := v.Credentials; {
	case login.ManagerURL != "":
		var ticket string
		if ticket, err = v.cloneTicket(ctx); err != nil {
			return err
		}
		_, err = methods.CloneSession(ctx, s.soap, &types.CloneSession{This: manager, CloneTicket: ticket})
	case login.Certificate != nil:
		var token *sts.Signer
		if token, err = s.issueToken(ctx); err != nil {
			return err
		}
		signed := s.soap.client.WithHeader(ctx, soap.Header{Security: token})
		_, err = methods.LoginByToken(signed, s.soap, &types.LoginByToken{This: manager, Locale: locale})
	default:
		request := types.Login{This: manager, UserName: login.User, Password: login.Password, Locale: locale}
		if _, err = methods.Login(ctx, s.soap, &request); refused(err) {
			return v.lockout.begin(err)
		}
	}
	if refused(err) {
		return rejected(err)
	}
	return err
}

// loginREST needs no disposal of the client before it, whose session has expired.
func (s *session) loginREST(ctx context.Context, _ *rest.Client) (*rest.Client, error) {
	v := s.vcenter
	client := rest.NewClient(&vim25.Client{Client: s.soap.client})
	client.Transport = v.transport

	var user *url.Userinfo
	switch login := v.Credentials; {
	case login.ManagerURL != "":
		cookie := s.soap.client.SessionCookie()
		if cookie == nil {
			return nil, errors.New("the cloned session has no cookie")
		}
		client.SessionID(cookie.Value)
		return client, nil
	case login.Certificate != nil:
		token, err := s.issueToken(ctx)
		if err != nil {
			return nil, err
		}
		ctx = client.WithSigner(ctx, token)
	default:
		if err := v.lockout.check(); err != nil {
			return nil, err
		}
		user = url.UserPassword(login.User, login.Password)
	}
	err := call(ctx, "RESTLogin", v.limits.call, func(ctx context.Context) error { return client.Login(ctx, user) })
	if user != nil && refused(err) {
		err = v.lockout.begin(err)
	}
	return client, err
}

// issueToken trades the certificate for a token at vCenter's own STS.
func (s *session) issueToken(ctx context.Context) (*sts.Signer, error) {
	// sts.NewClient would ask the lookup service, around the guard.
	caller := s.soap
	caller.client = s.soap.client.NewServiceClient(sts.Path, sts.Namespace)
	caller.client.Transport = s.vcenter.transport
	service := sts.Client{Client: caller.client, RoundTripper: caller}
	token, err := service.Issue(ctx, sts.TokenRequest{Certificate: s.vcenter.Credentials.Certificate, Delegatable: true})
	if cause := errors.Unwrap(err); soap.IsSoapFault(cause) && strings.HasSuffix(soap.ToSoapFault(cause).Code, "FailedAuthentication") {
		return nil, rejected(err)
	}
	return token, err
}
