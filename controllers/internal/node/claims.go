package node

import (
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/providers"
)

// claims keeps two Nodes from being given the providerID of one machine. The cache
// shows a providerID only some time after it was written, so a machine is
// reserved for its Node until then.
type claims struct {
	nodes *nodestore.Store

	mu        sync.Mutex
	byMachine map[string]string
	byNode    map[string]string
}

func newClaims(store *nodestore.Store) *claims {
	return &claims{nodes: store, byMachine: map[string]string{}, byNode: map[string]string{}}
}

// reserve gives the machine to node, unless another Node has it.
func (c *claims) reserve(t providers.Type, node *v1.Node, providerID string) error {
	id, err := t.ParseID(providerID)
	if err != nil {
		return fmt.Errorf("parsing providerID %q: %w", providerID, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	holder := c.byMachine[id]
	for _, other := range c.nodes.WithMachine(t, id) {
		if other.Name != node.Name {
			holder = other.Name
		}
	}
	if holder != "" && holder != node.Name {
		return fmt.Errorf("its machine %s already belongs to Node %s; delete whichever Node is stale", providerID, holder)
	}
	c.releaseLocked(node.Name)
	c.byMachine[id] = node.Name
	c.byNode[node.Name] = id
	return nil
}

// releaseIfCached drops the named Node's reservation once the cache shows its
// providerID, or shows that the Node is gone.
func (c *claims) releaseIfCached(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.nodes.Cache.Get(name); cached == nil || cached.Spec.ProviderID != "" {
		c.releaseLocked(name)
	}
}

func (c *claims) releaseLocked(name string) {
	if id, reserved := c.byNode[name]; reserved {
		delete(c.byMachine, id)
		delete(c.byNode, name)
	}
}
