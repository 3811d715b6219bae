package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// These are stored in clusters, so they are spelled out here and not imported.
const (
	shardLabel        = "multiccm.io/shard"
	scopeAnnotation   = "multiccm.io/scope"
	handleAnnotation  = "multiccm.io/handle"
	missingAnnotation = "multiccm.io/missing-since"
)

// join registers a Node and returns its name.
func (w *world) join(spec cluster.NodeSpec) string {
	w.t.Helper()
	_, err := w.RegisterNode(w.t.Context(), spec)
	w.must(err)
	return spec.Name
}

func (w *world) setReady(ready bool, names ...string) {
	w.t.Helper()
	for _, name := range names {
		w.must(w.SetReady(w.t.Context(), name, ready))
	}
}

// condition returns why a Node does not meet it.
type condition func(*v1.Node) error

func initializedBy(shard string) condition {
	return func(node *v1.Node) error {
		if owner := node.Labels[shardLabel]; owner != shard {
			return fmt.Errorf("its shard is %q, want %q", owner, shard)
		}
		return errors.Join(tainted(cloudapi.TaintExternalCloudProvider, false)(node), hasAddresses(node))
	}
}

func hasAddresses(node *v1.Node) error {
	if !slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP }) {
		return errors.New("it has no InternalIP")
	}
	return nil
}

func tainted(key string, want bool) condition {
	return func(node *v1.Node) error {
		if has := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key }); has != want {
			return fmt.Errorf("taint %s present: %t, want %t", key, has, want)
		}
		return nil
	}
}

func markedMissing(want bool) condition {
	return func(node *v1.Node) error {
		if _, marked := node.Annotations[missingAnnotation]; marked != want {
			return fmt.Errorf("marked missing: %t, want %t", marked, want)
		}
		return nil
	}
}

// awaitNode returns the Node once it meets all the conditions.
func (w *world) awaitNode(name string, conditions ...condition) (node *v1.Node) {
	w.t.Helper()
	w.eventually("Node "+name+" is as wanted", func(ctx context.Context) (err error) {
		if node, err = w.Node(ctx, name); err != nil {
			return err
		}
		for _, meets := range conditions {
			err = errors.Join(err, meets(node))
		}
		return err
	})
	return node
}

func (w *world) awaitDeleted(name string) {
	w.t.Helper()
	w.eventually("Node "+name+" is deleted", func(ctx context.Context) error {
		_, err := w.Node(ctx, name)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil:
			return errors.New("it exists")
		}
		return err
	})
}

// nodeWrites returns the writes, failed ones too, that the replica's user has sent for the Nodes.
func (w *world) nodeWrites(replica *ccm.CCM, names ...string) []cluster.AuditEntry {
	w.t.Helper()
	writes := w.AuditForTest(w.t, cluster.AuditQuery{User: replica.User, Resource: "nodes"})
	return slices.DeleteFunc(writes, func(e cluster.AuditEntry) bool { return !slices.Contains(names, e.Name) })
}

// expectUntouched checks in the audit log that the replica's user never tried to write to the Nodes.
func (w *world) expectUntouched(replica *ccm.CCM, names ...string) {
	w.t.Helper()
	for _, write := range w.nodeWrites(replica, names...) {
		w.t.Errorf("unwanted write: %v", write)
	}
}

// expectKept checks in the audit log that the replica's user never tried to delete the Nodes.
func (w *world) expectKept(replica *ccm.CCM, names ...string) {
	w.t.Helper()
	for _, write := range w.nodeWrites(replica, names...) {
		if write.Verb == "delete" {
			w.t.Fatalf("unwanted deletion: %v", write)
		}
	}
}
