package nodestore

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/sharding"
)

// mergePatch is the body of one write.
type mergePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     specPatch     `json:"spec,omitzero"`
	Status   *statusPatch  `json:"status,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string             `json:"resourceVersion"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

type specPatch struct {
	ProviderID string      `json:"providerID,omitempty"`
	Taints     *[]v1.Taint `json:"taints,omitempty"`
	PodCIDR    string      `json:"podCIDR,omitempty"`
	PodCIDRs   *[]string   `json:"podCIDRs,omitempty"`
}

type statusPatch struct {
	Addresses  []v1.NodeAddress   `json:"addresses,omitempty"`
	Conditions []v1.NodeCondition `json:"conditions,omitempty"`
}

// subresources returns the subresource that the patch must be sent to, if any.
func (p mergePatch) subresources() []string {
	if p.Status != nil {
		return []string{"status"}
	}
	return nil
}

// kind returns the patch type. Conditions need a strategic merge patch, because
// the Cache drops most of them. Addresses must not get one: it would merge them
// by type, and lose the second address of a type.
func (p mergePatch) kind() types.PatchType {
	if p.Status != nil && p.Status.Conditions != nil {
		return types.StrategicMergePatchType
	}
	return types.MergePatchType
}

// urgent reports whether the patch must not be delayed, however often it has been
// made. A late condition would let pods onto a Node without a route, and an old
// missing-since annotation would cut a later grace period short.
func (p mergePatch) urgent() bool {
	missingSince, changed := p.Metadata.Annotations[sharding.MissingSinceAnnotation]
	return changed && missingSince == nil || p.Status != nil && p.Status.Conditions != nil
}

func (p mergePatch) empty() bool {
	return len(p.Metadata.Labels) == 0 && len(p.Metadata.Annotations) == 0 && p.Spec == specPatch{}
}

func diff(from, to *v1.Node) mergePatch {
	patch := mergePatch{Metadata: metadataPatch{
		Labels:      diffMap(from.Labels, to.Labels),
		Annotations: diffMap(from.Annotations, to.Annotations),
	}}
	if from.Spec.ProviderID != to.Spec.ProviderID {
		patch.Spec.ProviderID = to.Spec.ProviderID
	}
	if !equality.Semantic.DeepEqual(from.Spec.Taints, to.Spec.Taints) {
		patch.Spec.Taints = &to.Spec.Taints
	}
	if !slices.Equal(from.Spec.PodCIDRs, to.Spec.PodCIDRs) {
		patch.Spec.PodCIDR = to.Spec.PodCIDR
		patch.Spec.PodCIDRs = &to.Spec.PodCIDRs
	}
	return patch
}

// diffMap marks a key for removal with nil.
func diffMap(from, to map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key, value := range to {
		if old, had := from[key]; !had || old != value {
			changes[key] = &value
		}
	}
	for key := range from {
		if _, kept := to[key]; !kept {
			changes[key] = nil
		}
	}
	return changes
}

// applyTo returns what the API server would make of node.
func (p mergePatch) applyTo(node *v1.Node) *v1.Node {
	node = p.applyToBody(node.DeepCopy())
	node.Labels = patchMap(node.Labels, p.Metadata.Labels)
	node.Annotations = patchMap(node.Annotations, p.Metadata.Annotations)
	return node
}

// applyToBody is applyTo for the spec and the status. The result shares the rest with node.
func (p mergePatch) applyToBody(node *v1.Node) *v1.Node {
	node = new(*node)
	node.Spec.ProviderID = cmp.Or(p.Spec.ProviderID, node.Spec.ProviderID)
	if p.Spec.Taints != nil {
		node.Spec.Taints = *p.Spec.Taints
	}
	if p.Spec.PodCIDRs != nil {
		node.Spec.PodCIDR = p.Spec.PodCIDR
		node.Spec.PodCIDRs = *p.Spec.PodCIDRs
	}
	if p.Status == nil {
		return node
	}
	if p.Status.Addresses != nil {
		node.Status.Addresses = p.Status.Addresses
	}
	for _, condition := range p.Status.Conditions {
		replaced := func(c v1.NodeCondition) bool { return c.Type == condition.Type }
		node.Status.Conditions = append(slices.DeleteFunc(slices.Clone(node.Status.Conditions), replaced), condition)
	}
	return node
}

func patchMap(values map[string]string, changes map[string]*string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	for key, value := range changes {
		if value == nil {
			delete(values, key)
		} else {
			values[key] = *value
		}
	}
	return values
}
