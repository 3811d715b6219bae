package providers

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrNoTerm marks a lookup that a backend can make only during a leadership term.
var ErrNoTerm = errors.New("the machines can be read only by the shard's leader")

// Delegate serves a shard's Services in the place of LoadBalancers. It stands for a
// service controller that has a loop of its own, such as a stock CCM's.
//
// The shard still decides which Services and Nodes are its own, and keeps the owner record
// and the finalizer. A Delegate lasts for one term. Only Forget waits for anything.
type Delegate interface {
	// Run runs the controller until ctx ends, and returns once that has stopped. It is called
	// once all Nodes and Services are set, as a controller may undo what it sees no need for.
	Run(ctx context.Context)

	// SetNodes replaces the Nodes that load balancers may send to. They must not be changed.
	SetNodes(nodes []*v1.Node)

	// Serve passes on the newest version of one of the shard's Services. The error wraps
	// a RetryError of k8s.io/cloud-provider/api while the Service waits. Any other is a
	// failure that the controller has reported in an Event, and will retry by itself.
	Serve(service *v1.Service) error

	// Delete is Serve for a Service whose load balancer must go. It returns nil once that is gone.
	Delete(service *v1.Service) error

	// Spare names a Service that has a load balancer and no owner yet. The controller does
	// not serve it, but leaves alone what it shares with others, such as firewall rules.
	Spare(service *v1.Service)

	// Forget withdraws a Service, and leaves its load balancer, if any, as it is.
	Forget(name types.NamespacedName)
}

// DelegateHooks is how a Delegate reports. Neither blocks.
type DelegateHooks struct {
	// Changed asks for another call of Serve or Delete, whose result may now differ.
	Changed func(name types.NamespacedName)

	// Event records an Event on a Service.
	Event func(service *v1.Service, eventType, reason, message string)
}

// NewDelegate returns the Delegate for one term.
type NewDelegate func(DelegateHooks) Delegate

// TermWorker is an optional part of a Backend whose background work must have stopped
// before another replica may lead, such as a child process.
type TermWorker interface {
	// Work returns once ctx has ended and the work has stopped. The Lease is held until then.
	Work(ctx context.Context)
}

// ChildEvent is something that has happened to a backend's child process.
type ChildEvent struct {
	// Child tells a shard's children apart. It is a metric label.
	Child string
	Kind  ChildEventKind

	// Message says how the child has exited, or which request was refused. It has none of the child's output.
	Message string
}

// ChildEventKind is the kind of a ChildEvent.
type ChildEventKind int

const (
	// ChildRunning means that the child has started, and has begun its work.
	ChildRunning ChildEventKind = iota
	// ChildStopped means that it was stopped on purpose.
	ChildStopped
	// ChildExited means that it has ended by itself, and will be started again.
	ChildExited
	// ChildRefused means that it has asked the API server for something that it may not.
	ChildRefused
)
