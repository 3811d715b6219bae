package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/internal/notify"
)

// Store is the Cache plus the writes of one term. Every write names the version
// of the Node that was judged, so the API server refuses it if the Node has changed.
type Store struct {
	*Cache
	client coreclient.NodeInterface

	// ahead holds the results of writes that the Cache has not yet seen.
	// Judging the older version again would only earn a conflict.
	mu    sync.Mutex
	ahead map[string]*v1.Node
}

// NewStore returns a Store that writes through client.
func NewStore(cache *Cache, client coreclient.NodeInterface) *Store {
	return &Store{Cache: cache, client: client, ahead: map[string]*v1.Node{}}
}

// Get returns the newest known version of the named Node, or nil.
func (s *Store) Get(name string) *v1.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached := s.Cache.Get(name)
	if written := s.ahead[name]; written != nil {
		if cached != nil && notify.Newer(written.ResourceVersion, cached.ResourceVersion) {
			return written
		}
		delete(s.ahead, name)
	}
	return cached
}

// Update gives judged the labels, annotations, providerID and taints of desired,
// and returns the result. It sends nothing if they are the same.
func (s *Store) Update(ctx context.Context, judged, desired *v1.Node) (*v1.Node, error) {
	change := diff(judged, desired)
	if change.empty() {
		return judged, nil
	}
	return s.patch(ctx, judged, change)
}

// SetAddresses replaces the addresses of judged, and returns the result.
func (s *Store) SetAddresses(ctx context.Context, judged *v1.Node, addresses []v1.NodeAddress) (*v1.Node, error) {
	return s.patch(ctx, judged, mergePatch{Status: &statusPatch{Addresses: addresses}}, "status")
}

// SetCondition replaces or adds one condition of judged.
func (s *Store) SetCondition(ctx context.Context, judged *v1.Node, condition v1.NodeCondition) error {
	conditions := slices.Clone(judged.Status.Conditions)
	if i := slices.IndexFunc(conditions, func(c v1.NodeCondition) bool { return c.Type == condition.Type }); i >= 0 {
		conditions[i] = condition
	} else {
		conditions = append(conditions, condition)
	}
	_, err := s.patch(ctx, judged, mergePatch{Status: &statusPatch{Conditions: conditions}}, "status")
	return err
}

func (s *Store) patch(ctx context.Context, judged *v1.Node, change mergePatch, subresource ...string) (*v1.Node, error) {
	change.Metadata.ResourceVersion = judged.ResourceVersion
	body, err := json.Marshal(change)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of Node %s: %w", judged.Name, err)
	}
	written, err := s.client.Patch(ctx, judged.Name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return nil, fmt.Errorf("patching Node %s: %w", judged.Name, err)
	}
	trim(written)

	s.mu.Lock()
	defer s.mu.Unlock()
	if cached := s.Cache.Get(written.Name); cached != nil && notify.Newer(written.ResourceVersion, cached.ResourceVersion) {
		s.ahead[written.Name] = written
	}
	return written, nil
}

// Delete deletes judged, but no later version and no successor of the same name.
func (s *Store) Delete(ctx context.Context, judged *v1.Node) error {
	err := s.client.Delete(ctx, judged.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &judged.UID, ResourceVersion: &judged.ResourceVersion},
	})
	if err != nil {
		return fmt.Errorf("deleting Node %s: %w", judged.Name, err)
	}
	return nil
}
