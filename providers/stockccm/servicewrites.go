package stockccm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// conflictPatience is how long a write that has met a newer Service waits for the shard to pass that on.
const conflictPatience = 5 * time.Second

var errIntentChanged = errors.New("the shard wants something else for the Service now")

// writeService handles a child's write to a Service in its view.
func (d *delegate) writeService(ctx context.Context, old, updated *v1.Service) (*v1.Service, error) {
	name := gateway.NameOf(old)
	if releases(old, updated) {
		// The patch may say "no finalizers", and mean only this one. Nothing of it is passed on.
		return updated, d.release(old)
	}
	patience, cancel := context.WithTimeout(ctx, conflictPatience)
	defer cancel()
	for {
		e, _ := d.entry(name)
		if e.intent == spare || e.actual.UID != old.UID {
			return nil, fmt.Errorf("%w: the Service is not the shard's", gateway.ErrRefused)
		}
		written, err := d.forward(ctx, e.actual, old, updated)
		if err == nil {
			return d.accept(written, updated), nil
		}
		// Only the shard can tell whether the newer version is still its own.
		isReplaced := func() bool {
			now, _ := d.entry(name)
			return now.actual != e.actual
		}
		if !apierrors.IsConflict(err) || !d.passedOn.Await(patience, isReplaced) {
			return nil, err
		}
	}
}

// release notes that the child has deleted a Service's load balancer.
func (d *delegate) release(view *v1.Service) error {
	name := gateway.NameOf(view)
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.entries[name]
	if e == nil || e.actual.UID != view.UID || e.intent != remove {
		return apierrors.NewConflict(v1.Resource("services"), view.Name, errIntentChanged)
	}
	e.intent = removed
	d.showLocked(e, e.actual)
	d.hooks.Changed(name)
	return nil
}

// forward makes the child's change to the real Service, if that is still at the known version.
// It writes through services/status, which takes the metadata too, and which the shard's role allows.
func (d *delegate) forward(ctx context.Context, actual, old, updated *v1.Service) (*v1.Service, error) {
	desired, err := carryOver(actual, old, updated)
	if err != nil || equality.Semantic.DeepEqual(actual, desired) {
		return actual, err
	}
	base := actual.DeepCopy()
	base.ResourceVersion = "" // So the patch names it.
	before, beforeErr := json.Marshal(base)
	after, afterErr := json.Marshal(desired)
	patch, patchErr := jsonpatch.CreateMergePatch(before, after)
	if err := errors.Join(beforeErr, afterErr, patchErr); err != nil {
		return nil, err
	}
	written, err := d.client.Services(actual.Namespace).Patch(ctx, actual.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return nil, err
	}
	written.ManagedFields = nil
	return written, nil
}

// accept takes the result of a write into the view, and returns the answer for the child.
func (d *delegate) accept(written, updated *v1.Service) *v1.Service {
	name := gateway.NameOf(written)
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[name]; e != nil && e.actual.UID == written.UID {
		d.showLocked(e, written)
	}
	if view, found := d.services.Get(name); found {
		return view
	}
	return updated
}
