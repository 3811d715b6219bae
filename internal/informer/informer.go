// Package informer adds two things to client-go's informer: it knows when its
// watch is failing, and it can prove that its cache is up to date.
//
// multiccm's informers outlive leadership terms. A standby that was cut off from
// the API server could otherwise win a Lease and act on what it saw long ago.
package informer

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// failingAfter is how long a watch must fail before that is reported. An API
// server that restarts is back sooner.
const failingAfter = 10 * time.Second

// Informer is a SharedIndexInformer for one resource.
type Informer struct {
	cache.SharedIndexInformer
	resource string

	mu           sync.Mutex
	failure      error
	failingSince time.Time
}

// New returns an Informer for a resource such as "nodes". namespace may be empty.
func New(client cache.Getter, resource, namespace string, example runtime.Object, indexers cache.Indexers) *Informer {
	i := &Informer{resource: resource}
	source := cache.NewListWatchFromClient(client, resource, namespace, fields.Everything())
	i.SharedIndexInformer = cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			if err != nil {
				i.setFailure(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := source.WatchWithContext(ctx, options)
			i.setFailure(err)
			if err != nil {
				return nil, err
			}
			return withoutReplays(events, options), nil
		},
	}, example, 0, indexers)
	return i
}

func (i *Informer) setFailure(err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.failure == nil {
		i.failingSince = time.Now()
	}
	i.failure = err
}

// Failure returns an error if the Informer has not been able to watch for some time.
func (i *Informer) Failure() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.failure == nil || time.Since(i.failingSince) < failingAfter {
		return nil
	}
	return fmt.Errorf("cannot watch %s: %w", i.resource, i.failure)
}
