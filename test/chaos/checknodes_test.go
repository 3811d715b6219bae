package chaos

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
)

// checkNodeWrite counts attempts too: that the API server refused one is luck.
func (r *result) checkNodeWrite(w write, m machine) {
	r.nodeWrites++
	if m.owner == "" || w.shard != m.owner {
		r.report(notOwner, "%s, by shard %q, but the owner is %q", w, w.shard, m.owner)
	}
	if w.succeeded() && w.version == 0 {
		r.report(unconditional, "%s", w)
	}
	if w.Verb != "delete" {
		return
	}
	if m.died.IsZero() || w.Received.Before(m.died) {
		r.report(liveDeleted, "%s", w)
	}
	if w.succeeded() {
		r.deletions[w.shard]++
	}
}

func (r *result) checkFinalNodes(h history) {
	for _, name := range slices.Sorted(maps.Keys(h.machines)) {
		m := h.machines[name]
		if flaw := flawOfNode(h.nodes[name], m); flaw != "" {
			r.report(nodeUnconverged, "%s, of a %s machine of shard %q, %s", name, m.state, m.owner, flaw)
		}
	}
}

// flawOfNode returns what keeps a Node, which is nil once deleted, from being final.
func flawOfNode(node *v1.Node, m machine) string {
	dead := !m.died.IsZero()
	switch {
	case node == nil && !dead:
		return "is gone"
	case node == nil || m.owner == "":
		return ""
	}
	owner := node.Labels[sharding.ShardKey]
	initialized := !nodeinfo.HasTaint(node, cloudapi.TaintExternalCloudProvider)
	shutDown := nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown)
	switch {
	case dead && node.Spec.ProviderID != "" && (owner != "" || m.state == terminated):
		return "still exists"
	case dead:
		return "" // It died before any shard saw it, so none has proof.
	case !initialized && m.state == stopped:
		return "" // It stopped first, and may have no addresses to give.
	case !initialized:
		return "is not initialised"
	case owner != m.owner:
		return fmt.Sprintf("is recorded as owned by %q", owner)
	case node.Spec.ProviderID != m.providerID:
		return fmt.Sprintf("has the providerID %q", node.Spec.ProviderID)
	case node.Annotations[sharding.MissingSinceAnnotation] != "":
		return "is marked missing"
	case m.state == running && len(node.Status.Addresses) == 0:
		return "has no addresses"
	case m.state == stopped && !shutDown:
		return "lacks the shutdown taint"
	case shutDown && nodeinfo.ReadinessOf(node).Ready:
		return "is Ready and has the shutdown taint"
	}
	return ""
}
