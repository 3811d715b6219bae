package manager

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// RecoverPanics returns a Type that turns the panics of t, and of its backends,
// into errors. So a bug in one backend cannot end the other shards.
//
// A providerID that makes t panic counts as malformed, a Service as declined,
// and a configuration as invalid.
func RecoverPanics(t providers.Type) providers.Type {
	safe := t
	safe.ParseID = func(providerID string) (string, error) {
		return recoverValue(func() (string, error) { return t.ParseID(providerID) })
	}
	if t.InScope != nil {
		safe.InScope = func(providerID, scope string) bool {
			return recoverOr(false, func() bool { return t.InScope(providerID, scope) })
		}
	}
	if t.Declines != nil {
		safe.Declines = func(service *v1.Service) bool {
			return recoverOr(true, func() bool { return t.Declines(service) })
		}
	}
	safe.New = func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
		return recoverValue(func() (providers.Backend, error) {
			if previous, ok := opts.Previous.(safeBackend); ok {
				opts.Previous = previous.backend
			}
			backend, err := t.New(ctx, opts)
			if err != nil {
				return nil, err
			}
			if backend == nil {
				return nil, errors.New("the provider returned no backend")
			}
			return safeBackend{backend: backend, endpoints: backend.Endpoints()}, nil
		})
	}
	return safe
}

// recoverCall returns an error if f panics.
func recoverCall(f func()) error {
	return panics.Recover(func() error {
		f()
		return nil
	})
}

// recoverValue returns the results of f, or an error if it panics.
func recoverValue[T any](f func() (T, error)) (value T, err error) {
	err = panics.Recover(func() error {
		value, err = f()
		return err
	})
	return value, err
}

// recoverOr returns the result of f, or fallback if it panics.
func recoverOr[T any](fallback T, f func() T) T {
	value := fallback
	_ = recoverCall(func() { value = f() }) // The panic has been logged.
	return value
}
