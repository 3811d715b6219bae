package inspect

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/controllers/lifecycle"
	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Placement is how a Node stands to all shards together.
type Placement struct {
	// Ownership is the judgement of the shards that come closest to owning it.
	sharding.Ownership

	// Shards are those, unless the Node is Foreign. An Owned Node has one.
	Shards []*Shard
}

// Place judges node by every shard.
func (c *Cluster) Place(node *v1.Node) Placement {
	nobody := sharding.View{Shard: sharding.Shard{Type: typeOfSchemes("", nil), Selector: labels.Everything()}}
	best := Placement{Ownership: sharding.Ownership{Reason: nobody.Judge(node).Reason}}
	for _, s := range c.Shards {
		switch ownership := s.View.Judge(node); {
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
	return slices.Index([]sharding.Reason{sharding.MalformedID, sharding.OutOfScope, sharding.OtherShard, sharding.SelectorMismatch}, reason)
}

// Names returns those of the Placement's shards.
func (p Placement) Names() []string {
	names := make([]string, len(p.Shards))
	for i, s := range p.Shards {
		names[i] = string(s.View.Name)
	}
	return names
}

// Status presumes that the cloud still says what the shard last wrote on the
// Node. A candidate that has written nothing has not found the machine.
func (s *Shard) Status(node *v1.Node) machines.Status {
	status := machines.Status{Node: node, Ownership: s.View.Judge(node)}
	state := providers.Running
	if _, missing := sharding.MissingSince(node); missing || status.Relation != sharding.Owned {
		state = providers.NotFound
	} else if sharding.HasTaint(node, cloudapi.TaintNodeShutdown) {
		state = providers.Stopped
	}
	status.Reading = machines.Reading{
		Result:  providers.Result{State: state, Searched: s.View.Scopes},
		Subject: machines.SubjectOf(node), Started: s.View.Now, Answered: s.View.Now,
	}
	return status
}

// Statuses returns the Status of each of the nodes that is not Foreign.
func (s *Shard) Statuses(nodes []*v1.Node) []machines.Status {
	var statuses []machines.Status
	for _, node := range nodes {
		if status := s.Status(node); status.Relation != sharding.Foreign {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// Verdict returns what the shard's lifecycle controller makes of a Status.
func (s *Shard) Verdict(status machines.Status) lifecycle.Verdict {
	return s.Policy.Judge(lifecycle.Facts{
		Status: status, Now: s.View.Now, HasSibling: s.View.Peers.HasSibling(s.View.Shard), Census: s.Census,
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
