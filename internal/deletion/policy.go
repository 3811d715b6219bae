// Package deletion decides what becomes of a Node whose machine is stopped,
// gone or missing. It does no I/O.
//
// Deleting a Node needs proof. "The machine cannot be seen" is not proof: wrong
// credentials or a partial outage look the same. So a Node goes at once only if
// the cloud says that its machine was terminated. A machine that is merely
// missing must stay missing for --not-found-grace, and the [Brake] must be off.
package deletion

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// NeverDeleteLabel protects a Node from deletion. Operators set it.
const NeverDeleteLabel = "multiccm.io/never-delete"

// Policy holds the flags that govern deletion.
type Policy struct {
	// Delete is --node-deletion.
	Delete bool
	// Grace is --not-found-grace.
	Grace time.Duration
	// Limit is --not-found-limit.
	Limit Limit
	// SoleOwner is true if --sole-owner names the shard.
	SoleOwner bool
	// OutOfServiceTaint is true if --out-of-service-taint names the shard.
	OutOfServiceTaint bool

	// AdoptStockTaint is true if the shard sets that taint in the place of a stock CCM that did.
	AdoptStockTaint bool

	// Static is true for a shard whose machines an operator lists. One that leaves
	// the list is not gone, so no Node is deleted or even marked as missing.
	Static bool
}

// DefaultPolicy returns the flags' defaults.
func DefaultPolicy() Policy {
	return Policy{Delete: true, Grace: 2 * time.Minute, Limit: DefaultLimit()}
}

// PolicyOf returns the policy that a shard has published on its Lease, or the
// default one if it has published none.
func PolicyOf(config shardstatus.ControllerConfig) Policy {
	limit, err := ParseLimit(config.NotFoundLimit)
	if err != nil {
		return DefaultPolicy()
	}
	return Policy{
		Delete:            config.NodeDeletion,
		Grace:             config.NotFoundGrace.Duration,
		Limit:             limit,
		SoleOwner:         config.SoleOwner,
		OutOfServiceTaint: config.OutOfServiceTaint,
	}
}

// adopts reports whether --sole-owner makes the shard responsible for a Node
// whose machine it has never found.
func (p Policy) adopts(s nodestate.Status) bool {
	return p.SoleOwner && s.Relation == sharding.Candidate && (s.Reason == sharding.NoOwnerRecord || s.Reason == sharding.OwnerGone)
}

// HasNeverDeleteLabel reports whether an operator has protected the Node from deletion.
func HasNeverDeleteLabel(node *v1.Node) bool { return nodeinfo.FlagOf(node, NeverDeleteLabel).On() }

// SetMissingSince records on node that its machine was missing at the given
// time. The time is rounded up to the second, so that the grace is never cut short.
func SetMissingSince(node *v1.Node, at time.Time) {
	rounded := at.Add(time.Second - 1).UTC().Format(time.RFC3339)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, sharding.MissingSinceAnnotation, rounded)
}
