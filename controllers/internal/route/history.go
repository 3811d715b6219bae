package route

import (
	"net/netip"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// history remembers where the shard's Nodes had their pods routed to in this term.
// Once a Node is gone, nothing else may show that its route was the shard's.
type history map[historyKey]bool

// historyKey has either the machine, or the Node's name and the next hop.
type historyKey struct {
	destination        netip.Prefix
	machine, node, hop string
}

func keyOf(route providers.Route) historyKey {
	if route.Machine != "" {
		return historyKey{destination: route.Destination, machine: route.Machine}
	}
	return historyKey{destination: route.Destination, node: route.Node, hop: strings.Join(route.Addresses, ",")}
}

func (h history) has(route providers.Route) bool { return h[keyOf(route)] }

// remember adds the routes that the plan's Nodes have or are about to get, and
// forgets those that no table has any more.
func (h *history) remember(p plan, tables []providers.RouteTable) {
	next := history{}
	for _, table := range tables {
		for _, route := range table.Routes {
			if h.has(route) {
				next[keyOf(route)] = true
			}
		}
	}
	for _, n := range p.needs {
		switch n.state {
		case met, pending:
			next[keyOf(*n.existing)] = true
		case toCreate:
			next[historyKey{destination: n.destination, machine: n.target.ID}] = true
			for _, address := range n.target.Node.Status.Addresses {
				next[historyKey{destination: n.destination, node: n.target.Node.Name, hop: address.Address}] = true
			}
		case obstructed, suspended:
		}
	}
	*h = next
}
