package stockccm

import (
	"context"
	"maps"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// nodeView is the Nodes that the child with the service controller sees.
//
// Some CCMs write to Nodes whatever their --controllers says, and rely on what they have
// written. Their labels and annotations are kept in the view. No write reaches a real Node.
type nodeView struct {
	store *gateway.Store[*v1.Node]

	mu sync.Mutex
	// actual has the real Node behind each one in the store.
	actual map[string]*v1.Node
}

func newNodeView() *nodeView { return &nodeView{store: gateway.NewStore[*v1.Node]("Node")} }

// set adds Nodes before it removes any, so that a load balancer is never without targets on the way.
func (v *nodeView) set(nodes []*v1.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	previous := v.actual
	v.actual = make(map[string]*v1.Node, len(nodes))
	for _, node := range nodes {
		v.actual[node.Name] = node
		before := previous[node.Name]
		if before != nil && before.ResourceVersion == node.ResourceVersion {
			continue
		}
		view := node.DeepCopy()
		if shown, found := v.store.Get(gateway.NameOf(node)); found && before.UID == node.UID {
			view.Labels = carryKeys(node.Labels, before.Labels, shown.Labels)
			view.Annotations = carryKeys(node.Annotations, before.Annotations, shown.Annotations)
		}
		v.store.Put(view)
	}
	for name := range previous {
		if v.actual[name] == nil {
			v.store.Delete(types.NamespacedName{Name: name})
		}
	}
}

func (v *nodeView) write(_ context.Context, old, updated *v1.Node) (*v1.Node, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	shown, found := v.store.Get(gateway.NameOf(old))
	if !found || shown.UID != old.UID || maps.Equal(old.Labels, updated.Labels) && maps.Equal(old.Annotations, updated.Annotations) {
		return updated, nil
	}
	view := shown.DeepCopy()
	view.Labels = carryKeys(shown.Labels, old.Labels, updated.Labels)
	view.Annotations = carryKeys(shown.Annotations, old.Annotations, updated.Annotations)
	v.store.Put(view)
	return view, nil
}
