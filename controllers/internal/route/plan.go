package route

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
)

// slot is one destination in one table. Changes of different slots do not depend on each other.
type slot struct {
	table       string
	destination netip.Prefix
}

func (s slot) String() string { return s.destination.String() + " in " + s.table }

// need is a route that one of the shard's Nodes should have.
type need struct {
	slot
	target providers.Target

	// existing is the route that has the destination now, if any.
	existing *providers.Route
	state    needState

	// obstacle says why the need is obstructed.
	obstacle error
}

type needState int

const (
	met needState = iota
	// toCreate includes replacing the existing route.
	toCreate
	// pending means that the cloud has yet to put the route into effect.
	pending
	// obstructed means that somebody else's route, or another Node, has the destination.
	obstructed
	// suspended means that the machine is not up to take a route.
	suspended
)

// tableRoute is an existing route and its table.
type tableRoute struct {
	table string
	route providers.Route
}

type plan struct {
	needs []need

	// removals are the shard's routes that no Node needs.
	removals []tableRoute

	// unproven are routes that no Node needs and that may be the shard's. They are only reported.
	unproven []tableRoute

	// contests says, by name, why a Node's podCIDR is in doubt although it may get its routes.
	contests map[string]string
}

// plan compares the tables with the Nodes.
func (w *world) plan(tables []providers.RouteTable) plan {
	p := plan{contests: map[string]string{}}
	destinations := slices.SortedFunc(maps.Keys(w.own), netip.Prefix.Compare)
	winners := map[netip.Prefix]nodestate.Status{}
	for _, destination := range destinations {
		winners[destination] = w.winner(destination, tables)
	}
	for _, table := range tables {
		existing := existingRoutes(table, winners)
		for i, route := range table.Routes {
			if existing[route.Destination] == &table.Routes[i] {
				continue
			}
			switch w.claimTo(route) {
			case deletable:
				p.removals = append(p.removals, tableRoute{table.ID, route})
			case doubtful:
				p.unproven = append(p.unproven, tableRoute{table.ID, route})
			case untouchable:
			}
		}
		for _, destination := range destinations {
			for _, status := range w.own[destination] {
				n := need{slot: slot{table.ID, destination}, target: providers.Target{Node: status.Node, ID: status.ID}, existing: existing[destination]}
				n.state, n.obstacle = w.stateOf(status, winners[destination], n)
				p.needs = append(p.needs, n)
			}
		}
	}
	for _, destination := range destinations {
		if rival := w.rivalFor(destination); rival != nil && rival.Name != winners[destination].Node.Name {
			p.contests[winners[destination].Node.Name] = fmt.Sprintf("its podCIDR %s overlaps that of Node %s", destination, rival.Name)
		}
	}
	return p
}

// existingRoutes returns the route that each needed destination has. Of several, it
// prefers one that leads to the Node.
func existingRoutes(table providers.RouteTable, winners map[netip.Prefix]nodestate.Status) map[netip.Prefix]*providers.Route {
	existing := map[netip.Prefix]*providers.Route{}
	for i, route := range table.Routes {
		rival := existing[route.Destination]
		if winner, needed := winners[route.Destination]; needed && (rival == nil || !leadsTo(*rival, winner)) {
			existing[route.Destination] = &table.Routes[i]
		}
	}
	return existing
}

// winner returns the Node that gets a podCIDR which the shard's Nodes have: the one
// that a live route leads to. Failing that it is the oldest, which may be another provider's.
func (w *world) winner(destination netip.Prefix, tables []providers.RouteTable) nodestate.Status {
	claimants := slices.Concat(w.own[destination], w.othersOverlapping(destination))
	if len(claimants) == 1 {
		return claimants[0]
	}
	for _, status := range w.own[destination] {
		live := func(route providers.Route) bool {
			return route.Destination == destination && !route.Blackhole && leadsTo(route, status)
		}
		if slices.ContainsFunc(tables, func(table providers.RouteTable) bool { return slices.ContainsFunc(table.Routes, live) }) {
			return status
		}
	}
	return slices.MinFunc(claimants, olderFirst)
}

func olderFirst(a, b nodestate.Status) int {
	return cmp.Or(a.Node.CreationTimestamp.Compare(b.Node.CreationTimestamp.Time), cmp.Compare(a.Node.Name, b.Node.Name))
}

// rivalFor returns a Node that the shard does not own, and whose podCIDR overlaps destination, or nil.
func (w *world) rivalFor(destination netip.Prefix) *v1.Node {
	if rivals := w.othersOverlapping(destination); len(rivals) > 0 {
		return rivals[0].Node
	}
	return nil
}

func (w *world) stateOf(status, winner nodestate.Status, n need) (needState, error) {
	existing := n.existing
	leadsThere := existing != nil && leadsTo(*existing, status)
	switch {
	case winner.Node.Name != status.Node.Name:
		return obstructed, fmt.Errorf("its podCIDR %s overlaps that of Node %s, which had it first", n.destination, winner.Node.Name)
	case leadsThere && existing.Pending:
		return pending, nil
	case leadsThere && !existing.Blackhole && existing.Failure == nil:
		return met, nil
	case down(status), !status.Proven(), leadsThere && existing.Blackhole && status.Observation.State != providers.Running:
		// The route of a stopped machine is a blackhole, and mends itself when it starts.
		return suspended, nil
	case existing == nil, leadsThere, w.claimTo(*existing) == deletable:
		return toCreate, nil
	}
	return obstructed, fmt.Errorf("%s already has a route to %s, which is not this shard's to replace", n.table, n.destination)
}

func down(status nodestate.Status) bool {
	return status.Observation.State != providers.Running && status.Observation.State != providers.Unknown
}

// leadsTo reports whether the route sends traffic to the Node's machine.
func leadsTo(route providers.Route, status nodestate.Status) bool {
	if route.Machine != status.ID && (route.Machine != "" || route.Node != status.Node.Name) {
		return false
	}
	return hasAll(status.Node, route.Addresses) && (!route.NameOnly || route.Machine != "" || madeFor(route, status.Node))
}

// madeFor reports whether something other than a name ties the route to the Node.
func madeFor(route providers.Route, node *v1.Node) bool {
	return route.NodeUID != "" && route.NodeUID == node.UID || len(route.Addresses) > 0 && hasAll(node, route.Addresses)
}

func hasAll(node *v1.Node, addresses []string) bool {
	return !slices.ContainsFunc(addresses, func(address string) bool {
		return !slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == address })
	})
}
