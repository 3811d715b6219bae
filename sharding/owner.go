package sharding

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeOwner is the owner record that a shard writes on a Node once it has found
// the Node's machine.
type NodeOwner struct {
	Shard Name

	// Scope is where the machine was last seen, such as an account and region.
	// Only a lookup in that scope can show that the machine is gone.
	Scope string

	// Handle is the backend's own reference to the machine. It may be empty.
	Handle string
}

// OwnerOf returns the Node's owner record, or the zero value if it has none.
//
// The label without the scope annotation does not count. No shard writes it
// alone, so it was probably copied from another Node.
func OwnerOf(node *v1.Node) NodeOwner {
	owner := NodeOwner{
		Shard:  Name(node.Labels[ShardKey]),
		Scope:  node.Annotations[scopeAnnotation],
		Handle: node.Annotations[handleAnnotation],
	}
	if owner.Shard == "" || owner.Scope == "" {
		return NodeOwner{}
	}
	return owner
}

// SetOwner writes the owner record on node. It also removes
// [MissingSinceAnnotation], because the machine has just been found.
func SetOwner(node *v1.Node, owner NodeOwner) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, ShardKey, string(owner.Shard))
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, scopeAnnotation, owner.Scope)
	delete(node.Annotations, MissingSinceAnnotation)
	delete(node.Annotations, handleAnnotation)
	if owner.Handle != "" {
		node.Annotations[handleAnnotation] = owner.Handle
	}
}

// RemoveOwner takes the owner record off node, and [MissingSinceAnnotation] too.
func RemoveOwner(node *v1.Node) {
	delete(node.Labels, ShardKey)
	for _, key := range []string{scopeAnnotation, handleAnnotation, MissingSinceAnnotation} {
		delete(node.Annotations, key)
	}
}

// MissingSince returns the time in the Node's [MissingSinceAnnotation]. A value
// that does not parse counts as absent, so that the grace period starts again.
func MissingSince(node *v1.Node) (time.Time, bool) {
	text, marked := node.Annotations[MissingSinceAnnotation]
	if !marked {
		return time.Time{}, false
	}
	since, err := time.Parse(time.RFC3339, text)
	return since, err == nil
}
