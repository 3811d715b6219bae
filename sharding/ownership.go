package sharding

import (
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/providers"
)

// Relation is how a Node stands to one shard.
type Relation int

const (
	// Foreign Nodes get no cloud call and no write.
	Foreign Relation = iota
	// Claimable Nodes have no providerID yet. They are looked for by other evidence.
	Claimable
	// Candidate Nodes become the shard's if it finds their machine.
	Candidate
	// Owned Nodes carry the shard's stamp.
	Owned
)

func (r Relation) String() string {
	return [...]string{"Foreign", "Claimable", "Candidate", "Owned"}[r]
}

// Reason says why a Node has its Relation.
type Reason string

// The reasons for Foreign.
const (
	OptedOut         Reason = "OptedOut"
	NotExternal      Reason = "NotExternal"
	OtherProvider    Reason = "OtherProvider"
	MalformedID      Reason = "MalformedProviderID"
	OutOfScope       Reason = "OutOfScope"
	SelectorMismatch Reason = "SelectorMismatch"
	OtherShard       Reason = "OtherShard"
)

// The reasons for Claimable, Candidate and Owned.
const (
	NoProviderID     Reason = "NoProviderID"
	Unstamped        Reason = "Unstamped"
	OwnerGone        Reason = "OwnerGone"
	OwnerLostMachine Reason = "OwnerLostMachine"
	OwnerExcludes    Reason = "OwnerExcludesNode"
	Stamped          Reason = "Stamped"
)

// Ownership is one shard's judgement of one Node.
type Ownership struct {
	Relation Relation
	Reason   Reason

	// ID is the machine's key, for Candidate and Owned.
	ID string
}

// Shard is what ownership depends on in a shard's configuration.
type Shard struct {
	Name     Name
	Type     providers.Type
	Selector labels.Selector
}

// View is everything but the Node that a judgement needs.
type View struct {
	Shard

	// Scopes are those that the shard is known to reach.
	Scopes []string

	// Peers is nil where Leases are ignored. No stamp is then taken over.
	Peers Peers

	Now time.Time
}

// Judge returns how node stands to the shard. It needs no cloud call.
func (v View) Judge(node *v1.Node) Ownership {
	if OptOutLabel(node) != "" {
		return Ownership{Reason: OptedOut}
	}
	id, refusal := v.identify(node)
	switch {
	case refusal != "":
		return Ownership{Reason: refusal}
	case !v.Selector.Matches(labels.Set(node.Labels)):
		return Ownership{Reason: SelectorMismatch}
	case id == "":
		return Ownership{Relation: Claimable, Reason: NoProviderID}
	}

	switch owner := StampOf(node).Shard; owner {
	case v.Name:
		return Ownership{Relation: Owned, Reason: Stamped, ID: id}
	case "":
		return Ownership{Relation: Candidate, Reason: Unstamped, ID: id}
	default:
		if reason := v.groundForTakeover(node, owner); reason != "" {
			return Ownership{Relation: Candidate, Reason: reason, ID: id}
		}
		return Ownership{Reason: OtherShard}
	}
}

// identify returns the key of the Node's machine, which is empty if the Node
// waits for a providerID, or else why its providerID rules the Node out.
func (v View) identify(node *v1.Node) (id string, refusal Reason) {
	providerID := node.Spec.ProviderID
	if providerID == "" {
		if !Uninitialized(node) {
			return "", NotExternal
		}
		return "", ""
	}
	if scheme, rest := providers.SplitID(providerID); rest != providerID && !slices.Contains(v.Type.Schemes, scheme) {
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

func (v View) mayReach(providerID string) bool {
	if v.Type.InScope == nil || len(v.Scopes) == 0 {
		return true
	}
	return slices.ContainsFunc(v.Scopes, func(scope string) bool { return v.Type.InScope(providerID, scope) })
}

// groundForTakeover returns why owner's stamp does not keep this shard away, or "".
func (v View) groundForTakeover(node *v1.Node, owner Name) Reason {
	if v.Peers == nil {
		return ""
	}
	peer, published := v.Peers[owner]
	_, missing := MissingSince(node)
	switch {
	case !published || peer.Abandoned(v.Now):
		return OwnerGone
	case !peer.Serves(v.Type.Schemes):
		// A kubelet can edit its own labels, so a stamp never beats the scheme.
		return Unstamped
	case !peer.Selector.Matches(labels.Set(node.Labels)):
		return OwnerExcludes
	case missing:
		return OwnerLostMachine
	}
	return ""
}
