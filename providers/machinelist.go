package providers

import v1 "k8s.io/api/core/v1"

// MachineList is the part of a Backend that a Static Type must have. Its methods
// are pure and cheap: they answer from the shard's file.
type MachineList interface {
	// Match says whether the list names the Node, and how.
	Match(node *v1.Node) Match

	// KeptSchemes are providerID schemes besides the Type's own. A listed Node
	// with such a providerID is the shard's, and Query.ID is that whole providerID.
	KeptSchemes() []string
}

// Match is how a MachineList names a Node.
type Match int

const (
	// NoMatch means that the list does not name the Node.
	NoMatch Match = iota
	// PatternMatch is a glob or a selector, which may also fit a cloud's machine.
	// The Node gets its providerID only once every cloud has answered that it has none.
	PatternMatch
	// ExactMatch is the Node's name or its system UUID.
	ExactMatch
)
