package nodestore

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

// Reporter records one controller's Events on Nodes.
type Reporter struct {
	recorder record.EventRecorder

	mu          sync.Mutex
	lastWarning map[string]warning // by Node
}

type warning struct {
	uid    types.UID
	reason string
}

// NewReporter returns a Reporter that records through recorder.
func NewReporter(recorder record.EventRecorder) *Reporter {
	return &Reporter{recorder: recorder, lastWarning: map[string]warning{}}
}

// Note records a Normal Event.
func (r *Reporter) Note(node *v1.Node, reason, message string) {
	r.recorder.Event(reference(node), v1.EventTypeNormal, reason, message)
}

// Warn logs and records a Warning, unless the Node's last one had the same
// reason. So a Node that is synced every few seconds is reported once.
func (r *Reporter) Warn(ctx context.Context, node *v1.Node, reason, message string) {
	current := warning{uid: node.UID, reason: reason}
	r.mu.Lock()
	repeated := r.lastWarning[node.Name] == current
	r.lastWarning[node.Name] = current
	r.mu.Unlock()
	if !repeated {
		klog.FromContext(ctx).Info(message, "reason", reason)
		r.recorder.Event(reference(node), v1.EventTypeWarning, reason, message)
	}
}

// Clear forgets the named Node's last Warning, because its cause or the Node is gone.
func (r *Reporter) Clear(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.lastWarning, name)
}

func reference(node *v1.Node) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}
