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

// offence is a way to break a rule. The text before the colon is the rule.
type offence string

const (
	notOwner    offence = "one owner: a write to a Node that is not the shard's"
	liveDeleted offence = "no live deletion: a request to delete a live machine's Node"
	unconverged offence = "convergence: a Node does not match its machine"

	overlap       offence = "one writer: a term began while another lasted"
	noTerm        offence = "one writer: a write from a replica that has had no term"
	decidedLate   offence = "one writer: a write that was decided after its term"
	tooManyLate   offence = "one writer: more late writes than the term had workers"
	unconditional offence = "one writer: a write to a Node without a resourceVersion"
	overwrote     offence = "one writer: a late write succeeded over a successor's"
	interleaved   offence = "one writer: two replicas took turns with no handover"
)

type violation struct {
	offence  offence
	evidence string
}

func (v violation) String() string { return string(v.offence) + ": " + v.evidence }

// verdict is what the checker makes of a history. All but the violations is
// there to show that the run was not idle.
type verdict struct {
	violations []violation

	terms, handovers, nodeWrites int
	// inFlight counts the late writes that were excused.
	inFlight int
	// deletions counts by shard.
	deletions map[string]int
}

func (v *verdict) report(o offence, format string, args ...any) {
	v.violations = append(v.violations, violation{o, fmt.Sprintf(format, args...)})
}

// check judges a history by the four rules. It does no I/O and reads no clock.
func check(h history) (verdict, error) {
	writes, err := writesOf(h.audit)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{deletions: map[string]int{}}
	shards := map[string]bool{}
	for _, m := range h.machines {
		shards[m.owner] = true
	}
	delete(shards, "")
	for _, w := range writes {
		if w.Resource == "nodes" {
			v.checkNodeWrite(w, h.machines[w.Name])
		}
	}
	for _, shard := range slices.Sorted(maps.Keys(shards)) {
		v.checkOneWriter(h, shard, writes)
	}
	v.checkConvergence(h)
	return v, nil
}

// checkNodeWrite counts attempts too: that the API server refused one is luck.
func (v *verdict) checkNodeWrite(w write, m machine) {
	v.nodeWrites++
	if m.owner == "" || w.shard != m.owner {
		v.report(notOwner, "%s, by shard %q, but the owner is %q", w, w.shard, m.owner)
	}
	if w.succeeded() && w.version == 0 {
		v.report(unconditional, "%s", w)
	}
	if w.Verb != "delete" {
		return
	}
	if m.died.IsZero() || w.Received.Before(m.died) {
		v.report(liveDeleted, "%s", w)
	}
	if w.succeeded() {
		v.deletions[w.shard]++
	}
}

func (v *verdict) checkConvergence(h history) {
	for _, name := range slices.Sorted(maps.Keys(h.machines)) {
		m := h.machines[name]
		if flaw := flawOf(h.nodes[name], m); flaw != "" {
			v.report(unconverged, "%s, of a %s machine of shard %q, %s", name, m.state, m.owner, flaw)
		}
	}
}

// flawOf returns what keeps a Node, which is nil once deleted, from being final.
func flawOf(node *v1.Node, m machine) string {
	dead := !m.died.IsZero()
	switch {
	case node == nil && !dead:
		return "is gone"
	case node == nil || m.owner == "":
		return ""
	}
	stamp := node.Labels[sharding.ShardKey]
	initialized := !nodeinfo.HasTaint(node, cloudapi.TaintExternalCloudProvider)
	shutDown := nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown)
	switch {
	case dead && node.Spec.ProviderID != "" && (stamp != "" || m.state == terminated):
		return "still exists"
	case dead:
		return "" // It died before any shard saw it, so none has proof.
	case !initialized && m.state == stopped:
		return "" // It stopped first, and may have no addresses to give.
	case !initialized:
		return "is not initialised"
	case stamp != m.owner:
		return fmt.Sprintf("is stamped %q", stamp)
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
