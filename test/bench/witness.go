package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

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

	// failure is the error that has ended the watch for good, if any.
	failure atomic.Pointer[error]

	// Only the watching goroutine uses these.
	nodes   coreclient.NodeInterface
	version string
	counted map[string]bool
}

func startWitness(ctx context.Context, client kubernetes.Interface) (*witness, error) {
	nodes := client.CoreV1().Nodes()
	none, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	w := &witness{nodes: nodes, version: none.ResourceVersion, counted: map[string]bool{}, stop: stop}
	// In a burst, the API server ends watches that lag behind. client-go's RetryWatcher
	// would then pause for up to a second, which would count as the contender's time.
	go func() {
		var err error
		for err == nil {
			err = w.watch(ctx)
		}
		w.failure.Store(&err)
		w.changed.Notify()
	}()
	return w, nil
}

// watch counts events until the API server ends the watch.
func (w *witness) watch(ctx context.Context) error {
	events, err := w.nodes.Watch(ctx, metav1.ListOptions{ResourceVersion: w.version})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		node, isNode := event.Object.(*v1.Node)
		if !isNode {
			return apierrors.FromObject(event.Object)
		}
		w.version = node.ResourceVersion
		switch {
		case event.Type == watch.Deleted:
			w.deleted.Add(1)
		case !w.counted[node.Name] && !nodeinfo.Uninitialized(node) && len(node.Status.Addresses) > 0:
			w.counted[node.Name] = true
			w.initialised.Add(1)
		default:
			continue
		}
		w.changed.Notify()
	}
	return nil
}

func (w *witness) await(ctx context.Context, counter *atomic.Int64, want int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	w.changed.Await(ctx, func() bool { return counter.Load() >= want || w.failure.Load() != nil })
	if counter.Load() < want {
		return fmt.Errorf("saw %d Nodes of %d: %w", counter.Load(), want, ptr.Deref(w.failure.Load(), ctx.Err()))
	}
	return nil
}
