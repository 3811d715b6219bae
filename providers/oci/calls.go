package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	callTimeout = 20 * time.Second

	// concurrentCalls bounds the calls that one lookup has waiting in the rate limiter,
	// so that a large lookup does not starve a small one.
	concurrentCalls = 4
)

// errNotAuthorizedOrNotFound is OCI's 404, which does not tell an absent resource
// from a forbidden one.
var errNotAuthorizedOrNotFound = errors.New("it does not exist, or the credentials may not see it")

// declare tells reads from writes by the name of the SDK's operation.
func declare(ctx context.Context, operation string) context.Context {
	if strings.HasPrefix(operation, "Get") || strings.HasPrefix(operation, "List") {
		return cloudapi.Read(ctx, operation)
	}
	return cloudapi.Write(ctx, operation)
}

// retryPolicy retries throttling and server errors, but only briefly, because the
// controllers retry too. The HTTP client holds a retry back until Retry-After has passed.
func retryPolicy() *common.RetryPolicy {
	policy := common.NewRetryPolicy(3, func(r common.OCIOperationResponse) bool {
		failure, ok := common.IsServiceError(r.Error)
		return ok && (failure.GetHTTPStatusCode() == http.StatusTooManyRequests || failure.GetHTTPStatusCode() >= 500)
	}, func(r common.OCIOperationResponse) time.Duration {
		return wait.Jitter(time.Duration(r.AttemptNumber)*250*time.Millisecond, 1)
	})
	return &policy
}

// call makes one SDK call. It maps the error to this package's errors, and shortens
// it to one line.
func call[Request, Response any](ctx context.Context, operation string, send func(context.Context, Request) (Response, error), request Request) (Response, error) {
	response, err := sendUntilDone(declare(ctx, operation), send, request)
	if err == nil {
		return response, nil
	}
	failure, ok := common.IsServiceError(err)
	switch {
	case !ok:
		return response, fmt.Errorf("%s: %w", operation, shorten(err))
	case failure.GetHTTPStatusCode() == http.StatusNotFound && failure.GetCode() == "NotAuthorizedOrNotFound":
		return response, fmt.Errorf("%s: %w", operation, errNotAuthorizedOrNotFound)
	case failure.GetHTTPStatusCode() == http.StatusUnauthorized:
		return response, fmt.Errorf("%s: %w: %s", operation, providers.ErrRejected, failure.GetCode())
	}
	return response, fmt.Errorf("%s: status %d, %s: %.200s", operation, failure.GetHTTPStatusCode(), failure.GetCode(), failure.GetMessage())
}

// shorten drops the troubleshooting advice that the SDK appends to its errors.
func shorten(err error) error {
	if errors.Is(err, providers.ErrRejected) || errors.Is(err, providers.ErrPostponed) {
		return err // It is one of ours, and short already.
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}

// list is cloudapi.Pages for an OCI operation. The SDK turns an empty body into a
// nil list, which must not pass for an empty one.
func list[Item any](operation string, page func(token *string) (items []Item, next *string, err error)) ([]Item, error) {
	return cloudapi.Pages(operation, func(token *string) ([]Item, *string, error) {
		items, next, err := page(token)
		if err == nil && items == nil {
			err = fmt.Errorf("%s: garbled answer: no list", operation)
		}
		return items, next, err
	})
}
