// Package nodestate combines a Node with what the cloud last said about its
// machine. The controllers fill these types from real lookups, and the status
// commands from what the controllers wrote on the Node.
package nodestate

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Observation is the result of one lookup of a Node's machine. The zero value
// has the state Unknown, and means that there has been no lookup yet.
type Observation struct {
	providers.Result

	// Snapshot is the Node as it was before the lookup was sent. Comparing it
	// with the current Node shows whether the lookup came before or after a
	// change, without comparing two machines' clocks.
	Snapshot NodeSnapshot

	Started, Answered time.Time
}

// Found reports whether the machine exists, running or stopped.
func (o Observation) Found() bool {
	return o.State == providers.Running || o.State == providers.Stopped
}

// AccountedFor reports whether the cloud knows the machine, dead or alive.
func (o Observation) AccountedFor() bool { return o.Found() || o.State == providers.Terminated }

// Missed reports whether the cloud answered, and did not show the machine.
func (o Observation) Missed() bool {
	return o.State == providers.NotFound || o.State == providers.Vanished
}

// AppliesTo reports whether the observation is about node as it is now. What
// shard itself has written to the Node since then does not invalidate it.
func (o Observation) AppliesTo(node *v1.Node, shard sharding.Name) bool {
	before, now := o.Snapshot, SnapshotOf(node)
	sameMachine := before.ProviderID == now.ProviderID
	if before.ProviderID == "" {
		claimed := now.ProviderID != "" && now.ProviderID == o.Machine.ProviderID
		sameMachine = claimed || sameMachine && before.SystemUUID == now.SystemUUID
	}
	sameOwner := now.Owner == before.Owner || now.Owner == shard
	// Only a lookup for an uninitialized Node asks for the machine's labels.
	hasEnough := before.Uninitialized || !now.Uninitialized
	return before.UID == now.UID && sameMachine && sameOwner && hasEnough
}

// NodeSnapshot holds the fields of a Node that an Observation depends on.
type NodeSnapshot struct {
	UID           types.UID
	ProviderID    string
	SystemUUID    string
	Owner         sharding.Name
	Readiness     nodeinfo.Readiness
	Uninitialized bool

	// Missing is true if the Node had the missing-since annotation.
	Missing bool
}

// SnapshotOf returns the NodeSnapshot of node.
func SnapshotOf(node *v1.Node) NodeSnapshot {
	_, missing := sharding.MissingSince(node)
	return NodeSnapshot{
		UID:           node.UID,
		ProviderID:    node.Spec.ProviderID,
		SystemUUID:    node.Status.NodeInfo.SystemUUID,
		Owner:         sharding.OwnerOf(node).Shard,
		Readiness:     nodeinfo.ReadinessOf(node),
		Uninitialized: nodeinfo.Uninitialized(node),
		Missing:       missing,
	}
}
