// Package work runs a controller's queue.
package work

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

// Prompt is the Backoff for work that involves the API server alone.
func Prompt() Backoff { return Backoff{First: 5 * time.Millisecond, Longest: 30 * time.Second} }

// Queue hands each key to one worker at a time.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	kind string
}

// NewQueue returns a queue that must be run, so that it is shut down. name
// labels its metrics, and kind is the log key for its items.
func NewQueue[K comparable](name, kind string, backoff Backoff) *Queue[K] {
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
	var patience *cloudapi.RetryError
	switch {
	case err == nil:
		q.Forget(key)
		return true
	case ctx.Err() != nil:
		return false
	case errors.As(err, &patience):
		logger.Info("Waiting for the cloud", "cause", err, "delay", patience.RetryAfter())
		q.AddAfter(key, patience.RetryAfter())
		return true
	case apierrors.IsConflict(err):
		logger.V(4).Info("Changed since it was judged, judging again")
	default:
		logger.Error(err, "Sync failed, will retry")
	}
	q.AddRateLimited(key)
	return true
}
