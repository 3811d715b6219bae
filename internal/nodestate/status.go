package nodestate

import (
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Status is all that a shard knows about one Node.
type Status struct {
	// Node is nil if the Node does not exist. The Relation is then Foreign.
	Node *v1.Node
	sharding.Ownership
	Observation Observation

	// LookupPending is true while a newer lookup is queued or in flight.
	LookupPending bool
}

// ObservedSinceNotReady reports whether the Node is not Ready, and the lookup
// was sent after it stopped being Ready. Only such a lookup may lead to the
// shutdown taint or to a deletion: an older one says nothing about this outage.
func (s Status) ObservedSinceNotReady() bool {
	readiness := nodeinfo.ReadinessOf(s.Node)
	return !readiness.Ready && !s.Observation.Started.IsZero() && s.Observation.Snapshot.Readiness.Equal(readiness)
}

// Query returns the query for the Node's machine.
func (s Status) Query() providers.Query {
	query := providers.Query{Node: s.Node, ID: s.ID, Initialize: nodeinfo.Uninitialized(s.Node)}
	if s.Relation == sharding.Owned {
		owner := sharding.OwnerOf(s.Node)
		query.Scope = owner.Scope
		query.Handle = owner.Handle
	}
	return query
}
