package nodestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// repeatAfter is when a Warning that still holds is recorded again. By default,
// the API server drops an Event after an hour.
const repeatAfter = 30 * time.Minute

// Reporter records one controller's Events on Nodes, and its problems with them.
type Reporter struct {
	Shard      sharding.Name
	Controller shardstatus.Controller
	Recorder   record.EventRecorder
	Problems   *shardstatus.Problems

	mu          sync.Mutex
	lastWarning map[string]warning // by Node
}

type warning struct {
	uid    types.UID
	reason string
	at     time.Time
}

// Note records a Normal Event.
func (r *Reporter) Note(node *v1.Node, reason, message string) {
	r.Recorder.Event(reference(node), v1.EventTypeNormal, reason, message)
}

// Warn logs and records a Warning, unless the Node's last one was recent and had
// the same reason. So a Node that is synced every few seconds is reported once.
func (r *Reporter) Warn(ctx context.Context, node *v1.Node, reason, message string) {
	r.Problems.Clear(r.Controller, "node/"+node.Name)
	r.warn(ctx, node, reason, message)
}

// Fail is Warn for what the controller cannot do. Until the next Warn or Clear,
// it also shows in the shard's metrics and status.
func (r *Reporter) Fail(ctx context.Context, node *v1.Node, reason, message string) {
	r.Problems.Set(r.Controller, "node/"+node.Name, reason, message)
	r.warn(ctx, node, reason, message)
}

// Wait shows in the shard's status what a Node waits for, while that is still normal.
func (r *Reporter) Wait(node *v1.Node, message string) {
	r.Problems.Set(r.Controller, "node/"+node.Name, shardstatus.ReasonWaiting, message)
}

func (r *Reporter) warn(ctx context.Context, node *v1.Node, reason, message string) {
	r.mu.Lock()
	last := r.lastWarning[node.Name]
	repeated := last.uid == node.UID && last.reason == reason && time.Since(last.at) < repeatAfter
	if !repeated {
		if r.lastWarning == nil {
			r.lastWarning = map[string]warning{}
		}
		r.lastWarning[node.Name] = warning{uid: node.UID, reason: reason, at: time.Now()}
	}
	r.mu.Unlock()
	if !repeated {
		klog.FromContext(ctx).Info(message, "reason", reason)
		r.Recorder.Event(reference(node), v1.EventTypeWarning, reason, message)
	}
}

// WriteFailed reports the error of a write to node, which may be nil, and returns
// the error for the queue. A Node that has changed or gone meanwhile is no failure.
func (r *Reporter) WriteFailed(ctx context.Context, node *v1.Node, err error) error {
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err), ctx.Err() != nil:
	case errors.Is(err, queue.ErrUndone):
		r.Fail(ctx, node, "ChangeUndone", fmt.Sprintf("Shard %s waits before %v", r.Shard, err))
	default:
		r.Fail(ctx, node, shardstatus.ReasonNodeUpdateFailed, fmt.Sprintf("Shard %s cannot write to the Node: %v", r.Shard, err))
	}
	return err
}

// Clear forgets the named Node's last Warning, because its cause or the Node is gone.
func (r *Reporter) Clear(name string) {
	r.Problems.Clear(r.Controller, "node/"+name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.lastWarning, name)
}

func reference(node *v1.Node) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}
