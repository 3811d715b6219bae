package nodestore

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

// Store is the Cache plus the writes of one leadership term.
//
// Every write names the resourceVersion of the Node on which the decision was
// based, so the API server refuses it if the Node has changed since.
type Store struct {
	*Cache
	writer writer
}

// writer sends a Store's writes to the API server or, in a dry run, prints them.
type writer interface {
	patch(ctx context.Context, node *v1.Node, change mergePatch) (*v1.Node, error)
	delete(ctx context.Context, node *v1.Node) error

	// get returns the named Node with the writes that the Cache does not show, or nil.
	get(name string) *v1.Node

	// watch has changed called for each write of which the Cache will get no event.
	watch(changed func(old, current *v1.Node))
}

// Get returns the newest known version of the named Node, or nil.
func (s *Store) Get(name string) *v1.Node { return s.writer.get(name) }

// Watch calls changed for every Node and then for every change, until ctx ends.
// old or current is nil if there is none.
func (s *Store) Watch(ctx context.Context, changed func(old, current *v1.Node)) error {
	s.writer.watch(changed)
	return s.Cache.Watch(ctx, changed)
}

// Update gives node the labels, annotations, providerID, podCIDRs and taints of desired,
// and returns the result. It sends nothing if they are the same.
func (s *Store) Update(ctx context.Context, node, desired *v1.Node) (*v1.Node, error) {
	change := diff(node, desired)
	if change.empty() {
		return node, nil
	}
	return s.patch(ctx, node, change)
}

// SetAddresses replaces the addresses of node, and returns the result.
func (s *Store) SetAddresses(ctx context.Context, node *v1.Node, addresses []v1.NodeAddress) (*v1.Node, error) {
	return s.patch(ctx, node, mergePatch{Status: &statusPatch{Addresses: addresses}})
}

// SetCondition replaces or adds one condition of node, as of now. It sends nothing if the
// condition has that status already.
func (s *Store) SetCondition(ctx context.Context, node *v1.Node, condition v1.NodeCondition, now time.Time) error {
	if nodeinfo.ConditionStatus(node, condition.Type) == condition.Status {
		return nil
	}
	condition.LastHeartbeatTime = metav1.NewTime(now)
	condition.LastTransitionTime = metav1.NewTime(now)
	_, err := s.patch(ctx, node, mergePatch{Status: &statusPatch{Conditions: []v1.NodeCondition{condition}}})
	return err
}

func (s *Store) patch(ctx context.Context, node *v1.Node, change mergePatch) (*v1.Node, error) {
	written, err := s.writer.patch(ctx, node, change)
	if err != nil {
		return nil, fmt.Errorf("patching Node %s: %w", node.Name, err)
	}
	return written, nil
}

// Delete deletes node, but no later version of it and no successor of the same name.
func (s *Store) Delete(ctx context.Context, node *v1.Node) error {
	if err := s.writer.delete(ctx, node); err != nil {
		return fmt.Errorf("deleting Node %s: %w", node.Name, err)
	}
	return nil
}
