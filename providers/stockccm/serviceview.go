package stockccm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

const (
	stockFinalizer = servicehelpers.LoadBalancerCleanupFinalizer

	// ownPrefix begins multiccm's annotations, finalizers and conditions. The child changes none of them.
	ownPrefix = "multiccm.io/"

	// sparedClass keeps the child from serving a Service that it sees.
	sparedClass = ownPrefix + "none"
)

// intent is what the shard wants of the child for one Service.
type intent int

const (
	spare intent = iota
	serve
	remove
	// removed follows remove, once the child has deleted the load balancer. It no longer sees the Service.
	removed
)

// viewOf returns a Service as the child must see it to carry out an intent. A stock CCM
// serves only Services without a class, and deletes only for those with its finalizer.
func viewOf(actual *v1.Service, want intent) *v1.Service {
	view := actual.DeepCopy()
	view.Finalizers = slices.DeleteFunc(view.Finalizers, isOwnFinalizer)
	view.Spec.LoadBalancerClass = nil
	switch want {
	case spare:
		view.Spec.LoadBalancerClass = new(sparedClass)
		return view
	case remove:
		view.DeletionTimestamp = cmp.Or(view.DeletionTimestamp, &view.CreationTimestamp)
	}
	view.Finalizers = append(view.Finalizers, stockFinalizer)
	return view
}

// isOwnFinalizer is true for those that the shard keeps on the real Service.
func isOwnFinalizer(finalizer string) bool {
	return finalizer == stockFinalizer || strings.HasPrefix(finalizer, ownPrefix)
}

// releases reports whether a write of the child says that the load balancer is gone.
func releases(old, updated *v1.Service) bool {
	return slices.Contains(old.Finalizers, stockFinalizer) && !slices.Contains(updated.Finalizers, stockFinalizer)
}

// carryOver returns the real Service with the changes that the child has made to its view.
func carryOver(actual, old, updated *v1.Service) (*v1.Service, error) {
	if !equality.Semantic.DeepEqual(old.Spec, updated.Spec) {
		return nil, fmt.Errorf("%w: the spec is the user's", gateway.ErrRefused)
	}
	result := actual.DeepCopy()
	result.Labels = carryKeys(result.Labels, old.Labels, updated.Labels)
	result.Annotations = carryKeys(result.Annotations, old.Annotations, updated.Annotations)
	if !equality.Semantic.DeepEqual(old.Status.LoadBalancer, updated.Status.LoadBalancer) {
		result.Status.LoadBalancer = updated.Status.LoadBalancer
	}

	for _, finalizer := range updated.Finalizers {
		if !isOwnFinalizer(finalizer) && !slices.Contains(old.Finalizers, finalizer) && !slices.Contains(result.Finalizers, finalizer) {
			result.Finalizers = append(result.Finalizers, finalizer)
		}
	}
	result.Finalizers = slices.DeleteFunc(result.Finalizers, func(finalizer string) bool {
		return !isOwnFinalizer(finalizer) && slices.Contains(old.Finalizers, finalizer) && !slices.Contains(updated.Finalizers, finalizer)
	})

	for _, condition := range updated.Status.Conditions {
		if !strings.HasPrefix(condition.Type, ownPrefix) && !equality.Semantic.DeepEqual(&condition, meta.FindStatusCondition(old.Status.Conditions, condition.Type)) {
			meta.SetStatusCondition(&result.Status.Conditions, condition)
		}
	}
	result.Status.Conditions = slices.DeleteFunc(result.Status.Conditions, func(c metav1.Condition) bool {
		dropped := meta.FindStatusCondition(old.Status.Conditions, c.Type) != nil && meta.FindStatusCondition(updated.Status.Conditions, c.Type) == nil
		return dropped && !strings.HasPrefix(c.Type, ownPrefix)
	})
	return result, nil
}

// carryKeys makes the changes between two versions of labels or annotations to a third.
func carryKeys(actual, old, updated map[string]string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, actual)
	for key, value := range updated {
		if before, had := old[key]; (!had || before != value) && !strings.HasPrefix(key, ownPrefix) {
			result[key] = value
		}
	}
	for key := range old {
		if _, kept := updated[key]; !kept && !strings.HasPrefix(key, ownPrefix) {
			delete(result, key)
		}
	}
	return result
}
