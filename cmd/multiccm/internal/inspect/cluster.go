// Package inspect shows a cluster as its shards see it, from Nodes, Services and
// Leases alone. It decides with the controllers' own functions, so that a report
// cannot disagree with them. Only Reader does I/O.
package inspect

import (
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Snapshot is what was read from the API server.
type Snapshot struct {
	// Now is when the Leases were read, by the API server's clock.
	Now time.Time

	// Leases are those of Namespace.
	Namespace string
	Leases    []*coordinationv1.Lease
	Nodes     []*v1.Node
}

// Cluster is a Snapshot with its shards worked out.
type Cluster struct {
	Snapshot
	Peers sharding.Peers

	// Shards are those with a Lease or an owner record on a Node, in order of name.
	Shards []*Shard

	// Default serves new Services without a class. It is empty if none is recorded.
	Default sharding.Name

	types map[string]providers.Type
}

// Shard is one shard, as far as its Lease and its Nodes show it.
type Shard struct {
	View sharding.View
	sharding.Peer
	Health shardstatus.Health

	// Acquired is when the last holder took the Lease.
	Acquired time.Time

	// HasLease is false for a shard that only owner records name.
	HasLease bool
	Policy   deletion.Policy

	// ScopeCounts counts its Nodes for the brake.
	ScopeCounts func() deletion.ScopeCounts
}

// NewCluster takes the types by name. It makes do without those that it lacks.
func NewCluster(snapshot Snapshot, types map[string]providers.Type) *Cluster {
	c := &Cluster{Snapshot: snapshot, Peers: sharding.PeersOf(snapshot.Leases), types: types}
	for _, lease := range c.Leases {
		if lease.Name == serviceowner.DefaultLoadBalancerLease {
			c.Default = serviceowner.DefaultOf(lease)
		}
	}
	peers := maps.Clone(c.Peers)
	for _, node := range c.Nodes {
		owner := sharding.OwnerOf(node)
		if _, published := c.Peers[owner.Shard]; !published && owner.Shard != "" {
			peers[owner.Shard] = sharding.Peer{ShardStatus: sharding.ShardStatus{Selector: labels.Everything()}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		c.Shards = append(c.Shards, c.newShard(name, peers[name]))
	}
	return c
}

func (c *Cluster) newShard(name sharding.Name, peer sharding.Peer) *Shard {
	t, known := c.types[name.Type()]
	if !known {
		t = typeOfSchemes(name.Type(), peer.Schemes)
		t.Static = peer.Static
	}
	s := &Shard{
		View: sharding.View{
			Shard:  sharding.Shard{Name: name, Type: t, Selector: peer.Selector},
			Scopes: peer.Scopes.List(), Peers: c.Peers, Now: c.Now,
		},
		Peer: peer,
	}
	if t.Static {
		s.View.KeptSchemes = slices.DeleteFunc(slices.Clone(peer.Schemes), func(scheme string) bool { return slices.Contains(t.Schemes, scheme) })
	}
	for _, lease := range c.Leases {
		if lease.Name == name.Lease() {
			s.Acquired = ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).Time
			s.Health = shardstatus.ReadHealth(lease.Annotations)
		}
	}
	s.Policy = deletion.PolicyOf(s.Health.ControllerConfig)
	s.Policy.Static = t.Static
	_, s.HasLease = c.Peers[name]
	s.ScopeCounts = sync.OnceValue(func() deletion.ScopeCounts { return s.Policy.CountByScope(s.Statuses(c.Nodes), deletion.Evidence{}) })
	return s
}

// typeOfSchemes stands in for a type that only another build of multiccm has.
func typeOfSchemes(name string, schemes []string) providers.Type {
	return providers.Type{Name: name, Schemes: schemes, ParseID: func(providerID string) (string, error) {
		if scheme, rest := providers.SplitID(providerID); slices.Contains(schemes, scheme) {
			return rest, nil
		}
		return "", providers.ErrForeignID
	}}
}

// Shard returns the named shard, or nil.
func (c *Cluster) Shard(name sharding.Name) *Shard {
	if i := slices.IndexFunc(c.Shards, func(s *Shard) bool { return s.View.Name == name }); i >= 0 {
		return c.Shards[i]
	}
	return nil
}

// Age returns how long ago something was, as kubectl prints it.
func (c *Cluster) Age(since time.Time) string {
	return duration.HumanDuration(max(0, c.Now.Sub(since)))
}

// Idle says why nobody acts for the shard, or is empty.
func (s *Shard) Idle() string {
	switch {
	case !s.HasLease:
		return "has no Lease"
	case !s.Held(s.View.Now):
		return "has no holder"
	case s.Health.WaitingForLease != "":
		return "waits for the stock CCM's Lease " + s.Health.WaitingForLease
	case s.Health.YieldsTo != "":
		return "yields to the installation that has its Lease in " + s.Health.YieldsTo
	case s.HasProblem(shardstatus.NodeController, shardstatus.ReasonWatchFailing, shardstatus.ReasonCacheBehind):
		return "cannot watch Nodes"
	}
	return ""
}

// Brake says why the deletion brake holds in any of the shard's scopes, or is empty.
// The Nodes show one of its causes, and only the leader knows the others.
func (s *Shard) Brake() string {
	if s.Held(s.View.Now) && s.Health.Brake != "" {
		return s.Health.Brake
	}
	return s.ScopeCounts().Brake(s.Policy.Limit).Explain()
}
