package doctor

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
)

// pools returns the --pod-cidr of each shard that is in use, or that the flags describe.
func (c Input) pools() map[sharding.Name][]netip.Prefix {
	pools := map[sharding.Name][]netip.Prefix{}
	for _, s := range c.Shards {
		if len(s.PodCIDRs) > 0 && !s.Abandoned(c.Now) {
			pools[s.View.Name] = s.PodCIDRs
		}
	}
	for _, p := range c.Preflights {
		if len(p.Pools) > 0 {
			pools[p.Shard] = p.Pools
		}
	}
	return pools
}

// checkOtherAllocators finds one by its flags or, as k3s and managed control planes
// show no pod, by a podCIDR that it has written while a shard was giving them out.
func checkOtherAllocators(c Input, r *Report) {
	const fix = "Turn off its --allocate-node-cidrs, or drop --pod-cidr. The switch-over is in docs/backends/static.md."
	pools := c.pools()
	if len(pools) == 0 {
		return
	}
	if len(c.Allocators) > 0 {
		r.add(Error, "OtherAllocator", "Another program gives out podCIDRs too. It takes no notice of the shards' pools, and may give one range twice.",
			fix, c.Allocators...)
	}
	for _, node := range c.Nodes {
		owner := c.Shard(sharding.OwnerOf(node).Shard)
		writer := podCIDRWriter(node)
		if owner == nil || len(owner.PodCIDRs) == 0 || writer == "" || writer == "multiccm" {
			continue
		}
		if node.CreationTimestamp.After(owner.Acquired) {
			r.add(Error, "OtherAllocator", fmt.Sprintf("%s has set the podCIDR, though shard %s has a pool.", writer, owner.View.Name), fix, nodeRef(node))
		}
	}
}

// podCIDRWriter returns the field manager of the Node's podCIDR, or "".
func podCIDRWriter(node *v1.Node) string {
	for _, entry := range node.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:podCIDR`)) {
			return entry.Manager
		}
	}
	return ""
}

func checkPools(c Input, r *Report) {
	pools := c.pools()
	names := slices.Sorted(maps.Keys(pools))
	for i, name := range names {
		for _, pool := range pools[name] {
			for _, other := range names[i+1:] {
				if slices.ContainsFunc(pools[other], pool.Overlaps) {
					r.add(Error, "PodCIDROverlap", fmt.Sprintf("The pool %s of shard %s overlaps that of shard %s. Neither gives out the part that they share.", pool, name, other),
						"Give each shard a --pod-cidr of its own.", shardRef(name), shardRef(other))
				}
			}
			if i := slices.IndexFunc(c.Services, func(s *v1.Service) bool { return hasClusterIPIn(s, pool) }); i >= 0 {
				r.add(Error, "PodCIDROverlap", fmt.Sprintf("The pool %s holds the ClusterIP of Service %s/%s.", pool, c.Services[i].Namespace, c.Services[i].Name),
					"Choose a --pod-cidr outside the API server's --service-cluster-ip-range.", shardRef(name))
			}
		}
	}
}

func hasClusterIPIn(service *v1.Service, pool netip.Prefix) bool {
	return slices.ContainsFunc(service.Spec.ClusterIPs, func(text string) bool {
		ip, err := netip.ParseAddr(text)
		return err == nil && pool.Contains(ip)
	})
}

// checkNodePodCIDRs looks at the Nodes of a cluster in which some shard gives out podCIDRs.
func checkNodePodCIDRs(c Input, r *Report) {
	pools := c.pools()
	if len(pools) == 0 {
		return
	}
	type holding struct {
		podCIDR netip.Prefix
		node    *v1.Node
	}
	var holdings []holding
	for _, node := range c.Nodes {
		for _, podCIDR := range nodeinfo.PodCIDRs(node) {
			holdings = append(holdings, holding{podCIDR, node})
		}
		hasPool := len(pools[sharding.OwnerOf(node).Shard]) > 0
		if len(node.Spec.PodCIDRs) == 0 && !hasPool && !nodeinfo.Uninitialized(node) && c.overdue(node.CreationTimestamp.Time) {
			r.add(Warning, "NoPodCIDR", "The Node has no podCIDR, and is of no shard that has a pool.",
				"Give its shard a --pod-cidr. If it has no shard, list it in a static one.", nodeRef(node))
		}
	}

	// In this order, a range comes just before those that lie inside it.
	slices.SortStableFunc(holdings, func(a, b holding) int {
		return cmp.Or(a.podCIDR.Addr().Compare(b.podCIDR.Addr()), cmp.Compare(a.podCIDR.Bits(), b.podCIDR.Bits()))
	})
	var outer holding
	for _, h := range holdings {
		if !outer.podCIDR.Overlaps(h.podCIDR) {
			outer = h
			continue
		}
		r.add(Error, "PodCIDROverlap", fmt.Sprintf("The podCIDRs of these Nodes overlap within %s, so their pods may get the same address.", outer.podCIDR),
			"Drain and delete all but one of them, and restart their kubelets: a podCIDR cannot be edited.", nodeRef(outer.node), nodeRef(h.node))
	}
}
