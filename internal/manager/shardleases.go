package manager

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shardLeases implements controllers.Config.ShardLeases.
//
// A shard of this process counts even if it has no Lease, as after a bad configuration:
// its cloud may have the Node. Where the process takes no Leases, its shards are given
// as the Leases that they would write.
func (m *Manager) shardLeases() []*coordinationv1.Lease {
	leases := m.leases()
	for _, s := range m.shards {
		named := func(lease *coordinationv1.Lease) bool { return lease.Name == s.Name.Lease() }
		unheld := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: s.Name.Lease(), Annotations: map[string]string{}}}
		switch {
		case s.Type.Static:
		case (m.elector == nil || m.Plan != nil) && s.currentBackend() != nil:
			leases = append(slices.DeleteFunc(leases, named), s.asIfHeld(unheld))
		case !slices.ContainsFunc(leases, named):
			leases = append(leases, unheld)
		}
	}
	return leases
}

// asIfHeld fills in a Lease as the shard's leader would.
func (s *shard) asIfHeld(lease *coordinationv1.Lease) *coordinationv1.Lease {
	s.publish(lease.Annotations)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &s.manager.Election.Identity,
		RenewTime:            &metav1.MicroTime{Time: s.manager.Clock.Now()},
		LeaseDurationSeconds: new(int32(60)),
	}
	return lease
}

// hasStaticShard reports whether any shard in the cluster asks the clouds about Nodes.
func (m *Manager) hasStaticShard() bool {
	for _, peer := range m.peers() {
		if peer.Static {
			return true
		}
	}
	return slices.ContainsFunc(m.shards, func(s *shard) bool { return s.Type.Static })
}
