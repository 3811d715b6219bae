package deletion

import (
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// State is how a Node is counted in the metric multiccm_nodes and in "multiccm status".
type State string

// The states are values of a metric's label, so they cannot change.
const (
	StateRunning State = "running"
	StateStopped State = "stopped"
	StateMissing State = "missing"
	// StateWaiting is a Node that is not initialised yet.
	StateWaiting State = "waiting"
	// StateUndecided is a Node whose machine the shard has not found.
	StateUndecided State = "undecided"
)

// StateOf returns the state of a Node that is not Foreign.
func StateOf(status nodestate.Status) State {
	switch {
	case nodeinfo.Uninitialized(status.Node) && status.Relation != sharding.Claimable:
		return StateWaiting
	case status.Relation != sharding.Owned:
		return StateUndecided
	case status.Missing(), status.Observation.State == providers.Terminated:
		return StateMissing
	case status.Observation.State == providers.Stopped:
		return StateStopped
	}
	return StateRunning
}
