package observer

import (
	"sync"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
)

// derivedWatch remembers one value that is derived from each Node's Status.
type derivedWatch struct {
	derive  func(nodestate.Status) string
	changed notify.Trigger

	mu   sync.Mutex
	last map[string]string // by Node; empty values are left out
}

// WatchDerived is for controllers that work on all Nodes at once, and care about
// few of their fields. It returns a Trigger that is sent when the result of
// derive changes for any Node, Foreign ones included. A Node that does not exist
// counts as "". WatchDerived must be called before Run.
func (o *Observer) WatchDerived(derive func(nodestate.Status) string) notify.Trigger {
	w := &derivedWatch{derive: derive, changed: notify.NewTrigger(), last: map[string]string{}}
	o.derived = append(o.derived, w)
	return w.changed
}

func (o *Observer) updateDerived(name string) {
	for _, w := range o.derived {
		if w.update(o, name) {
			w.changed.Send()
		}
	}
}

// update reports whether the named Node's value has changed. It reads the Status
// under the lock, so that of two concurrent updates the older cannot win.
func (w *derivedWatch) update(o *Observer, name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.last[name]
	current := ""
	if status := o.Status(name); status.Node != nil {
		current = w.derive(status)
	}
	if current == "" {
		delete(w.last, name)
	} else {
		w.last[name] = current
	}
	return current != previous
}
