package informer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/multiccm/multiccm/internal/notify"
)

// withoutReplays drops the events that are not newer than what the watch has
// already delivered, or than where it was asked to start. client-go would put
// them into the cache, and the controllers would then restore an old state.
func withoutReplays(source watch.Interface, options metav1.ListOptions) watch.Interface {
	events := make(chan watch.Event)
	filtered := watch.NewProxyWatcher(events)
	order := eventOrder{newest: options.ResourceVersion, initial: options.SendInitialEvents != nil && *options.SendInitialEvents}
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			event, open := receive(source, filtered.StopChan())
			if !open {
				return
			}
			if !order.admit(event) {
				continue
			}
			select {
			case events <- event:
			case <-filtered.StopChan():
				return
			}
		}
	}()
	return filtered
}

func receive(source watch.Interface, stop <-chan struct{}) (event watch.Event, open bool) {
	select {
	case event, open = <-source.ResultChan():
	case <-stop:
	}
	return event, open
}

// eventOrder follows the resourceVersions of one watch.
type eventOrder struct {
	newest string

	// initial is true while the watch sends the objects that already exist. They
	// come in any order, and a bookmark follows them.
	initial bool
}

// admit reports whether the event moves the cache forward.
func (o *eventOrder) admit(event watch.Event) bool {
	object, hasVersion := event.Object.(metav1.Object)
	if !hasVersion || o.initial && event.Type != watch.Bookmark {
		return true
	}
	version := object.GetResourceVersion()
	if !o.initial && (version == o.newest || notify.Newer(o.newest, version)) {
		return false
	}
	o.initial = false
	o.newest = version
	return true
}
