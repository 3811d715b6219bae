package stockccm

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

// These functions take the requests of the child that runs the Node controllers. None changes
// what it sees: a question's Node stays as it is until the question is over.

// answer changes the open question that a Node or a marker belongs to, if any.
func (a *asker) answer(name string, change func(*question)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if q := a.open[name]; q != nil {
		change(q)
		q.changed.Send()
	}
}

// nodeRead shows a marker without its taint, so that the child has nothing to write.
func (a *asker) nodeRead(node *v1.Node) *v1.Node {
	a.answer(node.Name, func(q *question) {
		if node.Name == q.marker() {
			q.passes++
			node = node.DeepCopy()
			node.Spec.Taints = nil
		}
	})
	return node
}

func (a *asker) nodeWritten(_ context.Context, old, updated *v1.Node) (*v1.Node, error) {
	a.answer(old.Name, func(q *question) {
		switch {
		case old.UID != q.uid:
		case nodeinfo.HasTaint(updated, cloudapi.TaintNodeShutdown):
			q.noteState(providers.Stopped)
		case !slices.Equal(old.Status.Addresses, updated.Status.Addresses) && q.machine != nil:
			q.machine.Addresses = addressesOf(updated.DeepCopy())
			q.complete = true
		case !nodeinfo.Uninitialized(updated) && nodeinfo.Uninitialized(old) && q.machine == nil:
			q.machine = machineOf(old, updated)
			a.lastDescribed = q.number
			a.lastDescribedAt = a.opts.Clock.Now()
		}
	})
	return updated, nil
}

func (a *asker) nodeDeleted(node *v1.Node) {
	a.answer(node.Name, func(q *question) {
		if node.UID == q.uid {
			q.noteState(providers.NotFound)
		}
	})
}

// eventRecorded waits for the Event that ends an initialisation. If no addresses have come by then, there are none.
func (a *asker) eventRecorded(event *v1.Event) {
	a.answer(event.InvolvedObject.Name, func(q *question) {
		if event.Reason == "Synced" && event.InvolvedObject.UID == q.uid && q.machine != nil {
			q.complete = true
		}
	})
}

func (q *question) noteState(state providers.State) {
	if !q.nameReused || q.passes > 0 {
		q.state = state
	}
}
