package serviceowner

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/sharding"
)

const (
	finalizerPrefix = "multiccm.io/lb-"

	// stockFinalizer is used for Services without a class, so that a stock CCM
	// can take them back. A stock CCM would strip it from a Service with a class.
	stockFinalizer = servicehelpers.LoadBalancerCleanupFinalizer
)

// Finalizer returns the finalizer for Services of the shard's Class.
func Finalizer(shard sharding.Name) string { return finalizerPrefix + string(shard) }

// Of returns the shard that has a load balancer, or part of one, for the
// Service, or "". byClass is true if the shard took the Service for its class.
// The class itself is no record: it is wiped when the Service changes its type.
func Of(service *v1.Service) (shard sharding.Name, byClass bool) {
	for _, finalizer := range service.Finalizers {
		if name, ours := strings.CutPrefix(finalizer, finalizerPrefix); ours {
			return sharding.Name(name), true
		}
	}
	if slices.Contains(service.Finalizers, stockFinalizer) {
		return sharding.Name(service.Annotations[sharding.ShardKey]), false
	}
	return "", false
}

// AddFinalizer records on service that the shard serves it.
func AddFinalizer(service *v1.Service, shard sharding.Name) {
	finalizer := Finalizer(shard)
	if service.Spec.LoadBalancerClass == nil {
		finalizer = stockFinalizer
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, sharding.ShardKey, string(shard))
	}
	if !slices.Contains(service.Finalizers, finalizer) {
		service.Finalizers = append(service.Finalizers, finalizer)
	}
}

// RemoveFinalizer records on service that the shard has nothing left of it.
func RemoveFinalizer(service *v1.Service, shard sharding.Name) {
	finalizer := Finalizer(shard)
	if !slices.Contains(service.Finalizers, finalizer) {
		finalizer = stockFinalizer
		delete(service.Annotations, sharding.ShardKey)
	}
	service.Finalizers = slices.DeleteFunc(service.Finalizers, func(f string) bool { return f == finalizer })
}
