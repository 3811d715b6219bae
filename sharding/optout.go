package sharding

import v1 "k8s.io/api/core/v1"

// OptOutLabel returns the key of the label by which an operator keeps cloud
// controllers away from the Node, or "" if it has none. The labels that other
// providers' CCMs honour count as well as [IgnoreLabel].
func (Shard) OptOutLabel(node *v1.Node) string {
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
