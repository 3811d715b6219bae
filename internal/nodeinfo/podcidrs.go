package nodeinfo

import (
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// PodCIDRs returns the Node's podCIDRs, without host bits.
func PodCIDRs(node *v1.Node) []netip.Prefix { return ParseCIDRs(node.Spec.PodCIDRs) }

// ParseCIDRs returns those of the texts that are CIDRs, without host bits.
func ParseCIDRs(texts []string) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	return prefixes
}

// JoinCIDRs writes prefixes as flags take them: separated by commas.
func JoinCIDRs(prefixes []netip.Prefix) string {
	texts := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		texts[i] = prefix.String()
	}
	return strings.Join(texts, ",")
}
