package sharding

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Stamp is a shard's record, on a Node, of having found its machine.
type Stamp struct {
	Shard  Name
	Scope  string
	Handle string
}

// StampOf returns the Node's stamp, or the zero Stamp. The label alone is none:
// it may have been copied from another Node, and no shard writes it alone.
func StampOf(node *v1.Node) Stamp {
	stamp := Stamp{
		Shard:  Name(node.Labels[ShardKey]),
		Scope:  node.Annotations[ScopeAnnotation],
		Handle: node.Annotations[HandleAnnotation],
	}
	if stamp.Shard == "" || stamp.Scope == "" {
		return Stamp{}
	}
	return stamp
}

// Apply records on node that its machine has been found.
func (s Stamp) Apply(node *v1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, ShardKey, string(s.Shard))
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, ScopeAnnotation, s.Scope)
	delete(node.Annotations, MissingSinceAnnotation)
	delete(node.Annotations, HandleAnnotation)
	if s.Handle != "" {
		node.Annotations[HandleAnnotation] = s.Handle
	}
}

// MissingSince returns when the Node's machine was first missed. A value that
// does not parse counts as no mark, so that the grace starts afresh.
func MissingSince(node *v1.Node) (time.Time, bool) {
	text, marked := node.Annotations[MissingSinceAnnotation]
	if !marked {
		return time.Time{}, false
	}
	since, err := time.Parse(time.RFC3339, text)
	return since, err == nil
}

// MarkMissing records on node that its machine was missed at the given time,
// rounded up to the second so that rounding never shortens the grace.
func MarkMissing(node *v1.Node, at time.Time) {
	rounded := at.Add(time.Second - 1).UTC().Format(time.RFC3339)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, MissingSinceAnnotation, rounded)
}
