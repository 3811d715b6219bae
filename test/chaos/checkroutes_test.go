package chaos

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// patientListings is how many listings without a route a leader may be given
// before it must have tried to mend the route or the Node's mark.
const patientListings = 3

// interval ends at forever if it has not ended.
type interval struct{ from, to time.Time }

var forever = time.Unix(1<<40, 0)

func (i interval) empty() bool { return !i.from.Before(i.to) }

func (i interval) within(other interval) interval {
	if other.from.After(i.from) {
		i.from = other.from
	}
	if other.to.Before(i.to) {
		i.to = other.to
	}
	return i
}

// gap is a time for which a machine certainly had no route.
type gap struct {
	interval
	// creator made the route that remover took away. Both are nil before the first route.
	creator, remover *cloudCall
}

// routedNode is a Node that has a podCIDR, with the writes of its condition.
type routedNode struct {
	machine
	name   string
	writes []write
}

func (r *result) checkRoutes(h history, terms termsByShard, writes []write) {
	effects := effectsOf(h.calls)
	for _, name := range slices.Sorted(maps.Keys(h.machines)) {
		n := routedNode{machine: h.machines[name], name: name}
		if n.podCIDR == "" {
			continue
		}
		for _, w := range writes {
			if w.Name == name && w.networkUnavailable != "" {
				n.writes = append(n.writes, w)
			}
		}
		for _, g := range n.gaps(effects) {
			r.checkGap(n, g, h.calls, terms[n.owner])
		}
	}
}

// gaps leaves out the time after the machine's death.
func (n routedNode) gaps(effects []*cloudCall) []gap {
	gaps := []gap{{interval: interval{to: forever}}}
	var creator *cloudCall
	for _, call := range effects {
		if slices.ContainsFunc(call.deleted, n.routedBy) {
			gaps = append(gaps, gap{interval{call.applied, forever}, creator, call})
		}
		if slices.ContainsFunc(call.created, n.routedBy) {
			creator = call
			last := &gaps[len(gaps)-1]
			last.interval = last.within(interval{to: call.reached})
		}
	}
	if !n.died.IsZero() {
		for i := range gaps {
			gaps[i].interval = gaps[i].within(interval{to: n.died})
		}
	}
	return slices.DeleteFunc(gaps, func(g gap) bool { return g.remover != nil && !n.died.IsZero() && g.from.After(n.died) })
}

// marks returns the times for which the Node was certainly marked routed.
func (n routedNode) marks() []interval {
	var marks []interval
	marked := false
	for _, w := range n.writes {
		switch {
		case !marked && w.networkUnavailable == v1.ConditionFalse && w.succeeded():
			marked = true
			marks = append(marks, interval{w.Completed, forever})
		case marked && w.networkUnavailable != v1.ConditionFalse && !w.refused():
			marked = false
			marks[len(marks)-1].to = w.Received
		}
	}
	return marks
}

// checkGap tolerates one thing. EC2 deletes a route by its destination alone, so
// a write that was meant for an older route can hit a new one. The sender then
// had not been shown the new route, and the owner must notice the loss.
func (r *result) checkGap(n routedNode, g gap, calls []*cloudCall, terms []*term) {
	switch {
	case g.remover == nil:
	case !wasShown(g.remover, g.creator, calls):
		r.excusedRemovals++
	case g.remover.shard != n.owner:
		r.report(otherShard, "%s, removed the route of Node %s, of shard %s", g.remover, n.name, n.owner)
	default:
		r.report(routeRemoved, "%s, removed the route of Node %s", g.remover, n.name)
	}
	for _, mark := range n.marks() {
		untrue := mark.within(g.interval)
		switch {
		case untrue.empty():
		case g.remover == nil:
			r.report(neverRouted, "Node %s, at %s", n.name, clock(untrue.from))
		default:
			for _, t := range terms {
				r.checkNoticed(n, untrue.within(interval{t.start, t.end}), t, calls)
			}
		}
	}
}

// wasShown reports whether, before it sent a write, its sender had listed the
// routes as they were after another write.
func wasShown(write, earlier *cloudCall, calls []*cloudCall) bool {
	return slices.ContainsFunc(calls, func(c *cloudCall) bool {
		return c.replica == write.replica && c.shard == write.shard && c.listedWithin(interval{earlier.applied, write.sent})
	})
}

func (c *cloudCall) listedWithin(i interval) bool {
	return c.listsRoutes && c.answered && c.sent.After(i.from) && c.ended.Before(i.to)
}

// checkNoticed looks at a part of one term in which the Node's mark was untrue.
func (r *result) checkNoticed(n routedNode, untrue interval, t *term, calls []*cloudCall) {
	if untrue.empty() {
		return
	}
	listings := 0
	for _, c := range calls {
		if c.shard != n.owner || !t.heldBy(c.replica) {
			continue
		}
		if c.listedWithin(untrue) {
			listings++
		}
		underWay := c.sent.Before(untrue.to) && (c.ended.IsZero() || c.ended.After(untrue.from))
		if underWay && (slices.Contains(c.names, n.podCIDR) || slices.Contains(c.names, n.hop)) {
			return
		}
	}
	triedToUnmark := slices.ContainsFunc(n.writes, func(w write) bool {
		return w.networkUnavailable != v1.ConditionFalse && !w.Received.Before(untrue.from) && !w.Received.After(untrue.to)
	})
	if listings >= patientListings && !triedToUnmark {
		r.report(unnoticed, "%s got %d listings without the route of Node %s since %s", t.user, listings, n.name, clock(untrue.from))
	}
}

// checkFinalRoutes wants a route for each live Node. checkFinalObjects wants no other.
func (r *result) checkFinalRoutes(h history) {
	for _, name := range slices.Sorted(maps.Keys(h.machines)) {
		m, node := h.machines[name], h.nodes[name]
		switch {
		case m.podCIDR == "" || !m.died.IsZero() || node == nil:
		case !slices.ContainsFunc(h.objects, m.routedBy):
			r.report(routeUnconverged, "Node %s has no route from %s to %s", name, m.podCIDR, m.hop)
		case networkUnavailable(node.Status.Conditions) != v1.ConditionFalse:
			r.report(routeUnconverged, "Node %s is not marked routed", name)
		}
	}
}
