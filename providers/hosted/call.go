package hosted

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/multiccm/multiccm/providers"
)

var errEmptyAnswer = errors.New("the provider gave neither an answer nor an error")

// usable returns an error if the provider must not be called.
func (b *backend) usable() error {
	if b.current().exited.Load() {
		return fmt.Errorf("%w; %w", errExited, providers.ErrTryAgain)
	}
	return b.opts.AdmitScope(b.name, b.scope)
}

// guarded passes one call of the provider through the shard's Guard, because the
// provider's own HTTP clients cannot be wrapped. The call is counted in the metrics,
// and a write must pass the write fence.
func (b *backend) guarded(ctx context.Context, call providers.Call, f func(context.Context) error) error {
	if err := errors.Join(ctx.Err(), b.usable()); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "hosted:"+call.Operation, http.NoBody)
	if err != nil {
		return err
	}
	response, err := b.opts.Guard(callTransport(f), func(*http.Request) providers.Call { return call }).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", call.Operation, err)
	}
	return response.Body.Close()
}

// callTransport makes a call of the provider look like one HTTP request.
type callTransport func(context.Context) error

func (f callTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := f(request.Context()); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// read makes a call that changes nothing. It returns when ctx ends, even if the
// provider ignores ctx.
func read[T any](ctx context.Context, b *backend, operation string, f func(context.Context) (T, error)) (value T, err error) {
	err = b.guarded(ctx, providers.Call{Operation: operation}, func(ctx context.Context) (err error) {
		value, err = untilDone(ctx, func() (T, error) { return f(ctx) })
		return err
	})
	return value, err
}

// write makes a call that changes the cloud. It always waits for the provider, so
// that the Lease is not released with a change in flight.
func (b *backend) write(ctx context.Context, apply providers.Apply, operation, description string, f func(context.Context) error) error {
	contained := func(ctx context.Context) error { return <-contain(func() error { return f(ctx) }) }
	return apply(description, func() error { return b.guarded(ctx, providers.Call{Operation: operation, Write: true}, contained) })
}

// untilDone runs f on a goroutine, and stops waiting for it when ctx ends.
func untilDone[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var none, value T
	done := contain(func() (err error) {
		value, err = f()
		return err
	})
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
