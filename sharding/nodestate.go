package sharding

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"
)

// Uninitialized reports whether the Node waits for a cloud controller manager.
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

// Readiness says whether a Node is Ready, and since when that has been so.
type Readiness struct {
	Ready bool
	Since time.Time
}

// Equal reports whether both describe the same spell.
func (r Readiness) Equal(other Readiness) bool {
	return r.Ready == other.Ready && r.Since.Equal(other.Since)
}

// ReadinessOf counts a Node that has never reported as not Ready since its creation.
func ReadinessOf(node *v1.Node) Readiness {
	readiness := Readiness{Since: node.CreationTimestamp.UTC()}
	for i := range node.Status.Conditions {
		if condition := &node.Status.Conditions[i]; condition.Type == v1.NodeReady {
			readiness.Ready = condition.Status == v1.ConditionTrue
			if condition.LastTransitionTime.After(readiness.Since) {
				readiness.Since = condition.LastTransitionTime.UTC()
			}
		}
	}
	return readiness
}

// NeverDelete reports whether an operator has spared the Node from deletion.
func NeverDelete(node *v1.Node) bool { return node.Labels[NeverDeleteLabel] == "true" }

// OptOutLabel returns the label by which an operator keeps cloud controllers
// off the Node, or "". Those of other providers count as well as our own.
func OptOutLabel(node *v1.Node) string {
	const anyValue = ""
	for _, label := range [...]struct{ key, value string }{
		{IgnoreLabel, "true"},
		{"kubernetes.azure.com/managed", "false"},
		{"components.gke.io/gke-unmanaged-node", "true"},
		{"service.alibabacloud.com/exclude-node", anyValue},
		{"service.beta.kubernetes.io/exclude-node", anyValue},
	} {
		if value, set := node.Labels[label.key]; set && (label.value == anyValue || label.value == value) {
			return label.key
		}
	}
	return ""
}
