package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/notify"
)

// patience is several times what the slowest contender needs for the longest wait.
const patience = 10 * time.Minute

// witness watches the Nodes, for the floor as for any CCM.
type witness struct {
	initialised, deleted atomic.Int64
	changed              notify.Broadcaster
	stop                 func()
}

func startWitness(ctx context.Context, client kubernetes.Interface) (*witness, error) {
	nodes := client.CoreV1().Nodes()
	none, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, none.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	if err != nil {
		return nil, err
	}
	w := &witness{stop: watcher.Stop}
	go func() {
		counted := map[string]bool{}
		for event := range watcher.ResultChan() {
			switch node, ok := event.Object.(*v1.Node); {
			case event.Type == watch.Deleted:
				w.deleted.Add(1)
			case ok && !counted[node.Name] && !nodeinfo.Uninitialized(node) && len(node.Status.Addresses) > 0:
				counted[node.Name] = true
				w.initialised.Add(1)
			default:
				continue
			}
			w.changed.Notify()
		}
	}()
	return w, nil
}

func (w *witness) await(ctx context.Context, counter *atomic.Int64, want int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !w.changed.Await(ctx, func() bool { return counter.Load() >= want }) {
		return fmt.Errorf("saw %d Nodes of %d: %w", counter.Load(), want, ctx.Err())
	}
	return nil
}
