package machines

import (
	"sync"

	"github.com/multiccm/multiccm/internal/notify"
)

// digest follows one aspect of every Node.
type digest struct {
	derive  func(Status) string
	changed notify.Nudge

	mu   sync.Mutex
	last map[string]string
}

// Digest serves controllers that work on all Nodes at once. It returns a Nudge
// that is sent when what derive makes of any Node changes, foreign ones included.
// A Node that does not exist counts as "". Digest must precede Run.
func (o *Observer) Digest(derive func(Status) string) notify.Nudge {
	d := &digest{derive: derive, changed: notify.NewNudge(), last: map[string]string{}}
	o.digests = append(o.digests, d)
	return d.changed
}

func (o *Observer) updateDigests(name string) {
	for _, d := range o.digests {
		if d.update(o, name) {
			d.changed.Send()
		}
	}
}

// update reads the Status under the lock, so that an older one cannot win.
func (d *digest) update(o *Observer, name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	current, previous := "", d.last[name]
	if status := o.Status(name); status.Node != nil {
		current = d.derive(status)
	}
	if d.last[name] = current; current == "" {
		delete(d.last, name)
	}
	return current != previous
}
