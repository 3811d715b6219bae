package nodestore

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/dryrun"
)

// NewDryRunStore returns a Store that prints each write through applier, and
// then shows the Node as if the write had been made.
func NewDryRunStore(cache *Cache, applier dryrun.Applier) *Store {
	return &Store{Cache: cache, writer: dryRunWriter{applier: applier, nodes: dryrun.NewNodes(cache.Get)}}
}

type dryRunWriter struct {
	applier dryrun.Applier
	nodes   *dryrun.Nodes
}

func (w dryRunWriter) get(name string) *v1.Node { return w.nodes.Get(name) }

func (w dryRunWriter) watch(changed func(old, current *v1.Node)) { w.nodes.Watch(changed) }

func (w dryRunWriter) patch(ctx context.Context, node *v1.Node, change mergePatch) (*v1.Node, error) {
	return w.simulate(ctx, node, change.describe(node), change.applyTo)
}

func (w dryRunWriter) delete(ctx context.Context, node *v1.Node) error {
	_, err := w.simulate(ctx, node, deletionDescription, func(*v1.Node) *v1.Node { return nil })
	return err
}

func (w dryRunWriter) simulate(ctx context.Context, node *v1.Node, description string, edit func(*v1.Node) *v1.Node) (*v1.Node, error) {
	if err := w.applier(ctx, "node/"+node.Name, description, nil); err != nil {
		return nil, err
	}
	return w.nodes.Write(node, edit), nil
}
