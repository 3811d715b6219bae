package nodestate

import (
	"time"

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

	// StateSince is when the first of the lookups began that have all given the
	// Observation's state. It is zero without an Observation.
	StateSince time.Time

	// LookupPending is true while a newer lookup is queued or in flight.
	LookupPending bool

	// LastFound is Running or Stopped, as the machine was when it was last found.
	// It is Unknown if it has not been found in this leadership term.
	LastFound providers.State

	// Inherited is true if the Node had the shard's owner record when the term began.
	Inherited bool
}

// Missing reports whether the last lookup missed the machine. Where that failed,
// or there has been none yet, it goes by the Node's missing-since annotation.
func (s Status) Missing() bool {
	_, marked := sharding.MissingSince(s.Node)
	return s.Observation.Missed() || marked && !s.Observation.AccountedFor()
}

// Proven reports whether an Owned Node may be given traffic. Its owner record is
// not enough, since a kubelet can register with one. A record from before this
// term is trusted while the cloud cannot be read: the last leader would have
// marked the Node had it missed the machine.
func (s Status) Proven() bool {
	return s.Relation == sharding.Owned && !s.Missing() && (s.LastFound != providers.Unknown || s.Inherited)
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
