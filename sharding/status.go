package sharding

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

// ShardStatus is what a shard's leader writes on the shard's Lease, so that
// other shards know which Nodes it serves.
type ShardStatus struct {
	// Schemes are the providerID schemes of the shard's type, and those that it keeps.
	Schemes []string

	Scopes Scopes

	// Selector is the value of --node-selector. Nil selects every Node.
	Selector labels.Selector

	// Static is true if the shard's machines are in no cloud.
	Static bool

	// PodCIDRs is the value of --pod-cidr.
	PodCIDRs []netip.Prefix
}

// Serves reports whether the shard serves one of these schemes. A shard that
// has published none is assumed to serve any.
func (s ShardStatus) Serves(schemes []string) bool {
	return len(s.Schemes) == 0 || slices.ContainsFunc(schemes, func(scheme string) bool { return slices.Contains(s.Schemes, scheme) })
}

// ReadShardStatus reads a Lease's annotations. The Selector is never nil.
//
// A damaged value reads as unset. That is the safe reading: an unset value
// gives no other shard a reason to take a Node.
func ReadShardStatus(annotations map[string]string) ShardStatus {
	status := ShardStatus{Selector: labels.Everything(), Static: annotations[staticAnnotation] == "true"}
	if schemes := annotations[schemesAnnotation]; schemes != "" {
		status.Schemes = strings.Split(schemes, ",")
	}
	var scopes Scopes
	if err := json.Unmarshal([]byte(annotations[ScopesAnnotation]), &scopes); err == nil {
		status.Scopes = scopes
	}
	if selector, err := labels.Parse(annotations[selectorAnnotation]); err == nil {
		status.Selector = selector
	}
	status.PodCIDRs = nodeinfo.ParseCIDRs(strings.Split(annotations[podCIDRsAnnotation], ","))
	return status
}

// Write puts the status into a Lease's annotations.
func (s ShardStatus) Write(annotations map[string]string) {
	scopes, _ := json.Marshal(s.Scopes) // A map of strings always encodes.
	annotations[ScopesAnnotation] = string(scopes)
	annotations[schemesAnnotation] = strings.Join(s.Schemes, ",")
	annotations[selectorAnnotation] = ""
	if s.Selector != nil {
		annotations[selectorAnnotation] = s.Selector.String()
	}
	delete(annotations, staticAnnotation)
	if s.Static {
		annotations[staticAnnotation] = "true"
	}
	delete(annotations, podCIDRsAnnotation)
	if len(s.PodCIDRs) > 0 {
		annotations[podCIDRsAnnotation] = nodeinfo.JoinCIDRs(s.PodCIDRs)
	}
}
