package sharding

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// abandonedAfter is how long a shard is without a holder before reports take it for retired.
const abandonedAfter = 10 * time.Minute

// Peer is a shard as its Lease describes it.
type Peer struct {
	ShardStatus

	// Holder is empty if the Lease was released.
	Holder string

	// Renewed is the time of the last renewal, or of the release. HeldUntil is
	// when the Lease expires. Both are by the clock of the replica that wrote it.
	Renewed, HeldUntil time.Time
}

// Held reports whether the Lease has a holder and has not expired. It compares
// two machines' clocks, so it is good for reports but not for leader election.
func (p Peer) Held(now time.Time) bool { return p.Holder != "" && now.Before(p.HeldUntil) }

// Abandoned reports whether the shard has had no holder for so long that it has
// probably been retired. That is for reports only: it keeps its Nodes and Services.
func (p Peer) Abandoned(now time.Time) bool { return now.Sub(p.HeldUntil) > abandonedAfter }

// Peers are the shards of a cluster, whichever installation runs them.
type Peers map[Name]Peer

// PeersOf returns the shards among a namespace's Leases. It never returns nil.
func PeersOf(leases []*coordinationv1.Lease) Peers {
	peers := Peers{}
	for _, lease := range leases {
		if name, isShard := ShardOfLease(lease.Name); isShard {
			peers[name] = PeerOf(lease)
		}
	}
	return peers
}

// PeerOf reads one Lease. The Lease of another program has an empty ShardStatus.
func PeerOf(lease *coordinationv1.Lease) Peer {
	peer := Peer{
		ShardStatus: ReadShardStatus(lease.Annotations),
		Holder:      ptr.Deref(lease.Spec.HolderIdentity, ""),
		Renewed:     lease.CreationTimestamp.Time,
	}
	if lease.Spec.RenewTime != nil {
		peer.Renewed = lease.Spec.RenewTime.Time
	}
	peer.HeldUntil = peer.Renewed
	if peer.Holder != "" {
		peer.HeldUntil = peer.Renewed.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	}
	return peer
}

// HasSibling reports whether another shard serves one of this shard's schemes.
func (p Peers) HasSibling(shard Shard) bool {
	for name, peer := range p {
		if name != shard.Name && peer.Serves(shard.Type.Schemes) {
			return true
		}
	}
	return false
}

// cloudServes reports whether a shard that is not Static has published the scheme.
func (p Peers) cloudServes(scheme string) bool {
	for _, peer := range p {
		if !peer.Static && slices.Contains(peer.Schemes, scheme) {
			return true
		}
	}
	return false
}

// Overlapping returns the shards in use that share a scope with name, sorted.
func (p Peers) Overlapping(name Name, now time.Time) []Name {
	own := p[name].Scopes.List()
	isOwn := func(scope string) bool { return slices.Contains(own, scope) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(other Name) bool {
		return other == name || p[other].Abandoned(now) || !slices.ContainsFunc(p[other].Scopes.List(), isOwn)
	})
}
