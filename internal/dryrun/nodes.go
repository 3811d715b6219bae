package dryrun

import (
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

// Nodes shows the cluster's Nodes as they would be if the printed writes had
// been made. The controllers go on from there, so the plan includes what would
// follow: a Node that would be initialised would also get a route.
type Nodes struct {
	actual func(name string) *v1.Node

	mu        sync.Mutex
	simulated map[string]simulatedNode
	watchers  []func(old, current *v1.Node)
}

// simulatedNode is the result of writes that were only printed.
type simulatedNode struct {
	// node is nil if the Node would have been deleted.
	node *v1.Node

	// basedOn is the real Node. The simulation is dropped when that changes.
	basedOn *v1.Node
}

// NewNodes returns a simulation on top of actual, which returns a real Node or nil.
func NewNodes(actual func(name string) *v1.Node) *Nodes {
	return &Nodes{actual: actual, simulated: map[string]simulatedNode{}}
}

// Get returns the named Node as it would be, or nil.
func (n *Nodes) Get(name string) *v1.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.currentLocked(name).node
}

func (n *Nodes) currentLocked(name string) simulatedNode {
	actual := n.actual(name)
	simulated, exists := n.simulated[name]
	if exists && (simulated.basedOn == actual || !nodeinfo.Differs(simulated.basedOn, actual)) {
		return simulated
	}
	delete(n.simulated, name)
	return simulatedNode{node: actual, basedOn: actual}
}

// Watch has changed called after every simulated write. It stands in for the
// watch event that a real write would cause.
func (n *Nodes) Watch(changed func(old, current *v1.Node)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers = append(n.watchers, changed)
}

// Write simulates a write to node, and returns the result. edit returns a changed
// copy of its argument, or nil for a deletion.
func (n *Nodes) Write(node *v1.Node, edit func(*v1.Node) *v1.Node) *v1.Node {
	n.mu.Lock()
	old := n.currentLocked(node.Name)
	if old.node == nil || old.node.UID != node.UID {
		n.mu.Unlock()
		return edit(node) // The Node has gone meanwhile, so there is nothing to remember.
	}
	result := edit(old.node)
	n.simulated[node.Name] = simulatedNode{node: result, basedOn: old.basedOn}
	watchers := n.watchers
	n.mu.Unlock()

	for _, changed := range watchers {
		changed(old.node, result)
	}
	return result
}
