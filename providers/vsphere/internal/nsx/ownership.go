package nsx

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// clockSkew is how far NSX's clock may be ahead of the API server's.
const clockSkew = time.Minute

// parts are the objects of one load balancer, or of all that NSX has.
type parts struct {
	servers      []*object[virtualServer]
	pools        []*object[pool]
	monitors     []*object[monitor]
	groups       []*object[group]
	persistences []*object[persistence]
	allocations  []*poolAllocation
}

func metasOf[Spec any](objects []*object[Spec]) (metas []meta) {
	for _, o := range objects {
		metas = append(metas, o.meta)
	}
	return metas
}

func (p parts) metas() []meta {
	metas := slices.Concat(metasOf(p.servers), metasOf(p.pools), metasOf(p.monitors), metasOf(p.groups), metasOf(p.persistences))
	for _, a := range p.allocations {
		metas = append(metas, a.meta)
	}
	return metas
}

// claimant decides which objects are one Service's. Names are no proof, because two
// clusters may share them all. An object is the Service's if it is marked with the
// cluster's ID, if the Service's status holds its address, or if it belongs with one
// that is.
type claimant struct {
	owner, cluster, clusterID string
	service                   *v1.Service

	// lbService, if set, is the only one whose virtual servers may be adopted. Two
	// gateways can serve the same private address.
	lbService string
}

func (c claimant) key() string { return c.service.Namespace + "/" + c.service.Name }

// named reports whether an object has the tags by which the stock CPI would take it.
func (c claimant) named(o meta) bool {
	return o.Tags.has(serviceScope, c.key()) && o.Tags.get(ownerScope) == c.owner && o.Tags.get(clusterScope) == c.cluster
}

// marked reports whether an object itself says that it is the Service's.
func (c claimant) marked(o meta) bool {
	proof := o.Tags.has(clusterIDScope, c.clusterID)
	if c.clusterID == "" {
		proof = o.Tags.has(serviceUIDScope, string(c.service.UID))
	}
	return proof && o.Tags.has(serviceScope, c.key()) && o.Tags.get(ownerScope) == c.owner
}

// marks returns the tags that make an object marked.
func (c claimant) marks() tags {
	return tags{{clusterIDScope, c.clusterID}, {serviceUIDScope, string(c.service.UID)}}
}

// heldByAnother reports whether another cluster has written an object for a Service of
// its own, since this one was created. The address in the status is then out of date:
// it was freed and reused, or this is the cluster that the other was restored from.
func (c claimant) heldByAnother(o meta) bool {
	id := o.Tags.get(clusterIDScope)
	return id != "" && id != c.clusterID && !o.Tags.has(serviceUIDScope, string(c.service.UID)) &&
		time.UnixMilli(o.Modified).After(c.service.CreationTimestamp.Add(clockSkew))
}

func (c claimant) inStatus(address string) bool {
	return address != "" && slices.ContainsFunc(c.service.Status.LoadBalancer.Ingress, func(i v1.LoadBalancerIngress) bool { return i.IP == address })
}

func (c claimant) adoptable(o meta, address string) bool {
	return c.inStatus(address) && c.named(o) && !c.heldByAnother(o)
}

// claim returns the Service's share of all.
func (c claimant) claim(all parts) (own parts) {
	markedPools := filter(metasOf(all.pools), c.marked)
	own.servers = filter(all.servers, func(o *object[virtualServer]) bool {
		// A server may have no room for the marks, as it has more tags than its pool.
		byPool := c.named(o.meta) && o.Tags.get(clusterIDScope) == "" &&
			slices.ContainsFunc(markedPools, func(pool meta) bool { return pool.Path == o.spec.Pool })
		byAddress := c.adoptable(o.meta, o.spec.Address) && (c.lbService == "" || o.spec.LBService == c.lbService)
		return c.marked(o.meta) || byPool || byAddress
	})
	var used []string
	for _, o := range own.servers {
		used = append(used, o.spec.Pool, o.spec.AccessList.Group, o.spec.Persistence)
	}
	own.pools = markedOrUsed(c, all.pools, used)
	for _, o := range own.pools {
		used = append(append(used, o.spec.Monitors...), o.Tags.get(allocationScope))
	}
	own.monitors = markedOrUsed(c, all.monitors, used)
	own.groups = markedOrUsed(c, all.groups, used)
	own.persistences = markedOrUsed(c, all.persistences, used)
	own.allocations = filter(all.allocations, func(a *poolAllocation) bool {
		if slices.ContainsFunc(own.servers, a.serves) {
			return c.marked(a.meta) || c.named(a.meta)
		}
		// Its address must not be freed under the cluster that has adopted it.
		takenOver := slices.ContainsFunc(all.servers, a.serves)
		return !takenOver && (c.marked(a.meta) || slices.Contains(used, a.Path) || c.adoptable(a.meta, a.address))
	})
	return own
}

func markedOrUsed[Spec any](c claimant, objects []*object[Spec], used []string) []*object[Spec] {
	return filter(objects, func(o *object[Spec]) bool {
		return c.marked(o.meta) || c.named(o.meta) && slices.Contains(used, o.Path)
	})
}

// misnamed returns an error if a server at the Service's address is for a Service of
// this name, but has another cluster name or owner than the shard's.
func (c claimant) misnamed(servers []*object[virtualServer]) error {
	for _, o := range servers {
		relevant := c.marked(o.meta) || c.inStatus(o.spec.Address) && o.Tags.has(serviceScope, c.key()) && !c.heldByAnother(o.meta)
		switch {
		case !relevant:
		case o.Tags.get(clusterScope) != c.cluster:
			return fmt.Errorf("the load balancer at %s has the cluster name %q, but --cluster-name is %q: set it to the former",
				o.spec.Address, o.Tags.get(clusterScope), c.cluster)
		case o.Tags.get(ownerScope) != c.owner:
			return fmt.Errorf("the load balancer at %s has the owner %q, but the configured tags say %q: set the tag owner to the former",
				o.spec.Address, o.Tags.get(ownerScope), c.owner)
		}
	}
	return nil
}
