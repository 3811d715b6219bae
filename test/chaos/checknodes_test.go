package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// checkNodeWrite counts attempts too: that the API server refused one is luck.
func (r *result) checkNodeWrite(w write, m machine) {
	r.nodeWrites++
	// The static shard's selector fits every Node, so it may take one that no cloud has a machine for.
	leftOver := w.shard == static && m.joinedWithoutID && !m.died.IsZero() && w.Received.After(m.died)
	if m.owner == "" || w.shard != m.owner && !leftOver {
		r.report(notOwner, "%s, by shard %q, but the owner is %q", w, w.shard, m.owner)
	}
	if w.succeeded() && w.version == 0 {
		r.report(unconditional, "%s", w)
	}
	if slices.ContainsFunc(w.taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService }) {
		r.outOfService++
		if m.firstStopped.IsZero() && m.died.IsZero() || w.Received.Before(cmp.Or(m.firstStopped, m.died)) {
			r.report(outOfServiceOnAGuess, "%s", w)
		}
	}
	if w.Verb != "delete" {
		return
	}
	if m.died.IsZero() || w.Received.Before(m.died) || w.shard == static {
		r.report(liveDeleted, "%s", w)
	}
	if w.succeeded() {
		r.deletions[w.shard]++
	}
}

// checkPodCIDRs follows each podCIDR that a shard has given out. All are of one size.
func (r *result) checkPodCIDRs(audit []cluster.AuditEntry, writes []write) {
	deleted := map[string]time.Time{}
	for _, entry := range audit {
		if entry.Resource == "nodes" && entry.Verb == "delete" && entry.Code/100 == 2 {
			deleted[entry.Name] = entry.Received
		}
	}
	holders := map[string]string{}
	for _, w := range writes {
		if !w.succeeded() {
			continue
		}
		for _, podCIDR := range w.podCIDRs {
			r.podCIDRsGiven++
			holder, held := holders[podCIDR]
			if gone, isGone := deleted[holder]; held && (!isGone || gone.After(w.Received)) {
				r.report(podCIDRGivenTwice, "%s, though %s has %s", w, holder, podCIDR)
			}
			holders[podCIDR] = w.Name
		}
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
	switch {
	case dead && owner == static:
		return "" // Only an operator deletes it.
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
	case owner == static && len(node.Spec.PodCIDRs) == 0:
		return "has no podCIDR"
	}
	return flawOfTaints(node, m)
}

func flawOfTaints(node *v1.Node, m machine) string {
	shutDown := nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown)
	outOfService := nodeinfo.HasTaint(node, v1.TaintNodeOutOfService)
	switch {
	case m.state == stopped && !shutDown:
		return "lacks the shutdown taint"
	case shutDown && nodeinfo.ReadinessOf(node).Ready:
		return "is Ready and has the shutdown taint"
	case outOfService != (m.state == stopped && slices.Contains(outOfServiceShards, m.owner)):
		return fmt.Sprintf("has the out-of-service taint: %t", outOfService)
	}
	return ""
}
