package route

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// world is the Nodes of every provider, arranged to decide about routes.
type world struct {
	clusterCIDRs []netip.Prefix

	// own maps the podCIDRs of the shard's Nodes to them. others has the rest,
	// those of Nodes whose owner is not known yet included.
	own, others map[netip.Prefix][]nodestate.Status

	ownNodes, otherNodes []*v1.Node

	// machineOwned and nameOwned have a key for every Node.
	machineOwned, nameOwned map[string]bool

	// sizes has the prefix lengths of podCIDRs, by the length of their addresses.
	sizes map[int][]int

	// former reports whether a route led to one of the shard's Nodes earlier in this term.
	former func(providers.Route) bool
}

func newWorld(t providers.Type, clusterCIDRs []netip.Prefix, statuses []nodestate.Status) *world {
	w := &world{
		clusterCIDRs: clusterCIDRs,
		own:          map[netip.Prefix][]nodestate.Status{},
		others:       map[netip.Prefix][]nodestate.Status{},
		machineOwned: map[string]bool{},
		nameOwned:    map[string]bool{},
		sizes:        map[int][]int{},
		former:       func(providers.Route) bool { return false },
	}
	slices.SortFunc(statuses, olderFirst)
	for _, status := range statuses {
		owned := status.Relation == sharding.Owned
		w.nameOwned[status.Node.Name] = owned
		if id, err := t.ParseID(status.Node.Spec.ProviderID); err == nil {
			w.machineOwned[id] = w.machineOwned[id] || owned
		}
		byPrefix := w.others
		if owned {
			byPrefix = w.own
			w.ownNodes = append(w.ownNodes, status.Node)
		} else {
			w.otherNodes = append(w.otherNodes, status.Node)
		}
		for _, prefix := range nodeinfo.PodCIDRs(status.Node) {
			byPrefix[prefix] = append(byPrefix[prefix], status)
			if family := prefix.Addr().BitLen(); !slices.Contains(w.sizes[family], prefix.Bits()) {
				w.sizes[family] = append(w.sizes[family], prefix.Bits())
			}
		}
	}
	return w
}

// othersOverlapping returns the Nodes that the shard does not own, and whose podCIDR overlaps destination.
func (w *world) othersOverlapping(destination netip.Prefix) []nodestate.Status {
	if widest, narrowest := w.podCIDRSizes(destination); widest == narrowest && widest == destination.Bits() {
		return w.others[destination] // The usual case, in which only an equal prefix overlaps.
	}
	var overlapping []nodestate.Status
	for prefix, statuses := range w.others {
		if prefix.Overlaps(destination) {
			overlapping = append(overlapping, statuses...)
		}
	}
	slices.SortFunc(overlapping, olderFirst)
	return overlapping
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

// claim is what the shard may do with a route that none of its Nodes needs as it is.
type claim int

const (
	// untouchable is a route that is somebody else's, or may carry their traffic.
	untouchable claim = iota
	// doubtful is a route that looks like a leftover of the shard's, without proof.
	doubtful
	// deletable is a route that is provably the shard's, and that carries nobody else's traffic.
	deletable
)

func (w *world) claimTo(route providers.Route) claim {
	destination := route.Destination
	inCluster := slices.ContainsFunc(w.clusterCIDRs, func(cidr netip.Prefix) bool {
		return cidr.Bits() <= destination.Bits() && cidr.Contains(destination.Addr())
	})
	widest, narrowest := w.podCIDRSizes(destination)
	machineOwned, machineHasNode := w.machineOwned[route.Machine]
	nameOwned, nameHasNode := w.nameOwned[route.Node]
	toOwnNode := machineOwned || nameOwned
	if route.NameOnly {
		isFor := func(node *v1.Node) bool { return madeFor(route, node) }
		toOwnNode = machineOwned || slices.ContainsFunc(w.ownNodes, isFor)
		nameOwned = toOwnNode
		nameHasNode = toOwnNode || slices.ContainsFunc(w.otherNodes, isFor)
	}
	// Its Node may have been the last with a podCIDR of that size.
	wasPodCIDR := route.NameOnly || w.former(route)

	switch {
	case !inCluster, machineHasNode && !machineOwned, nameHasNode && !nameOwned:
		return untouchable
	case !wasPodCIDR && (destination.Bits() < widest || destination.Bits() > narrowest && !route.Tagged):
		return untouchable // No controller makes a route to several podCIDRs, or to part of one.
	case len(w.othersOverlapping(destination)) > 0:
		return w.claimToReused(route, toOwnNode)
	case route.Tagged, toOwnNode, w.former(route), route.Abandoned:
		return deletable
	case route.NameOnly:
		return doubtful
	case route.ClusterMachine, route.Blackhole:
		return deletable
	}
	return untouchable
}

// claimToReused is for a route whose destination is now the podCIDR of a Node that
// the shard does not own. An operator may have made it for that Node, so it goes only
// if it is a leftover of the shard's, or leads nowhere for good. It would swallow that Node's traffic.
func (w *world) claimToReused(route providers.Route, toOwnNode bool) claim {
	leadsNowhere := route.Blackhole && route.Machine == "" && route.Node == ""
	switch {
	case route.Tagged, w.former(route), leadsNowhere, route.Abandoned:
		return deletable
	case route.NameOnly && toOwnNode:
		return deletable
	case toOwnNode:
		return untouchable
	case route.Blackhole && route.ClusterMachine:
		return deletable
	case route.Blackhole, route.NameOnly:
		return doubtful
	}
	return untouchable
}
