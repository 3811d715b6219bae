// Package nodeinfo answers simple questions about a Node object.
package nodeinfo

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	cloudapi "k8s.io/cloud-provider/api"
)

// Uninitialized reports whether the Node has the taint that makes it wait for a
// cloud controller manager.
func Uninitialized(node *v1.Node) bool {
	return HasTaint(node, cloudapi.TaintExternalCloudProvider)
}

// HasTaint reports whether the Node has a taint with this key.
func HasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// RemoveTaint takes every taint with this key off node.
func RemoveTaint(node *v1.Node, key string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// OutOfServiceTaint returns the taint that a shard sets on the Node of a machine that is
// powered off. Kubernetes goes by the key alone. The value tells it from an operator's.
func OutOfServiceTaint() v1.Taint {
	return v1.Taint{Key: v1.TaintNodeOutOfService, Value: "multiccm", Effect: v1.TaintEffectNoExecute}
}

// HasOwnOutOfServiceTaint reports whether the Node has the OutOfServiceTaint.
func HasOwnOutOfServiceTaint(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, isOwnOutOfServiceTaint)
}

// RemoveOwnOutOfServiceTaint takes the OutOfServiceTaint off node, and leaves anybody else's.
func RemoveOwnOutOfServiceTaint(node *v1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOwnOutOfServiceTaint)
}

// IsStockOutOfServiceTaint reports whether a taint is as Azure's stock CCM sets it, which is without a value.
func IsStockOutOfServiceTaint(taint v1.Taint) bool {
	return taint.Key == v1.TaintNodeOutOfService && taint.Value == "" && taint.Effect == v1.TaintEffectNoExecute
}

func isOwnOutOfServiceTaint(taint v1.Taint) bool {
	taint.TimeAdded = nil
	return taint == OutOfServiceTaint()
}

// Readiness says whether a Node is Ready, and since when that has been so.
type Readiness struct {
	Ready bool
	Since time.Time
}

// Equal reports whether both describe the same period of being Ready, or of not being Ready.
func (r Readiness) Equal(other Readiness) bool {
	return r.Ready == other.Ready && r.Since.Equal(other.Since)
}

// ConditionStatus returns the status of one of the Node's conditions, or "" if the Node lacks it.
func ConditionStatus(node *v1.Node, kind v1.NodeConditionType) v1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition.Status
		}
	}
	return ""
}

// ReadinessOf reads the Node's Ready condition. A Node that has never reported
// one counts as not Ready since its creation.
func ReadinessOf(node *v1.Node) Readiness {
	readiness := Readiness{Since: node.CreationTimestamp.UTC()}
	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		if condition.Type != v1.NodeReady {
			continue
		}
		readiness.Ready = condition.Status == v1.ConditionTrue
		if condition.LastTransitionTime.After(readiness.Since) {
			readiness.Since = condition.LastTransitionTime.UTC()
		}
	}
	return readiness
}

// Starting reports whether the Node's kubelet has said since its registration that it is
// not Ready. A new Node stays so until it has a network plugin.
func Starting(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionFalse && !c.LastTransitionTime.After(node.CreationTimestamp.Time)
	})
}

// Differs reports whether a Node has changed in a way that can alter who owns it
// or what becomes of it. A kubelet's heartbeat is no such change. Either may be nil.
func Differs(old, current *v1.Node) bool {
	return old == nil || current == nil ||
		old.UID != current.UID ||
		!old.DeletionTimestamp.Equal(current.DeletionTimestamp) ||
		!maps.Equal(old.Labels, current.Labels) ||
		!maps.Equal(old.Annotations, current.Annotations) ||
		old.Status.NodeInfo.SystemUUID != current.Status.NodeInfo.SystemUUID ||
		!ReadinessOf(old).Equal(ReadinessOf(current)) ||
		!equality.Semantic.DeepEqual(&old.Spec, &current.Spec)
}
