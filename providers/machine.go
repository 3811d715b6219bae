package providers

import (
	"errors"
	"net/netip"

	v1 "k8s.io/api/core/v1"
)

// ErrAmbiguous marks a query that several machines match equally well.
var ErrAmbiguous = errors.New("several machines match")

// ErrPostponed marks a Result, or a Machine's Incomplete, whose reads did not fit into the
// backend's own rate limit. Nothing is wrong, so the query is repeated without a Warning.
var ErrPostponed = errors.New("it waits its turn under the shard's rate limit")

// Query asks for the machine of one Node.
type Query struct {
	// Node is shared and must not be changed. Of its status, only the addresses,
	// the node info and the conditions Ready and NetworkUnavailable are kept.
	Node *v1.Node

	// ID is the key that Type.ParseID returned for the Node's providerID. If it is
	// empty, the Node gets its providerID from the answer. That cannot be undone,
	// so the backend must then match on strong evidence only, and never match a
	// terminated machine.
	ID string

	// Scope and Handle are those of the Machine last found for this Node, if any.
	Scope, Handle string

	// Initialize asks for the fields of Machine that only a new Node needs.
	Initialize bool
}

// State is what a lookup learned about a machine.
type State int

const (
	// Unknown means that the lookup failed. The Node is left as it is.
	Unknown State = iota
	// Running covers every live state but Stopped, starting and stopping included.
	Running
	// Stopped means powered off or suspended.
	Stopped
	// Terminated means that the cloud says that the machine is gone for good.
	Terminated
	// Vanished means that Query.Handle has ceased to exist in Query.Scope and
	// that no endpoint has the machine: it was destroyed, or else moved away.
	Vanished
	// NotFound means that every endpoint answered and none showed the machine.
	// It may still exist, if the credentials are not allowed to see it.
	NotFound
)

// String returns the state as logs and Events spell it.
func (s State) String() string {
	switch s {
	case Running:
		return "running"
	case Stopped:
		return "stopped"
	case Terminated:
		return "terminated"
	case Vanished:
		return "vanished"
	case NotFound:
		return "not found"
	default:
		return "unknown"
	}
}

// Result answers one Query. The zero value is Unknown.
type Result struct {
	State State

	// Machine is set for Running and Stopped. Terminated sets its Scope alone.
	Machine Machine

	// Searched lists the scopes that were asked, for Vanished and NotFound. It is
	// empty only while the backend cannot tell its scope. The Node is then not deleted.
	Searched []string

	// Err says why the state is Unknown.
	Err error
}

// Machine is what a Node is initialised from.
type Machine struct {
	// ProviderID is the canonical form, written to a Node that has none. It is empty
	// if somebody else is to write it. Incomplete then says so.
	ProviderID string

	// Scope is that of the endpoint that showed the machine.
	Scope string

	// Handle is the backend's own reference to the machine, if it has one. It
	// is stored on the Node, so its format can never change.
	Handle string

	// Addresses are in the order that the Node should list them. A backend that
	// leaves some of the machine's addresses out must still list the kubelet's
	// --node-ip and an initialised Node's InternalIP, if the machine has them.
	Addresses []v1.NodeAddress

	// InstanceType, Zone, Region and Labels are needed if Query.Initialize is set.
	InstanceType, Zone, Region string
	Labels                     map[string]string

	// Taints are added to a Node when it is initialised.
	Taints []v1.Taint

	// PoweredOff is true for a Stopped machine whose processes are gone for certain, so
	// that its pods may start elsewhere. One that is suspended, hibernated or still
	// stopping could write to its disks again.
	PoweredOff bool

	// PodCIDRs are the ranges that the cloud delivers to the machine, at most one of each IP family.
	PodCIDRs []netip.Prefix

	// PodCIDRSizes are the prefix lengths that the cloud asks for, if any. They are
	// needed if Options.CloudAllocator is set and the Node has no podCIDR.
	PodCIDRSizes map[v1.IPFamily]int

	// Annotations are added to a Node that lacks them, whether or not it is new.
	Annotations map[string]string

	// Incomplete says why a machine that does exist cannot initialise its Node
	// yet, such as a guest that has reported no address.
	Incomplete error
}
