package sharding

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

// OptOutLabel returns the key of the label by which an operator keeps the shard
// away from the Node, or "" if it has none.
//
// A label that names a vendor binds only a shard of that vendor. In a mixed
// cluster, it is there to keep that vendor's CCM from the other clouds' Nodes.
func (s Shard) OptOutLabel(node *v1.Node) string {
	const (
		everyCCM = "service.beta.kubernetes.io/exclude-node"
		azure    = "kubernetes.azure.com/managed"
		gke      = "components.gke.io/gke-unmanaged-node"
		alibaba  = "service.alibabacloud.com/exclude-node"
	)
	has := func(key string) bool {
		_, set := node.Labels[key]
		return set
	}
	switch {
	case nodeinfo.FlagOf(node, IgnoreLabel).On():
		return IgnoreLabel
	case has(everyCCM):
		return everyCCM
	case strings.EqualFold(node.Labels[azure], "false") && s.isOf("azure"):
		return azure
	case strings.EqualFold(node.Labels[gke], "true") && s.isOf("gce"):
		return gke
	case has(alibaba) && (s.isOf("alicloud") || s.isOf("alibaba")):
		return alibaba
	}
	return ""
}

// isOf reports whether the shard's type has the vendor's name, or serves its scheme.
func (s Shard) isOf(vendor string) bool {
	return s.Type.Name == vendor || slices.Contains(s.Type.Schemes, vendor)
}
