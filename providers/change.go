package providers

import v1 "k8s.io/api/core/v1"

// Apply must wrap every change that a backend makes to its cloud. It logs the
// description, such as "create target group x", and returns the error of change.
//
// In a dry run it returns nil without calling change. The backend then goes on
// as if the change had been made, so that its descriptions add up to the plan
// that a real run would carry out. They should thus name things by what is
// known beforehand, and not by IDs that the cloud has yet to hand out.
type Apply func(description string, change func() error) error

// Target is a Node that traffic can be sent to.
type Target struct {
	// Node is shared and must not be changed.
	Node *v1.Node

	// ID is the key that Type.ParseID returned for its providerID, or empty if it has none.
	ID string

	// Missing is true for a Node that has the shard's owner record, but whose
	// machine the shard does not find. Such a Node is among Targets.Undecided.
	Missing bool
}
