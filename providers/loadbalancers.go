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
// a RetryError of k8s.io/cloud-provider/api is retried after its delay.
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

// Inventory is an optional part of LoadBalancers that are known by their
// Service's name. What it lists for a Service that is gone, or that no longer
// wants a load balancer, is passed to Delete, with a Service that has only that name.
type Inventory interface {
	// Services lists those for which the cloud has any object of this cluster's.
	Services(ctx context.Context) ([]types.NamespacedName, error)
}

// Targets are the Nodes of a load balancer. Any other Node is removed from it.
type Targets struct {
	// Owned are the shard's own Nodes, in order of name.
	Owned []Target

	// Undecided may yet turn out to be the shard's. Those that are targets stay,
	// with what lets the load balancer reach them, and none is added.
	Undecided []Target
}
