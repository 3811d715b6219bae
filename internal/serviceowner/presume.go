package serviceowner

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

// Presume stands in for a Search, for a shard that cannot look for load balancers.
//
// It returns an error if only the user can tell. To answer Absent then would let the
// default shard make a second load balancer, or drop the finalizer of one that exists.
func (v View) Presume(service *v1.Service) (Existence, error) {
	switch {
	case Of(service) == v.Shard, Requested(service) == v.Shard:
		return Present, nil
	case !v.MayBecomeOwn(service), v.Default == v.Shard:
		// The default shard takes the Service once no other has found its load balancer.
		return Absent, nil
	}
	return NotSearched, fmt.Errorf("a stock CCM cannot be asked whether it has made the load balancer. "+
		"Annotate the Service with %s=%s if it has, and otherwise with the shard that should serve it", sharding.ShardKey, v.Shard)
}

// MayBecomeOwn reports whether a Service that is not the shard's may have a load
// balancer in its cloud: from a stock CCM, or from a shard of its type that no longer exists.
func (v View) MayBecomeOwn(service *v1.Service) bool {
	owner := Of(service)
	switch {
	case !HasFinalizer(service), RequestsOther(service, v.Shard):
		return false
	case owner == "":
		return service.Spec.LoadBalancerClass == nil
	}
	return owner != v.Shard && owner.Type() == v.Shard.Type() && v.Peers != nil && !v.exists(owner)
}
