package vsphere

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vmware/govmomi/vim25/soap"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// concurrentCalls bounds the requests that one lookup has in flight at one vCenter.
const concurrentCalls = 16

// transport is a pool of connections, used through the shard's guard. It stands
// in for govmomi's own, whose TLS dial obeys no deadline.
type transport struct {
	http.RoundTripper
	pool *http.Transport
}

func newTransport(opts providers.Options, trust *tls.Config) transport {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     trust,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: concurrentCalls,
		IdleConnTimeout:     90 * time.Second,
	}
	return transport{opts.Guard(pool, classify), pool}
}

type operationKey struct{}

func classify(request *http.Request) providers.Call {
	operation, _ := request.Context().Value(operationKey{}).(string)
	return providers.Call{Operation: cmp.Or(operation, "Other")}
}

// call gives one request its name and its deadline.
func call(ctx context.Context, operation string, timeout time.Duration, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, operationKey{}, operation), timeout)
	defer cancel()
	if err := panics.Recover(func() error { return send(ctx) }); err != nil {
		return fmt.Errorf("%s: %w", operation, err)
	}
	return nil
}

// soapCaller passes each SOAP request through call, and repeats a read whose
// connection broke.
type soapCaller struct {
	client   *soap.Client
	timeout  time.Duration
	attempts int
}

func (c soapCaller) RoundTrip(ctx context.Context, request, response soap.HasFault) error {
	method, timeout := strings.TrimSuffix(reflect.TypeOf(request).Elem().Name(), "Body"), c.timeout
	if method == "WaitForUpdatesEx" {
		timeout += longPoll
	}
	for attempt := 1; ; attempt++ {
		err := call(ctx, method, timeout, func(ctx context.Context) error { return c.exchange(ctx, request, response) })
		if attempt >= c.attempts || !repeatable(method) || !transient(err) {
			return err
		}
		reflect.ValueOf(response).Elem().SetZero() // It may hold half an answer.
	}
}

var errEmptyAnswer = errors.New("the answer is empty")

func (c soapCaller) exchange(ctx context.Context, request, response soap.HasFault) error {
	err := c.client.RoundTrip(ctx, request, response)
	// For an envelope with nothing in it, govmomi returns nil and no error.
	if err == nil && reflect.ValueOf(response).Elem().FieldByName("Res").IsNil() {
		return errEmptyAnswer
	}
	return err
}

// repeatable reports whether a method leaves nothing behind on the server.
func repeatable(method string) bool {
	return slices.Contains([]string{"RetrieveServiceContent", "RetrievePropertiesEx", "FindAllByUuid", "FindAllByDnsName"}, method)
}

func transient(err error) bool {
	if err == nil || timedOut(err) {
		return false
	}
	broken := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE}
	failed, ok := errors.AsType[*url.Error](err)
	return ok && failed.Temporary() || slices.ContainsFunc(broken, func(cause error) bool { return errors.Is(err, cause) })
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() || errors.Is(err, context.DeadlineExceeded)
}
