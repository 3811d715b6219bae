// Package queue runs a controller's workers on a client-go work queue.
package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/panics"
)

// Backoff bounds the delay before a failed key is tried again.
type Backoff struct{ First, Longest time.Duration }

// DefaultBackoff is for work that calls only the API server. Work that calls a
// cloud should wait longer.
func DefaultBackoff() Backoff {
	return Backoff{First: 5 * time.Millisecond, Longest: 30 * time.Second}
}

// After returns the delay that follows so many failures in a row.
func (b Backoff) After(failures int) time.Duration {
	delay := b.First
	for ; failures > 1 && delay < b.Longest; failures-- {
		delay *= 2
	}
	return min(delay, b.Longest)
}

// Queue hands each key to one worker at a time.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	kind string
}

// New returns a queue. It must be run, because that is what shuts it down. name
// labels its metrics, and kind is the log key for its items.
func New[K comparable](name, kind string, backoff Backoff) *Queue[K] {
	return &Queue[K]{
		kind: kind,
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[K](backoff.First, backoff.Longest),
			workqueue.TypedRateLimitingQueueConfig[K]{Name: name}),
	}
}

// Run calls process until ctx ends, and returns once every worker has. A key
// whose processing fails or panics is tried again, and holds up no other.
func (q *Queue[K]) Run(ctx context.Context, workers int, process func(context.Context, K) error) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.next(ctx, process) {
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	running.Wait()
}

func (q *Queue[K]) next(ctx context.Context, process func(context.Context, K) error) bool {
	key, shutDown := q.Get()
	if shutDown {
		return false
	}
	defer q.Done(key)
	if ctx.Err() != nil {
		return false
	}

	logger := klog.FromContext(ctx).WithValues(q.kind, key)
	err := panics.Recover(func() error { return process(klog.NewContext(ctx, logger), key) })
	var retry *cloudapi.RetryError
	switch {
	case err == nil:
		q.Forget(key)
		return true
	case ctx.Err() != nil:
		return false
	case errors.As(err, &retry):
		logger.Info("Waiting", "cause", err, "delay", retry.RetryAfter())
		q.AddAfter(key, retry.RetryAfter())
		return true
	case apierrors.IsConflict(err):
		logger.V(4).Info("The object has changed since it was read, will retry")
	default:
		logger.Error(err, "Sync failed, will retry")
	}
	q.AddRateLimited(key)
	return true
}
