package serviceowner

import (
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// DefaultLoadBalancerLease is the Lease that records, under sharding.ShardKey,
	// which shard serves new Services without a class. The dot keeps its name
	// apart from that of every shard's Lease.
	DefaultLoadBalancerLease = "multiccm.default-load-balancer"

	// NoShard is recorded there if no shard does.
	NoShard sharding.Name = "none"

	classPrefix = "multiccm.io/"
)

// Class returns the loadBalancerClass that asks for the shard.
func Class(shard sharding.Name) string { return classPrefix + string(shard) }

// ShardOfClass is the inverse of Class. It returns false for any other class.
func ShardOfClass(class string) (sharding.Name, bool) {
	name, ours := strings.CutPrefix(class, classPrefix)
	return sharding.Name(name), ours
}

// Requested returns the shard that the Service's annotation asks for, or "". It
// counts only for a Service without a class.
func Requested(service *v1.Service) sharding.Name {
	return sharding.Name(strings.ToLower(strings.TrimSpace(service.Annotations[sharding.ShardKey])))
}

// RequestsOther reports whether a Service without a class asks for another shard than this one.
func RequestsOther(service *v1.Service, shard sharding.Name) bool {
	requested := Requested(service)
	return service.Spec.LoadBalancerClass == nil && requested != "" && requested != shard
}

// HasAddress reports whether some controller has given the Service an address.
func HasAddress(service *v1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 }

// DefaultOf returns the shard that DefaultLoadBalancerLease records, or "". lease may be nil.
func DefaultOf(lease *coordinationv1.Lease) sharding.Name {
	if lease == nil {
		return ""
	}
	return sharding.Name(lease.Annotations[sharding.ShardKey])
}

// WantsLoadBalancer reports whether the Service should have a load balancer.
func WantsLoadBalancer(service *v1.Service) bool {
	return service.Spec.Type == v1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
}

// Accepts is false if the Service asks for another controller of the same
// cloud, such as the AWS Load Balancer Controller.
func Accepts(t providers.Type, service *v1.Service) bool {
	return t.Declines == nil || !t.Declines(service.DeepCopy())
}
