package vcenter

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/sts"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers"
)

// locale makes vCenter's faults read the same everywhere.
const locale = "en_US"

func rejected(cause error) error { return fmt.Errorf("%w: %w", providers.ErrRejected, cause) }

// isRejection reports whether a login failed because of the credentials, and not an outage.
func isRejection(err error) bool {
	return fault.Is(err, &types.InvalidLogin{}) || fault.Is(err, &types.NoPermission{}) || unauthorized(err)
}

func (s *Session) login(ctx context.Context) error {
	var err error
	switch {
	case s.client.Credentials.ManagerURL != "":
		err = s.loginByTicket(ctx)
	case s.client.Credentials.Certificate != nil:
		err = s.loginByCertificate(ctx)
	default:
		err = s.loginByPassword(ctx)
		if isRejection(err) {
			return s.client.loginBackoff.Reject(err)
		}
	}
	if isRejection(err) {
		return rejected(err)
	}
	return err
}

func (s *Session) loginByTicket(ctx context.Context) error {
	ticket, err := s.client.cloneTicket(ctx)
	if err != nil {
		return err
	}
	_, err = methods.CloneSession(ctx, s.soap, &types.CloneSession{This: *s.content.SessionManager, CloneTicket: ticket})
	return err
}

func (s *Session) loginByCertificate(ctx context.Context) error {
	token, err := s.issueToken(ctx)
	if err != nil {
		return err
	}
	signed := s.soap.client.WithHeader(ctx, soap.Header{Security: token})
	_, err = methods.LoginByToken(signed, s.soap, &types.LoginByToken{This: *s.content.SessionManager, Locale: locale})
	return err
}

func (s *Session) loginByPassword(ctx context.Context) error {
	login := s.client.Credentials
	_, err := methods.Login(ctx, s.soap, &types.Login{This: *s.content.SessionManager, UserName: login.User, Password: login.Password, Locale: locale})
	return err
}

// loginREST logs in to the REST API, which serves the tags. The client that it
// replaces needs no logout, because its session has expired.
func (s *Session) loginREST(ctx context.Context, _ *rest.Client) (*rest.Client, error) {
	c := s.client
	client := rest.NewClient(&vim25.Client{Client: s.soap.client})
	client.Transport = c.http.Transport

	var user *url.Userinfo
	switch {
	case c.Credentials.ManagerURL != "":
		cookie := s.soap.client.SessionCookie()
		if cookie == nil {
			return nil, errors.New("the cloned session has no cookie")
		}
		client.SessionID(cookie.Value)
		return client, nil
	case c.Credentials.Certificate != nil:
		token, err := s.issueToken(ctx)
		if err != nil {
			return nil, err
		}
		ctx = client.WithSigner(ctx, token)
	default:
		if err := c.loginBackoff.Err(); err != nil {
			return nil, err
		}
		user = url.UserPassword(c.Credentials.User, c.Credentials.Password)
	}
	err := call(ctx, "RESTLogin", c.timeouts.Call, func(ctx context.Context) error { return client.Login(ctx, user) })
	if user != nil && isRejection(err) {
		return nil, c.loginBackoff.Reject(err)
	}
	return client, err
}

// issueToken exchanges the certificate for a token at vCenter's own token service.
func (s *Session) issueToken(ctx context.Context) (*sts.Signer, error) {
	// sts.NewClient is not used, because it would call the lookup service with a transport of its own.
	caller := s.soap
	caller.client = s.soap.client.NewServiceClient(sts.Path, sts.Namespace)
	caller.client.Transport = s.client.http.Transport
	service := sts.Client{Client: caller.client, RoundTripper: caller}
	token, err := service.Issue(ctx, sts.TokenRequest{Certificate: s.client.Credentials.Certificate, Delegatable: true})
	if cause := errors.Unwrap(err); soap.IsSoapFault(cause) && strings.HasSuffix(soap.ToSoapFault(cause).Code, "FailedAuthentication") {
		return nil, rejected(err)
	}
	return token, err
}
