package serviceowner

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/sharding"
)

// These are stored in clusters, so every later release must still read them.
const (
	// ownerCondition is the owner record. Its message is the shard's name. It is in
	// the status because users do not write there: a manifest cannot copy or strip
	// it, and admission policies for Services do not match it.
	ownerCondition = "multiccm.io/Owner"

	// reasonTookOver marks the record of a shard that cleans up after one that no
	// longer exists. It overrides that shard's finalizer.
	reasonTookOver = "TookOver"

	// searchedCondition lists, separated by commas, the shards that have looked for
	// the load balancer of a Service without an owner, and have not found it.
	searchedCondition = "multiccm.io/NotFoundBy"

	finalizerPrefix = "multiccm.io/lb-"

	// stockFinalizer is used for Services without a class, so that a stock CCM
	// can take them back. A stock CCM would strip it from a Service with a class.
	stockFinalizer = servicehelpers.LoadBalancerCleanupFinalizer
)

// Finalizer returns the finalizer for Services of the shard's Class.
func Finalizer(shard sharding.Name) string { return finalizerPrefix + string(shard) }

// Of returns the shard that has a load balancer, or part of one, for the
// Service, or "". The class is no record: it is wiped when the Service changes its type.
func Of(service *v1.Service) sharding.Name {
	// Release 0.1.0 keeps a shard's finalizer current but not the condition, so after a rollback the finalizer wins.
	record := meta.FindStatusCondition(service.Status.Conditions, ownerCondition)
	if shard := shardOfFinalizer(service); shard != "" && (record == nil || record.Reason != reasonTookOver) {
		return shard
	}
	if record != nil {
		return sharding.Name(record.Message)
	}
	if requested := Requested(service); hasStockFinalizer(service) && requested != NoShard {
		return requested // This is how release 0.1.0 recorded the owner.
	}
	return ""
}

// HasRecord reports whether the Service's owner is recorded where its user cannot name one.
func HasRecord(service *v1.Service) bool {
	return shardOfFinalizer(service) != "" || meta.FindStatusCondition(service.Status.Conditions, ownerCondition) != nil
}

func shardOfFinalizer(service *v1.Service) sharding.Name {
	for _, finalizer := range service.Finalizers {
		if name, ours := strings.CutPrefix(finalizer, finalizerPrefix); ours {
			return sharding.Name(name)
		}
	}
	return ""
}

func hasStockFinalizer(service *v1.Service) bool {
	return slices.Contains(service.Finalizers, stockFinalizer)
}

// HasFinalizer reports whether the Service has the stock finalizer or a shard's.
func HasFinalizer(service *v1.Service) bool {
	return hasStockFinalizer(service) || shardOfFinalizer(service) != ""
}

// Concerns rules out the many Services that have nothing to do with a load
// balancer. service may be nil.
func Concerns(service *v1.Service) bool {
	return service != nil && (service.Spec.Type == v1.ServiceTypeLoadBalancer || HasFinalizer(service) || Of(service) != "")
}

// stillNeeds reports whether the Service still needs the load balancer that owner
// has for it. owner may be empty. A class can change only on the way through another
// type; a shard that has missed that step must still delete what it had made.
func stillNeeds(service *v1.Service, owner sharding.Name) bool {
	class := service.Spec.LoadBalancerClass
	byClass := shardOfFinalizer(service) != ""
	classChanged := class != nil && *class != Class(owner) || HasFinalizer(service) && (class != nil) != byClass
	return WantsLoadBalancer(service) && (owner == "" || !classChanged)
}

// SetOwner records on service that the shard answers for it. It adds a finalizer
// too, unless the load balancer is about to be deleted.
func SetOwner(service *v1.Service, shard sharding.Name) {
	meta.RemoveStatusCondition(&service.Status.Conditions, searchedCondition)
	if previous := shardOfFinalizer(service); previous != "" && previous != shard {
		setCondition(service, ownerCondition, reasonTookOver, string(shard))
		return
	}
	setCondition(service, ownerCondition, "Recorded", string(shard))
	finalizer := Finalizer(shard)
	if service.Spec.LoadBalancerClass == nil {
		finalizer = stockFinalizer
	}
	if stillNeeds(service, shard) && !slices.Contains(service.Finalizers, finalizer) {
		service.Finalizers = append(service.Finalizers, finalizer)
	}
}

// RemoveOwner records on service that the shard has nothing left of it. It leaves
// the annotation, which is the user's.
func RemoveOwner(service *v1.Service, shard sharding.Name) {
	meta.RemoveStatusCondition(&service.Status.Conditions, ownerCondition)
	meta.RemoveStatusCondition(&service.Status.Conditions, searchedCondition)
	finalizer := stockFinalizer
	if owner := shardOfFinalizer(service); owner != "" {
		finalizer = Finalizer(owner)
	} else if WantsLoadBalancer(service) && RequestsOther(service, shard) {
		return // The finalizer passes to the requested shard, which may have a load balancer already.
	}
	service.Finalizers = slices.DeleteFunc(service.Finalizers, func(f string) bool { return f == finalizer })
}

// notFoundBy returns the shards that have recorded a search in vain.
func notFoundBy(service *v1.Service) []string {
	if condition := meta.FindStatusCondition(service.Status.Conditions, searchedCondition); condition != nil {
		return strings.Split(condition.Message, ",")
	}
	return nil
}

// AddNotFound records on service that the shard has no load balancer for it.
func AddNotFound(service *v1.Service, shard sharding.Name) {
	shards := append(notFoundBy(service), string(shard))
	slices.Sort(shards)
	setCondition(service, searchedCondition, "Searched", strings.Join(slices.Compact(shards), ","))
}

func setCondition(service *v1.Service, kind, reason, message string) {
	meta.SetStatusCondition(&service.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message})
}
