package sharding

import (
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

// Relation says how far a Node belongs to one shard.
type Relation int

const (
	// Foreign is a Node that the shard leaves alone: no cloud call and no write.
	Foreign Relation = iota
	// Claimable is a Node that waits for a providerID. The shard looks for its
	// machine by other evidence, such as the system UUID.
	Claimable
	// Candidate is a Node whose providerID fits the shard. It becomes Owned if
	// the shard finds its machine.
	Candidate
	// Owned is a Node that has the shard's owner record.
	Owned
)

// OwnedOrCandidate reports whether the Node's providerID names a machine that
// the shard may look up.
func (r Relation) OwnedOrCandidate() bool { return r == Owned || r == Candidate }

// String returns the name of the constant.
func (r Relation) String() string {
	return [...]string{"Foreign", "Claimable", "Candidate", "Owned"}[r]
}

// Reason says why a Node has its Relation. The values appear in the JSON output
// of "multiccm status" and "multiccm explain", so they cannot change.
type Reason string

// The reasons for Foreign.
const (
	// OptedOut means that the Node has a label such as IgnoreLabel.
	OptedOut Reason = "OptedOut"
	// NotExternal means that the Node has neither a providerID nor the
	// uninitialized taint, so its kubelet expects no CCM.
	NotExternal Reason = "NotExternal"
	// OtherProvider means that the providerID is of another cloud.
	OtherProvider Reason = "OtherProvider"
	// MalformedID means that the providerID has the shard's scheme, but does not parse.
	MalformedID Reason = "MalformedProviderID"
	// OutOfScope means that the providerID names a place, such as a region,
	// that the shard does not reach.
	OutOfScope Reason = "OutOfScope"
	// SelectorMismatch means that the shard's --node-selector excludes the Node.
	SelectorMismatch Reason = "SelectorMismatch"
	// OtherShard means that the Node has the owner record of another shard.
	OtherShard Reason = "OtherShard"
	// NotListed means that the file of a Static shard does not name the Node.
	NotListed Reason = "NotListed"
)

// The reasons for Claimable, Candidate and Owned.
const (
	// NoProviderID is the reason for Claimable.
	NoProviderID Reason = "NoProviderID"
	// NoOwnerRecord means that no shard has found the machine yet.
	NoOwnerRecord Reason = "Unstamped"
	// OwnerGone means that the shard in the owner record has no Lease.
	OwnerGone Reason = "OwnerGone"
	// OwnerLostMachine means that the owner has marked the machine as missing.
	// It may have been moved to where this shard can see it.
	OwnerLostMachine Reason = "OwnerLostMachine"
	// OwnerExcludes means that the owner's --node-selector no longer matches.
	OwnerExcludes Reason = "OwnerExcludesNode"
	// OwnerRecorded is the reason for Owned.
	OwnerRecorded Reason = "Stamped"
)

// Ownership is one shard's decision about one Node.
type Ownership struct {
	Relation Relation
	Reason   Reason

	// ID is what Type.ParseID makes of the providerID. It is set for Candidate and Owned.
	ID string
}

// Shard is the part of a shard's configuration that decides which Nodes it may own.
type Shard struct {
	Name Name
	Type providers.Type

	// Selector is the value of --node-selector. Nil selects every Node.
	Selector labels.Selector
}

// View is a shard and what it knows about the cluster at one moment.
type View struct {
	Shard

	// Scopes are those that the shard is known to reach.
	Scopes []string

	// Peers are the shards that have a Lease. It is nil with
	// --leader-elect=false, and the shard then never takes another's Node.
	Peers Peers

	// KeptSchemes and Match are those of a Static shard's providers.MachineList. Match
	// is nil for a reader of the Lease, who then takes a Node as one that may be listed.
	KeptSchemes []string
	Match       func(*v1.Node) providers.Match

	Now time.Time
}

// Ownership decides how far node belongs to the shard. It makes no cloud call.
func (v View) Ownership(node *v1.Node) Ownership {
	if v.OptOutLabel(node) != "" {
		return Ownership{Reason: OptedOut}
	}
	id, refusal := v.identify(node)
	owner := OwnerOf(node).Shard
	switch {
	case refusal != "":
		return Ownership{Reason: refusal}
	case !selects(v.Selector, node):
		return Ownership{Reason: SelectorMismatch}
	case (id == "" || owner != v.Name) && v.Match != nil && v.Match(node) == providers.NoMatch:
		return Ownership{Reason: NotListed}
	case id == "":
		return Ownership{Relation: Claimable, Reason: NoProviderID}
	}

	switch owner {
	case "":
		return Ownership{Relation: Candidate, Reason: NoOwnerRecord, ID: id}
	case v.Name:
		return Ownership{Relation: Owned, Reason: OwnerRecorded, ID: id}
	}
	if reason := v.takeoverReason(node, owner); reason != "" {
		return Ownership{Relation: Candidate, Reason: reason, ID: id}
	}
	return Ownership{Reason: OtherShard}
}

func selects(selector labels.Selector, node *v1.Node) bool {
	return selector == nil || selector.Matches(labels.Set(node.Labels))
}

// identify returns the ID of the Node's machine, or the reason why its
// providerID rules the Node out. Both are empty if it waits for a providerID.
func (v View) identify(node *v1.Node) (id string, refusal Reason) {
	providerID := node.Spec.ProviderID
	if providerID == "" {
		// Operators lift the taint by hand from machines that no CCM would initialise.
		if nodeinfo.Uninitialized(node) || v.Match != nil && v.Match(node) == providers.ExactMatch {
			return "", ""
		}
		return "", NotExternal
	}
	scheme, rest := providers.SplitID(providerID)
	switch {
	case slices.Contains(v.KeptSchemes, scheme) && !v.Peers.cloudServes(scheme):
		return providerID, ""
	case rest != providerID && !slices.Contains(v.Type.Schemes, scheme):
		return "", OtherProvider
	}
	id, err := v.Type.ParseID(providerID)
	switch {
	case errors.Is(err, providers.ErrForeignID):
		return "", OtherProvider
	case err != nil || id == "":
		return "", MalformedID
	case !v.mayReach(providerID):
		return "", OutOfScope
	}
	return id, ""
}

// mayReach is false only if the providerID itself names a place outside the shard's scopes.
func (v View) mayReach(providerID string) bool {
	if v.Type.InScope == nil || len(v.Scopes) == 0 {
		return true
	}
	return slices.ContainsFunc(v.Scopes, func(scope string) bool { return v.Type.InScope(providerID, scope) })
}

// takeoverReason returns why this shard may take a Node from owner, or "" if it may not.
func (v View) takeoverReason(node *v1.Node, owner Name) Reason {
	if v.Peers == nil {
		return ""
	}
	peer, hasLease := v.Peers[owner]
	_, missing := MissingSince(node)
	switch {
	case !hasLease:
		// A Lease that has merely expired hands nothing over, however old it is:
		// the owner may only be down. An operator deletes it.
		return OwnerGone
	case !peer.Serves(v.Type.Schemes):
		// A kubelet can edit its own labels, so the providerID's scheme wins over the record.
		return NoOwnerRecord
	case peer.Static && !v.Type.Static:
		// A Static shard keeps a scheme only while no cloud serves it.
		return NoOwnerRecord
	case !selects(peer.Selector, node):
		return OwnerExcludes
	case missing:
		return OwnerLostMachine
	}
	return ""
}
