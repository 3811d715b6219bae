package nodestore

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/notify"
)

// fieldManager is how the chart's guard tells multiccm from a stock CCM that has the same user.
const fieldManager = "multiccm"

// NewClient returns a client for NewStore. It is a metadata client because the
// answers then leave out the status, which is most of a Node.
func NewClient(kube *rest.Config) (metadata.Interface, error) {
	return metadata.NewForConfig(withBatchedReads(kube, answersBatch))
}

// NewStore returns a Store that writes to the API server.
func NewStore(cache *Cache, client metadata.Interface) *Store {
	return &Store{Cache: cache, writer: &apiWriter{
		cache:   cache,
		client:  client.Resource(v1.SchemeGroupVersion.WithResource("nodes")),
		applier: dryrun.Execute,
		written: map[string]*v1.Node{},
	}}
}

type apiWriter struct {
	cache   *Cache
	client  metadata.ResourceInterface
	applier dryrun.Applier
	repeats queue.Repeats

	// written holds the results of writes until the Cache shows them. A decision
	// based on the older version would only end in a conflict.
	mu      sync.Mutex
	written map[string]*v1.Node
}

func (w *apiWriter) get(name string) *v1.Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	cached := w.cache.Get(name)
	if written := w.written[name]; written != nil && isNewer(written, cached) {
		return written
	}
	delete(w.written, name)
	return cached
}

func isNewer(written, cached *v1.Node) bool {
	return cached != nil && notify.Newer(written.ResourceVersion, cached.ResourceVersion)
}

// watch does nothing, as every real write causes a watch event.
func (w *apiWriter) watch(func(old, current *v1.Node)) {}

func (w *apiWriter) patch(ctx context.Context, node *v1.Node, change mergePatch) (*v1.Node, error) {
	change.Metadata.ResourceVersion = node.ResourceVersion
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	description := change.describe(node)
	if err := w.repeats.Check(time.Now(), string(node.UID), description); err != nil && !change.urgent() {
		return nil, fmt.Errorf("%s: %w", description, err)
	}
	var answer *metav1.PartialObjectMetadata
	err = w.applier.ForRoutine(ctx, "node/"+node.Name)(description, func() (err error) {
		answer, err = w.client.Patch(ctx, node.Name, change.kind(), body, metav1.PatchOptions{FieldManager: fieldManager}, change.subresources()...)
		return err
	})
	if err != nil {
		return nil, err
	}

	w.repeats.Record(time.Now(), string(node.UID), description)

	// The patch was applied to exactly this version, so the rest of the result is known.
	written := change.applyToBody(node)
	written.ObjectMeta = answer.ObjectMeta
	written.ManagedFields = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if isNewer(written, w.cache.Get(written.Name)) {
		w.written[written.Name] = written
	}
	return written, nil
}

func (w *apiWriter) delete(ctx context.Context, node *v1.Node) error {
	return w.applier.ForRoutine(ctx, "node/"+node.Name)(deletionDescription, func() error {
		return w.client.Delete(ctx, node.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion},
		})
	})
}
