package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/multiccm/multiccm/controllers/work"
	"github.com/multiccm/multiccm/internal/notify"
)

// Store is the Cache plus the writes of one term. Every write names the version
// of the Node that was judged, so the API server refuses it if the Node has changed.
type Store struct {
	*Cache
	client  metadata.ResourceInterface
	applier *work.Applier

	// Pretended is called after each write of a dry run, of which no event will come.
	Pretended func(name string)

	mu    sync.Mutex
	ahead map[string]overlay
}

// overlay is the result of a write that the Cache does not show. Judging the
// older version again would only earn a conflict.
type overlay struct {
	node *v1.Node // nil if deleted

	// pretendedOn is set in a dry run, where the overlay lasts until the real Node changes.
	pretendedOn *v1.Node
}

func (o overlay) covers(cached *v1.Node) bool {
	if o.pretendedOn != nil {
		return o.pretendedOn == cached || !Differs(o.pretendedOn, cached)
	}
	return cached != nil && notify.Newer(o.node.ResourceVersion, cached.ResourceVersion)
}

// NewStore returns a Store that writes through client, whose answers leave out a Node's bulk.
func NewStore(cache *Cache, client metadata.Interface, applier *work.Applier) *Store {
	return &Store{Cache: cache, client: client.Resource(v1.SchemeGroupVersion.WithResource("nodes")), applier: applier, ahead: map[string]overlay{}}
}

// Get returns the newest known version of the named Node, or nil.
func (s *Store) Get(name string) *v1.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached := s.Cache.Get(name)
	if written, exists := s.ahead[name]; exists {
		if written.covers(cached) {
			return written.node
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
	_, err := s.patch(ctx, judged, mergePatch{Status: &statusPatch{Conditions: []v1.NodeCondition{condition}}}, "status")
	return err
}

func (s *Store) patch(ctx context.Context, judged *v1.Node, change mergePatch, subresource ...string) (*v1.Node, error) {
	change.Metadata.ResourceVersion = judged.ResourceVersion
	body, err := json.Marshal(change)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of Node %s: %w", judged.Name, err)
	}
	var answer *metav1.PartialObjectMetadata
	err = s.applier.Quietly(ctx, "node/"+judged.Name)(change.describe(judged), func() (err error) {
		answer, err = s.client.Patch(ctx, judged.Name, change.kind(), body, metav1.PatchOptions{}, subresource...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("patching Node %s: %w", judged.Name, err)
	}
	if s.applier.DryRun() {
		return s.pretend(judged, change.applyTo), nil
	}

	// The patch applied to exactly the version that was judged, so the rest follows.
	written := change.applyTo(judged)
	written.ObjectMeta = answer.ObjectMeta
	trim(written)
	s.mu.Lock()
	defer s.mu.Unlock()
	if result := (overlay{node: written}); result.covers(s.Cache.Get(written.Name)) {
		s.ahead[written.Name] = result
	}
	return written, nil
}

// Delete deletes judged, but no later version and no successor of the same name.
func (s *Store) Delete(ctx context.Context, judged *v1.Node) error {
	err := s.applier.Quietly(ctx, "node/"+judged.Name)("delete the Node", func() error {
		return s.client.Delete(ctx, judged.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &judged.UID, ResourceVersion: &judged.ResourceVersion},
		})
	})
	if err != nil {
		return fmt.Errorf("deleting Node %s: %w", judged.Name, err)
	}
	if s.applier.DryRun() {
		s.pretend(judged, func(*v1.Node) *v1.Node { return nil })
	}
	return nil
}

// pretend lets the controllers go on from a write that was only printed, so
// that the plan includes what would follow from it.
func (s *Store) pretend(judged *v1.Node, edit func(*v1.Node) *v1.Node) *v1.Node {
	defer s.Pretended(judged.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.ahead[judged.Name]
	if cached := s.Cache.Get(judged.Name); current.pretendedOn == nil || !current.covers(cached) {
		current = overlay{node: cached, pretendedOn: cached}
	}
	if current.node == nil || current.node.UID != judged.UID {
		return edit(judged)
	}
	current.node = edit(current.node)
	s.ahead[judged.Name] = current
	return current.node
}
