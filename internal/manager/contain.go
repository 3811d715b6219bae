package manager

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// ContainType returns t with its panics turned into errors. A providerID that
// makes it panic is then malformed, and a configuration that does is invalid.
func ContainType(t providers.Type) providers.Type {
	contained := t
	contained.ParseID = func(providerID string) (id string, err error) {
		err = panics.Recover(func() error {
			id, err = t.ParseID(providerID)
			return err
		})
		return id, err
	}
	if t.InScope != nil {
		contained.InScope = func(providerID, scope string) (in bool) {
			_ = panics.Recover(func() error {
				in = t.InScope(providerID, scope)
				return nil
			})
			return in
		}
	}
	if t.Declines != nil {
		contained.Declines = func(service *v1.Service) bool {
			declines := true
			_ = panics.Recover(func() error {
				declines = t.Declines(service)
				return nil
			})
			return declines
		}
	}
	contained.New = func(ctx context.Context, opts providers.Options) (backend providers.Backend, err error) {
		err = panics.Recover(func() error {
			backend, err = t.New(ctx, opts)
			return err
		})
		if err == nil && backend == nil {
			err = errors.New("the provider returned no backend")
		}
		return backend, err
	}
	return contained
}
