package oci

import (
	"context"
	"net/http"

	"github.com/multiccm/multiccm/internal/panics"
)

// callerContext is the key under which the caller's context passes through the SDK.
type callerContext struct{}

// sendUntilDone makes an SDK call that ends when ctx does. The SDK must not see that
// end: its retry loop would read the response while its own goroutine writes it.
func sendUntilDone[Request, Response any](ctx context.Context, send func(context.Context, Request) (Response, error), request Request) (Response, error) {
	var response, none Response
	done := make(chan error, 1)
	go func() {
		done <- panics.Recover(func() (err error) {
			response, err = send(context.WithValue(context.WithoutCancel(ctx), callerContext{}, ctx), request)
			return err
		})
	}()
	select {
	case err := <-done:
		return response, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// cancellingClient gives each request of sendUntilDone its caller's context back.
type cancellingClient struct{ client *http.Client }

func (c cancellingClient) Do(request *http.Request) (*http.Response, error) {
	if ctx, ok := request.Context().Value(callerContext{}).(context.Context); ok {
		request = request.WithContext(ctx)
	}
	return c.client.Do(request)
}
