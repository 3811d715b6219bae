// Package nodestore is how the controllers read Nodes, write to them, and record
// Events on them.
package nodestore

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"unique"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/multiccm/multiccm/internal/informer"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

// Cache is the informer for all Nodes, whoever owns them. The Nodes that it
// returns are shared, and must not be changed.
type Cache struct {
	informer *informer.Informer
	metadata metadata.ResourceInterface
}

// NewCache returns a Cache that indexes Nodes by the machine ID of each of these types.
func NewCache(kube *rest.Config, types []providers.Type) (*Cache, error) {
	client, err := newNodeClient(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a client for Nodes: %w", err)
	}
	metadataClient, err := metadata.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a metadata client for Nodes: %w", err)
	}
	indexers := cache.Indexers{}
	for _, t := range types {
		indexers[t.Name] = func(obj any) ([]string, error) {
			if id, err := t.ParseID(obj.(*v1.Node).Spec.ProviderID); err == nil {
				return []string{bucketOf(id)}, nil
			}
			return nil, nil // An error would panic the informer.
		}
	}
	nodes := informer.New(client, "nodes", metav1.NamespaceAll, &v1.Node{}, indexers)
	err = nodes.SetTransform(func(obj any) (any, error) {
		if node, ok := obj.(*v1.Node); ok {
			trim(node)
		}
		return obj, nil
	})
	if err != nil {
		return nil, fmt.Errorf("watching Nodes: %w", err)
	}
	return &Cache{informer: nodes, metadata: metadataClient.Resource(v1.SchemeGroupVersion.WithResource("nodes"))}, nil
}

// bucketOf returns a machine's key in the index. Machines share keys, because
// client-go keeps a map for each key, which takes half as much memory as a Node.
func bucketOf(id string) string {
	const buckets = 512
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(id)) % buckets))
}

// trim drops what no controller reads, which is most of a Node's size.
func trim(node *v1.Node) {
	node.ManagedFields = nil
	status := v1.NodeStatus{Addresses: node.Status.Addresses, NodeInfo: node.Status.NodeInfo}
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeReady || condition.Type == v1.NodeNetworkUnavailable {
			condition.Type = intern(condition.Type)
			condition.Reason = intern(condition.Reason)
			condition.Message = intern(condition.Message)
			status.Conditions = append(status.Conditions, condition)
		}
	}
	node.Status = status
	for i, taint := range node.Spec.Taints {
		node.Spec.Taints[i].Key = intern(taint.Key)
		node.Spec.Taints[i].Effect = intern(taint.Effect)
	}
	for _, values := range []map[string]string{node.Labels, node.Annotations} {
		for key, value := range values {
			values[intern(key)] = intern(value)
		}
	}
}

// intern saves memory by letting Nodes share equal strings.
func intern[S ~string](text S) S { return unique.Make(text).Value() }

// Run watches until ctx ends.
func (c *Cache) Run(ctx context.Context) { c.informer.RunWithContext(ctx) }

// HasSynced reports whether the Cache has seen every Node once.
func (c *Cache) HasSynced() bool { return c.informer.HasSynced() }

// CatchUp returns nil once the Cache shows every change that was made before the call.
func (c *Cache) CatchUp(ctx context.Context) error { return c.informer.CatchUp(ctx, c.metadata) }

// Failure returns an error while the Cache cannot watch.
func (c *Cache) Failure() error { return c.informer.Failure() }

// Get returns the named Node, or nil.
func (c *Cache) Get(name string) *v1.Node {
	obj, _, _ := c.informer.GetStore().GetByKey(name) // An in-memory store does not fail.
	node, _ := obj.(*v1.Node)
	return node
}

// List returns all Nodes, in no order.
func (c *Cache) List() []*v1.Node { return asNodes(c.informer.GetStore().List()) }

// WithMachine returns the Nodes whose providerID names the machine.
func (c *Cache) WithMachine(t providers.Type, id string) []*v1.Node {
	objects, _ := c.informer.GetIndexer().ByIndex(t.Name, bucketOf(id)) // Fails only for a type that NewCache was not given.
	return slices.DeleteFunc(asNodes(objects), func(node *v1.Node) bool {
		own, _ := t.ParseID(node.Spec.ProviderID) // It has been parsed for the index.
		return own != id
	})
}

func asNodes(objects []any) []*v1.Node {
	nodes := make([]*v1.Node, len(objects))
	for i, obj := range objects {
		nodes[i] = obj.(*v1.Node)
	}
	return nodes
}

// Watch calls changed for every Node and then for every change, until ctx ends.
// It returns after the last call. old or current is nil if there is none.
func (c *Cache) Watch(ctx context.Context, changed func(old, current *v1.Node)) error {
	return notify.Watch(ctx, c.informer, changed)
}
