package cloudapi

import (
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// AnswerEach calls find for so many queries at a time. An error or a panic makes that answer Unknown.
func AnswerEach(queries []providers.Query, atOnce int, answer func(int, providers.Result), find func(providers.Query) (providers.Result, error)) {
	var running errgroup.Group
	running.SetLimit(atOnce)
	for i, query := range queries {
		running.Go(func() error {
			var result providers.Result
			err := panics.Recover(func() (err error) {
				result, err = find(query)
				return err
			})
			if err != nil {
				result = providers.Result{Err: err}
			}
			answer(i, result)
			return nil
		})
	}
	_ = running.Wait() // None returns an error.
}

// FailEach answers every query with the error.
func FailEach(queries []providers.Query, answer func(int, providers.Result), err error) {
	for i := range queries {
		answer(i, providers.Result{Err: err})
	}
}

// OncePerKey is sync.OnceValues for a function with an argument. Calls with different
// keys do not wait for each other.
func OncePerKey[K comparable, V any](f func(K) (V, error)) func(K) (V, error) {
	var results sync.Map
	return func(key K) (V, error) {
		once, _ := results.LoadOrStore(key, sync.OnceValues(func() (V, error) { return f(key) }))
		return once.(func() (V, error))()
	}
}
