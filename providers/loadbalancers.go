package providers

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LoadBalancerProvider is an optional part of a Backend.
type LoadBalancerProvider interface {
	// LoadBalancers returns false if the configuration offers none.
	LoadBalancers() (LoadBalancers, bool)
}

// LoadBalancers serves the Services of one shard. Calls for one Service never
// overlap; those for different Services do. Each gets its own copy of the
// Service, and may be repeated after a failure at any point. An error that wraps
// a RetryError of k8s.io/cloud-provider/api is retried after its delay, and
// counts as a failure once the wait has lasted. A call that hangs must hold no
// lock that the calls for other Services need.
type LoadBalancers interface {
	// Validate returns every reason why the Service cannot be served as it is
	// written, each with the key at fault and the values allowed. It is pure.
	Validate(service *v1.Service) error

	// Exists reports whether this cloud has a load balancer for the Service,
	// which need be neither valid nor still of type LoadBalancer.
	Exists(ctx context.Context, service *v1.Service) (bool, error)

	// Ensure makes the load balancer match a valid Service and its targets, and
	// changes nothing if it does. The status is nil only with an error. A status
	// beside an error is that of a load balancer that is up, but not yet complete.
	Ensure(ctx context.Context, service *v1.Service, targets Targets, apply Apply) (*v1.LoadBalancerStatus, error)

	// UpdateTargets changes only which Nodes an existing load balancer sends to,
	// and what lets it reach them. It works for an invalid Service too, and does
	// nothing if there is no load balancer.
	UpdateTargets(ctx context.Context, service *v1.Service, targets Targets, apply Apply) error

	// Delete removes whatever is left of the load balancer, even if only part of
	// it was ever made, and nothing that others use. The Service may be invalid,
	// no longer of type LoadBalancer, or one that its Type now Declines.
	Delete(ctx context.Context, service *v1.Service, apply Apply) error
}

// Inventory is an optional part of LoadBalancers. With it the controller finds
// what is left of a Service that no longer exists, or no longer wants a load
// balancer: a request can reach the cloud after its sender has died.
type Inventory interface {
	// List returns the load balancers, whole or in part, that have this cluster's
	// name or ID. It leaves out those that have another cluster's ID.
	List(ctx context.Context) ([]LoadBalancer, error)
}

// LoadBalancer is what a cloud has for one Service.
//
// If no Service needs it and it is Proven, the controller passes it to Delete as
// a Service that has only this name and UID. If it is not Proven, it is reported.
type LoadBalancer struct {
	// Name is what an operator would look for in the cloud's console.
	Name string

	Service types.NamespacedName

	// UID is the Service's. It is empty if unknown, and if a new Service of the
	// same name would take the load balancer over.
	UID types.UID

	// Addresses are the IP addresses and host names that a Service's status would show.
	Addresses []string

	// Proven is true if it has Options.ClusterID, or is named for the UID of a
	// Service that is known to have been this cluster's.
	Proven bool
}

// NodeLabelUser is an optional part of LoadBalancers whose targets depend on the
// labels of Nodes. A change of any other label causes no call.
type NodeLabelUser interface {
	// NodeLabels returns the keys that matter for a Service, valid or not. It is pure.
	NodeLabels(service *v1.Service) []string
}

// Targets are the Nodes of a load balancer. Any other Node is removed from it.
type Targets struct {
	// Owned are the shard's own Nodes, in order of name.
	Owned []Target

	// Undecided are neither proven to be the shard's nor to be another's. Those
	// that are targets stay, with what lets the load balancer reach them, and none
	// is added. One without an ID can be recognised only by its name and addresses.
	Undecided []Target
}
