package notify

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// Handler turns an informer's events into typed calls. old is nil for an
// addition, and current is nil for a deletion.
func Handler[T metav1.Object](changed func(old, current T)) cache.ResourceEventHandler {
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(old, current any) { changed(old.(T), current.(T)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if old, ok := obj.(T); ok {
				changed(old, none)
			}
		},
	}
}

// Newer reports whether resourceVersion a is known to come after b.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Watch passes an informer's events to changed until ctx ends. It returns after
// the last call, and leaves nothing behind on the informer.
func Watch[T metav1.Object](ctx context.Context, informer cache.SharedInformer, changed func(old, current T)) error {
	registration, err := informer.AddEventHandler(Handler(changed))
	if err != nil {
		return fmt.Errorf("adding an event handler: %w", err)
	}
	<-ctx.Done()
	if err := cache.ShutDownEventHandler(informer, registration); err != nil {
		return fmt.Errorf("removing an event handler: %w", err)
	}
	return nil
}
