package inspect

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Placement is a Node's relation to all shards together.
type Placement struct {
	// Ownership is the decision of the shards that come closest to owning it.
	sharding.Ownership

	// Shards are those, unless the Node is Foreign. An Owned Node has one.
	Shards []*Shard
}

// Place combines the decisions of all shards about node.
func (c *Cluster) Place(node *v1.Node) Placement {
	nobody := sharding.View{Shard: sharding.Shard{Type: typeOfSchemes("", nil)}}
	best := Placement{Ownership: sharding.Ownership{Reason: nobody.Ownership(node).Reason}}
	for _, s := range c.Shards {
		ownership := s.View.Ownership(node)
		switch {
		case ownership.Relation == sharding.Foreign:
			if best.Relation == sharding.Foreign && nearness(ownership.Reason) > nearness(best.Reason) {
				best.Ownership = ownership
			}
		case ownership.Relation > best.Relation:
			best = Placement{Ownership: ownership, Shards: []*Shard{s}}
		case ownership.Relation == best.Relation:
			best.Shards = append(best.Shards, s)
		}
	}
	return best
}

// nearness ranks the reasons for Foreign by how far a Node got before it was ruled out.
func nearness(reason sharding.Reason) int {
	return slices.Index([]sharding.Reason{sharding.MalformedID, sharding.OutOfScope, sharding.OtherShard, sharding.SelectorMismatch, sharding.OptedOut}, reason)
}

// Advice explains the Placement.
func (p Placement) Advice() Advice {
	unclaimed := p.Relation == sharding.Claimable || p.Relation == sharding.Candidate
	if unclaimed && !slices.ContainsFunc(p.Shards, func(s *Shard) bool { return !s.View.Type.Static }) {
		return NotListedAdvice()
	}
	return NodeAdvice(p.Reason)
}

// Names returns those of the Placement's shards.
func (p Placement) Names() []string {
	names := make([]string, len(p.Shards))
	for i, s := range p.Shards {
		names[i] = string(s.View.Name)
	}
	return names
}

// Status reconstructs what the shard knows about a Node, without asking the cloud.
// It assumes that the machine is still as the shard last recorded on the Node, and
// that a shard which has recorded nothing has not found it.
func (s *Shard) Status(node *v1.Node) nodestate.Status {
	status := nodestate.Status{Node: node, Ownership: s.View.Ownership(node)}
	state := providers.Running
	if _, missing := sharding.MissingSince(node); missing || status.Relation != sharding.Owned {
		state = providers.NotFound
	} else if nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown) {
		state = providers.Stopped
	}
	status.Observation = nodestate.Observation{
		Result:   providers.Result{State: state, Searched: s.View.Scopes},
		Snapshot: nodestate.SnapshotOf(node), Started: s.View.Now, Answered: s.View.Now,
	}
	return status
}

// Statuses returns the Status of each of the nodes that is not Foreign.
func (s *Shard) Statuses(nodes []*v1.Node) []nodestate.Status {
	var statuses []nodestate.Status
	for _, node := range nodes {
		if status := s.Status(node); status.Relation != sharding.Foreign {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// Decision returns what the shard's lifecycle controller makes of a Status.
func (s *Shard) Decision(status nodestate.Status) deletion.Decision {
	return s.Policy.Decide(deletion.Facts{
		Status: status, Now: s.View.Now, HasSibling: s.View.Peers.HasSibling(s.View.Shard), ScopeCounts: s.ScopeCounts,
	})
}

// MachineOf returns the same for every spelling of one machine's providerID.
// One that no type parses is its own key, of no type.
func (c *Cluster) MachineOf(providerID string) (typeName, id string) {
	for _, name := range slices.Sorted(maps.Keys(c.types)) {
		if id, err := c.types[name].ParseID(providerID); err == nil {
			return name, id
		}
	}
	return "", providerID
}

// OptOutLabel returns the key of a label that keeps some shard away from the Node, or "".
func (c *Cluster) OptOutLabel(node *v1.Node) string {
	label := sharding.Shard{}.OptOutLabel(node)
	for _, s := range c.Shards {
		label = cmp.Or(label, s.View.OptOutLabel(node))
	}
	return label
}
