package vcenter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vmware/govmomi/vim25/soap"
	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// concurrentCalls bounds the requests that one lookup has in flight at one vCenter.
const concurrentCalls = 16

// budget is a ceiling against runaway load, far above what a large cluster needs. A
// burst of lookups costs few calls, because reads are batched.
var budget = cloudapi.Budget{PerSecond: 100, Burst: 500}

// declare says what an operation does. One that is not listed is a write, so the
// write fence refuses it on a standby and in a dry run.
func declare(ctx context.Context, operation string) context.Context {
	switch operation {
	case "Login", "LoginByToken", "RequestSecurityToken", "SessionManagerTicket", "CloneSession", "Logout", "RESTLogin", "RESTLogout":
		return cloudapi.Login(ctx, operation)
	case "RetrieveServiceContent", "RetrievePropertiesEx", "ContinueRetrievePropertiesEx", "CancelRetrievePropertiesEx",
		"FindAllByUuid", "FindAllByDnsName",
		"ListCategories", "GetCategory", "ListTagsForCategory", "GetTag", "ListAttachedObjectsOnTags":
		return cloudapi.Read(ctx, operation)
	case "CreateContainerView", "DestroyView", "CreatePropertyCollector", "DestroyPropertyCollector",
		"CreateFilter", "WaitForUpdatesEx", "CancelWaitForUpdates":
		// Views, collectors and filters exist only within the session.
		return cloudapi.Read(ctx, operation)
	}
	return cloudapi.Write(ctx, operation)
}

// call sends one request under its name and with a timeout.
func call(ctx context.Context, operation string, timeout time.Duration, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(declare(ctx, operation), timeout)
	defer cancel()
	if err := send(ctx); err != nil {
		return fmt.Errorf("%s: %w", operation, err)
	}
	return nil
}

// concurrently runs f for each item, concurrentCalls at a time. The first error cancels the rest.
func concurrently[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	for _, item := range items {
		group.Go(func() error {
			return panics.Recover(func() error { return f(ctx, item) })
		})
	}
	return group.Wait()
}

// soapCaller passes each SOAP request through call, and repeats a read whose
// connection broke.
type soapCaller struct {
	client   *soap.Client
	timeout  time.Duration
	attempts int
}

func (c soapCaller) RoundTrip(ctx context.Context, request, response soap.HasFault) error {
	method := strings.TrimSuffix(reflect.TypeOf(request).Elem().Name(), "Body")
	timeout := c.timeout
	if method == "WaitForUpdatesEx" {
		timeout += longPoll
	}
	retry := cloudapi.Retry{Attempts: c.attempts, If: func(err error) bool { return repeatable(method) && connectionBroke(err) }}
	return retry.Do(ctx, func() error {
		reflect.ValueOf(response).Elem().SetZero() // An earlier attempt may have left half an answer.
		return call(ctx, method, timeout, func(ctx context.Context) error { return c.exchange(ctx, request, response) })
	})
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

func connectionBroke(err error) bool {
	if cloudapi.IsTimeout(err) {
		return false
	}
	broken := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE}
	failed, ok := errors.AsType[*url.Error](err)
	return ok && failed.Temporary() || slices.ContainsFunc(broken, func(cause error) bool { return errors.Is(err, cause) })
}
