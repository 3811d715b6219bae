package nodestore

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

const deletionDescription = "delete the Node"

// describe says what the patch does to node, for the log and for a dry run's
// plan. It leaves out timestamps, so that both say the same.
func (p mergePatch) describe(node *v1.Node) string {
	var parts []string
	if p.Spec.ProviderID != "" {
		parts = append(parts, "set providerID "+p.Spec.ProviderID)
	}
	if p.Spec.PodCIDRs != nil {
		parts = append(parts, "set podCIDRs "+strings.Join(*p.Spec.PodCIDRs, ","))
	}
	parts = append(parts, describeMap("label", p.Metadata.Labels)...)
	parts = append(parts, describeMap("annotation", p.Metadata.Annotations)...)
	if p.Spec.Taints != nil {
		parts = append(parts, describeTaints("add", *p.Spec.Taints, node.Spec.Taints)...)
		parts = append(parts, describeTaints("remove", node.Spec.Taints, *p.Spec.Taints)...)
	}
	if p.Status != nil {
		parts = append(parts, p.Status.describe()...)
	}
	return strings.Join(parts, ", ")
}

func describeMap(kind string, changes map[string]*string) []string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		value := changes[key]
		switch {
		case value == nil:
			parts = append(parts, "remove "+kind+" "+key)
		case key == sharding.MissingSinceAnnotation:
			parts = append(parts, "set "+kind+" "+key)
		default:
			parts = append(parts, "set "+kind+" "+key+"="+*value)
		}
	}
	return parts
}

func describeTaints(verb string, taints, except []v1.Taint) []string {
	var parts []string
	for _, taint := range taints {
		if !slices.ContainsFunc(except, func(t v1.Taint) bool { return t.Key == taint.Key }) {
			parts = append(parts, verb+" taint "+taint.Key)
		}
	}
	return parts
}

func (p statusPatch) describe() []string {
	var parts []string
	if p.Addresses != nil {
		text := "set addresses"
		for _, address := range p.Addresses {
			text += " " + string(address.Type) + "=" + address.Address
		}
		parts = append(parts, text)
	}
	for _, condition := range p.Conditions {
		parts = append(parts, "set condition "+string(condition.Type)+"="+string(condition.Status))
	}
	return parts
}
