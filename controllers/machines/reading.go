package machines

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Reading is the cloud's answer about one Node's machine. The zero value is
// Unknown, and stands for no answer yet.
type Reading struct {
	providers.Result

	// Subject is the Node as it was before the question was sent. Comparing it
	// with the Node of now orders a reading and a change without any clock.
	Subject Subject

	Started, Answered time.Time
}

// Found reports whether the machine is there, running or not.
func (r Reading) Found() bool { return r.State == providers.Running || r.State == providers.Stopped }

// Missed reports whether the cloud answered, and did not show the machine.
func (r Reading) Missed() bool { return r.State == providers.NotFound || r.State == providers.Vanished }

// Subject is what a Reading depends on in a Node.
type Subject struct {
	UID                    types.UID
	ProviderID, SystemUUID string
	Owner                  sharding.Name
	Readiness              sharding.Readiness
	Uninitialized, Missing bool
}

// SubjectOf returns the Subject of a question about node.
func SubjectOf(node *v1.Node) Subject {
	_, missing := sharding.MissingSince(node)
	return Subject{
		UID:           node.UID,
		ProviderID:    node.Spec.ProviderID,
		SystemUUID:    node.Status.NodeInfo.SystemUUID,
		Owner:         sharding.StampOf(node).Shard,
		Readiness:     sharding.ReadinessOf(node),
		Uninitialized: sharding.Uninitialized(node),
		Missing:       missing,
	}
}

// describes reports whether the reading is about node as it is now, allowing
// for what shard itself has since written to it.
func (r Reading) describes(node *v1.Node, shard sharding.Name) bool {
	was, is := r.Subject, SubjectOf(node)
	sameMachine := was.ProviderID == is.ProviderID
	if was.ProviderID == "" {
		claimed := is.ProviderID != "" && is.ProviderID == r.Machine.ProviderID
		sameMachine = claimed || sameMachine && was.SystemUUID == is.SystemUUID
	}
	return sameMachine && was.UID == is.UID &&
		(is.Owner == was.Owner || is.Owner == shard) &&
		(was.Uninitialized || !is.Uninitialized)
}

// Status is all that a shard knows about one Node.
type Status struct {
	// Node is nil if it does not exist. It is then Foreign.
	Node *v1.Node
	sharding.Ownership
	Reading Reading

	// Asking is true while a newer Reading is on its way.
	Asking bool
}

// ReadSinceNotReady reports whether the Node is not Ready, and the Reading was
// started after it ceased to be. No other may lead to a taint or a deletion.
func (s Status) ReadSinceNotReady() bool {
	readiness := sharding.ReadinessOf(s.Node)
	return !readiness.Ready && !s.Reading.Started.IsZero() && s.Reading.Subject.Readiness.Equal(readiness)
}

// suspect reports whether the Node is not Ready, or is marked missing.
func (s Status) suspect() bool {
	_, missing := sharding.MissingSince(s.Node)
	return missing || !sharding.ReadinessOf(s.Node).Ready
}

// healthy reports whether the kubelet and the cloud agree that the machine runs.
func (s Status) healthy() bool { return !s.suspect() && s.Reading.State == providers.Running }

// outdated reports whether the Node needs a reading at once.
func (s Status) outdated() bool {
	return s.Reading.Started.IsZero() || !sharding.ReadinessOf(s.Node).Ready && !s.ReadSinceNotReady()
}
