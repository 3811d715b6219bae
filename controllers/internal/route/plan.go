package route

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// need is a route that one of the shard's Nodes should have in one table.
type need struct {
	table       string
	destination netip.Prefix
	target      providers.Target

	// existing is the route that has the destination now, if any.
	existing *providers.Route
	state    needState
}

type needState int

const (
	met needState = iota
	// toCreate includes deleting the existing route first.
	toCreate
	// obstructed means that somebody else's route has the destination.
	obstructed
	// suspended means that the machine is not up to take a route.
	suspended
)

// removal is a route of the shard's that no Node needs.
type removal struct {
	table string
	route providers.Route
}

type plan struct {
	needs    []need
	removals []removal
}

// world is the Nodes of every provider, arranged to decide about routes.
type world struct {
	clusterCIDRs []netip.Prefix

	// own maps the podCIDRs of the shard's Nodes to them. others holds the rest,
	// those of Nodes that are not decided yet included.
	own    map[netip.Prefix]nodestate.Status
	others []netip.Prefix

	// machineOwned and nameOwned have a key for every Node.
	machineOwned, nameOwned map[string]bool

	// sizes has the prefix lengths of podCIDRs, by the length of their addresses.
	sizes map[int][]int
}

func podCIDRs(node *v1.Node) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range node.Spec.PodCIDRs {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	return prefixes
}

func newWorld(t providers.Type, clusterCIDRs []netip.Prefix, statuses []nodestate.Status) *world {
	w := &world{
		clusterCIDRs: clusterCIDRs,
		own:          map[netip.Prefix]nodestate.Status{},
		machineOwned: map[string]bool{},
		nameOwned:    map[string]bool{},
		sizes:        map[int][]int{},
	}
	// Should two Nodes have one podCIDR, the same one must win every time.
	slices.SortFunc(statuses, func(a, b nodestate.Status) int { return cmp.Compare(b.Node.Name, a.Node.Name) })
	for _, status := range statuses {
		owned := status.Relation == sharding.Owned
		w.nameOwned[status.Node.Name] = owned
		if id, err := t.ParseID(status.Node.Spec.ProviderID); err == nil {
			w.machineOwned[id] = w.machineOwned[id] || owned
		}
		for _, prefix := range podCIDRs(status.Node) {
			if family := prefix.Addr().BitLen(); !slices.Contains(w.sizes[family], prefix.Bits()) {
				w.sizes[family] = append(w.sizes[family], prefix.Bits())
			}
			if owned {
				w.own[prefix] = status
			} else {
				w.others = append(w.others, prefix)
			}
		}
	}
	return w
}

// plan compares the tables with the Nodes.
func (w *world) plan(tables []providers.RouteTable) plan {
	var p plan
	destinations := slices.SortedFunc(maps.Keys(w.own), netip.Prefix.Compare)
	for _, table := range tables {
		existing := map[netip.Prefix]*providers.Route{}
		for i, route := range table.Routes {
			rival := existing[route.Destination]
			if status, needed := w.own[route.Destination]; needed && (rival == nil || !leadsTo(*rival, status)) {
				existing[route.Destination] = &table.Routes[i]
			}
		}
		for i, route := range table.Routes {
			if existing[route.Destination] != &table.Routes[i] && w.deletable(route) {
				p.removals = append(p.removals, removal{table: table.ID, route: route})
			}
		}
		for _, destination := range destinations {
			status := w.own[destination]
			p.needs = append(p.needs, need{
				table:       table.ID,
				destination: destination,
				target:      providers.Target{Node: status.Node, ID: status.ID},
				existing:    existing[destination],
				state:       w.stateOf(status, existing[destination]),
			})
		}
	}
	return p
}

func (w *world) stateOf(status nodestate.Status, existing *providers.Route) needState {
	leadsThere := existing != nil && leadsTo(*existing, status)
	switch {
	case leadsThere && !existing.Blackhole:
		return met
	case down(status), leadsThere && status.Observation.State != providers.Running:
		// The route of a stopped machine is a blackhole, and mends itself when it starts.
		return suspended
	case existing == nil, w.deletable(*existing):
		return toCreate
	}
	return obstructed
}

func down(status nodestate.Status) bool {
	return status.Observation.State != providers.Running && status.Observation.State != providers.Unknown
}

func leadsTo(route providers.Route, status nodestate.Status) bool {
	if route.Machine != status.ID && (route.Machine != "" || route.Node != status.Node.Name) {
		return false
	}
	return !slices.ContainsFunc(route.Addresses, func(address string) bool {
		return !slices.ContainsFunc(status.Node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == address })
	})
}

// deletable reports whether a route is provably the shard's, and can carry no
// traffic of anybody else's.
func (w *world) deletable(route providers.Route) bool {
	destination := route.Destination
	inCluster := slices.ContainsFunc(w.clusterCIDRs, func(cidr netip.Prefix) bool {
		return cidr.Bits() <= destination.Bits() && cidr.Contains(destination.Addr())
	})
	if !inCluster || slices.ContainsFunc(w.others, destination.Overlaps) {
		return false
	}
	widest, narrowest := w.podCIDRSizes(destination)
	if destination.Bits() < widest {
		return false
	}

	machineOwned, machineHasNode := w.machineOwned[route.Machine]
	nameOwned, nameHasNode := w.nameOwned[route.Node]
	switch {
	case machineHasNode && !machineOwned, nameHasNode && !nameOwned:
		return false
	case route.Tagged:
		return true
	case destination.Bits() > narrowest:
		return false // No controller makes a route to part of a podCIDR.
	}
	return machineOwned || nameOwned || route.ClusterMachine || route.Blackhole
}

// podCIDRSizes falls back on the allocator's defaults while no Node shows them.
func (w *world) podCIDRSizes(like netip.Prefix) (widest, narrowest int) {
	if sizes := w.sizes[like.Addr().BitLen()]; len(sizes) > 0 {
		return slices.Min(sizes), slices.Max(sizes)
	}
	if like.Addr().Is4() {
		return 24, 24
	}
	return 64, 64
}
