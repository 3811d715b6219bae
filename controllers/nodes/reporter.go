package nodes

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

// Reporter raises one controller's Events on Nodes.
type Reporter struct {
	recorder record.EventRecorder

	mu       sync.Mutex
	standing map[string]warning
}

type warning struct {
	uid    types.UID
	reason string
}

// NewReporter returns a Reporter that has said nothing yet.
func NewReporter(recorder record.EventRecorder) *Reporter {
	return &Reporter{recorder: recorder, standing: map[string]warning{}}
}

// Note raises a Normal Event.
func (r *Reporter) Note(node *v1.Node, reason, message string) {
	r.recorder.Event(reference(node), v1.EventTypeNormal, reason, message)
}

// Warn logs and raises a Warning, unless the last one had the same reason. A
// Node that is judged every few seconds is thus reported once.
func (r *Reporter) Warn(ctx context.Context, node *v1.Node, reason, message string) {
	said := warning{uid: node.UID, reason: reason}
	r.mu.Lock()
	repeated := r.standing[node.Name] == said
	r.standing[node.Name] = said
	r.mu.Unlock()
	if !repeated {
		klog.FromContext(ctx).Info(message, "reason", reason)
		r.recorder.Event(reference(node), v1.EventTypeWarning, reason, message)
	}
}

// Clear records that the named Node's trouble is over, or that the Node is gone.
func (r *Reporter) Clear(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.standing, name)
}

func reference(node *v1.Node) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}
