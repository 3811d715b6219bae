// Package redfish reads one machine's power state from its BMC. It changes nothing there.
//
// Each request carries the password. A Redfish session would not, but a BMC allows only a
// few, and those of a process that was killed would shut out the operator's own tools.
package redfish

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/static/internal/config"
)

const maxResponseSize = 1 * inputs.MiB

// System is what a BMC says of its machine.
type System struct {
	// Off is true if the machine has no power. One that is paused, or on its way up or down, is not off.
	Off bool

	// UUID is zero if the BMC reports none.
	UUID smbios.UUID
}

// computerSystem is the part of the resource that is read. gofish's own type fails
// on any property that a vendor has got wrong, whether or not it is needed.
type computerSystem struct {
	common.Entity
	Type       string `json:"@odata.type"`
	UUID       string
	PowerState redfish.PowerState
}

// Client reads one ComputerSystem. It is safe for concurrent use.
type Client struct {
	bmc     *config.BMC
	http    *http.Client
	backoff *cloudapi.LoginBackoff

	// firstLogin is shared by the systems of one BMC, such as the blades of a chassis. They
	// take turns until the password has worked, so that a wrong one is sent once.
	firstLogin *cloudapi.SoftLock
	loggedIn   atomic.Bool
}

// NewClients returns a Client for each BMC. It calls none.
func NewClients(opts providers.Options, bmcs []*config.BMC, logins *cloudapi.LoginBackoffs) map[*config.BMC]*Client {
	clients := map[*config.BMC]*Client{}
	firstLogins := map[string]*cloudapi.SoftLock{}
	for _, bmc := range bmcs {
		host := bmc.URL.Host
		if firstLogins[host] == nil {
			firstLogins[host] = cloudapi.NewSoftLock(2 * time.Second)
		}
		clients[bmc] = &Client{
			bmc:  bmc,
			http: cloudapi.NewClient(opts, cloudapi.ClientConfig{TLS: bmc.TLS, IdleConnections: 1}),
			// Each BMC has accounts of its own, so equal passwords need not take turns.
			backoff:    logins.For(opts.Clock, host, bmc.User+"@"+host, bmc.Password),
			firstLogin: firstLogins[host],
		}
	}
	return clients
}

// Close frees the connection.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Read asks the BMC. The error names it, and wraps providers.ErrRejected if it refuses the login.
func (c *Client) Read(ctx context.Context) (System, error) {
	var system System
	err := panics.Recover(func() (err error) {
		system, err = c.read(ctx)
		return err
	})
	if err != nil {
		return System{}, fmt.Errorf("BMC %s: %w", c.bmc.URL, err)
	}
	return system, nil
}

func (c *Client) read(ctx context.Context) (System, error) {
	if c.bmc.Unusable != nil {
		return System{}, c.bmc.Unusable
	}
	if !c.loggedIn.Load() {
		defer c.firstLogin.Lock(ctx)()
	}
	if err := c.backoff.Err(); err != nil {
		return System{}, err
	}
	api, err := gofish.ConnectContext(cloudapi.Read(ctx, "Redfish"), gofish.ClientConfig{
		Endpoint:   "https://" + c.bmc.URL.Host,
		Username:   c.bmc.User,
		Password:   c.bmc.Password,
		BasicAuth:  true,
		HTTPClient: &http.Client{Transport: transport{c.http.Transport}},
	})
	if err != nil {
		return System{}, fmt.Errorf("its service root cannot be read: %w", explain(err))
	}
	var resource computerSystem
	err = resource.Get(api, c.bmc.URL.EscapedPath(), &resource)
	if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return System{}, c.backoff.Reject(explain(err))
	}
	if err != nil {
		return System{}, explain(err)
	}
	c.loggedIn.Store(true)
	return systemOf(resource)
}

func systemOf(resource computerSystem) (System, error) {
	if !strings.HasPrefix(resource.Type, "#ComputerSystem.") {
		return System{}, errors.New("the answer is no ComputerSystem")
	}
	system := System{UUID: smbios.ParseUUID(resource.UUID)}
	switch resource.PowerState {
	case redfish.OffPowerState:
		system.Off = true
	case redfish.OnPowerState, redfish.PoweringOnPowerState, redfish.PoweringOffPowerState, redfish.PausedPowerState:
	default:
		return System{}, errors.New("it reports no PowerState that Redfish defines")
	}
	return system, nil
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*common.Error](err); ok {
		return refusal.HTTPReturnedStatusCode
	}
	return 0
}

// explain words an error of gofish. That quotes the response, which may repeat the request's headers.
func explain(err error) error {
	failed, isTransport := errors.AsType[*url.Error](err)
	status := statusOf(err)
	switch {
	case cloudapi.IsTimeout(err):
		return errors.New("it has not answered in time")
	case isTransport && errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w. Give the bmc a caFile or a thumbprint", failed.Err)
	case isTransport:
		return failed.Err
	case status == http.StatusNotFound:
		return errors.New("status 404. The BMC lists its systems at /redfish/v1/Systems")
	case status != 0:
		return fmt.Errorf("status %d", status)
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("the answer %w", inputs.SizeError(maxResponseSize))
	case errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		return errors.New("the answer is not the JSON that Redfish defines")
	}
	return errors.New("the answer is cut short")
}

// transport mends two habits of gofish. It reads a response of any size, and it closes
// the connection after each request, though a TLS handshake is hard work for a BMC.
type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Close = false
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
	}
	return response, err
}
