package ipam

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/sharding"
)

// reservedAnnotation holds the podCIDRs that a Node is about to get.
const reservedAnnotation = "multiccm.io/reserved-pod-cidrs"

func reservedFor(node *v1.Node) []netip.Prefix {
	text, reserved := node.Annotations[reservedAnnotation]
	if !reserved || len(node.Spec.PodCIDRs) > 0 {
		return nil
	}
	return nodeinfo.ParseCIDRs(strings.Split(text, ","))
}

// heldBy returns the podCIDRs that a Node has or is about to get.
func heldBy(node *v1.Node) []netip.Prefix {
	return append(nodeinfo.PodCIDRs(node), reservedFor(node)...)
}

// needsPodCIDRs reports whether the shard should give the Node its podCIDRs.
func needsPodCIDRs(s nodestate.Status) bool {
	return s.Relation == sharding.Owned && len(s.Node.Spec.PodCIDRs) == 0 && s.Node.DeletionTimestamp == nil && s.Proven()
}

// facts is all that a plan depends on.
type facts struct {
	pools []Pool

	sizesFromCloud bool
	serviceCIDRs   []netip.Prefix

	// statuses are those of all Nodes, whoever owns them.
	statuses []nodestate.Status

	// routed are the destinations that have a route, or may have got one since.
	routed []netip.Prefix

	// otherPools are those of the other shards.
	otherPools map[sharding.Name][]netip.Prefix

	// last has the podCIDR that each pool has given out last, if any.
	last map[Pool]netip.Prefix
}

// allocation is what one Node gets: podCIDRs, or the reason why there are none.
type allocation struct {
	node     *v1.Node
	podCIDRs []netip.Prefix
	obstacle error
}

type plan struct {
	allocations []allocation

	// usages are those of the pools once the allocations are made.
	usages []*usage
	// bySize has those too, and one for each other size that a machine has asked for.
	bySize map[Pool]*usage
	last   map[Pool]netip.Prefix
}

// plan gives podCIDRs to the Nodes that need them, oldest first.
func (f facts) plan() plan {
	p := plan{bySize: map[Pool]*usage{}, last: map[Pool]netip.Prefix{}}
	for _, pool := range f.pools {
		p.usages = append(p.usages, p.usageOf(f, pool))
	}
	needy := slices.DeleteFunc(slices.Clone(f.statuses), func(s nodestate.Status) bool {
		return !needsPodCIDRs(s) || f.sizesFromCloud && !s.Observation.Found()
	})
	slices.SortFunc(needy, func(a, b nodestate.Status) int {
		return cmp.Or(a.Node.CreationTimestamp.Compare(b.Node.CreationTimestamp.Time), cmp.Compare(a.Node.Name, b.Node.Name))
	})
	for _, status := range needy {
		a := allocation{node: status.Node}
		a.podCIDRs, a.obstacle = p.allocate(f, status)
		p.allocations = append(p.allocations, a)
	}
	return p
}

// allocate returns the Node's reservation if that is sound, and else takes new podCIDRs.
func (p plan) allocate(f facts, status nodestate.Status) ([]netip.Prefix, error) {
	var usages []*usage
	for _, pool := range f.pools {
		if size, asked := status.Observation.Machine.PodCIDRSizes[familyOf(pool.Range)]; asked {
			pool.MaskSize = size
		}
		if pool.MaskSize < pool.Range.Bits() || pool.MaskSize > pool.Range.Addr().BitLen() {
			return nil, fmt.Errorf("its machine asks for a /%d, for which %s has no room", pool.MaskSize, pool.Range)
		}
		usages = append(usages, p.usageOf(f, pool))
	}
	if reserved := reservedFor(status.Node); isUncontested(reserved, usages) {
		return reserved, nil
	}
	return p.takeNext(usages, f.otherPools)
}

func familyOf(prefix netip.Prefix) v1.IPFamily {
	if prefix.Addr().Is4() {
		return v1.IPv4Protocol
	}
	return v1.IPv6Protocol
}

// usageOf returns what is taken of a pool, with the allocations so far.
func (p plan) usageOf(f facts, pool Pool) *usage {
	if p.bySize[pool] != nil {
		return p.bySize[pool]
	}
	u := f.usageOf(pool)
	p.bySize[pool] = u
	p.last[pool] = cmp.Or(f.last[pool], u.highest())
	for _, a := range p.allocations {
		for _, podCIDR := range a.podCIDRs {
			u.take(podCIDR)
		}
	}
	for _, prefix := range f.serviceCIDRs {
		u.take(prefix)
	}
	return u
}

func (f facts) usageOf(pool Pool) *usage {
	u := newUsage(pool)
	for _, status := range f.statuses {
		for _, prefix := range heldBy(status.Node) {
			u.take(prefix)
		}
	}
	for _, prefix := range slices.Concat(slices.Collect(maps.Values(f.otherPools))...) {
		u.take(prefix)
	}
	for _, destination := range f.routed {
		// A wider route, such as that to the whole site, loses to the Node's own.
		if destination.Bits() >= pool.MaskSize {
			u.take(destination)
		}
	}
	return u
}

// isUncontested reports whether a Node's reservation suits the pools, and has no user but that Node.
func isUncontested(reserved []netip.Prefix, usages []*usage) bool {
	return slices.EqualFunc(reserved, usages, func(podCIDR netip.Prefix, u *usage) bool {
		count, _ := u.usersOf(podCIDR)
		return u.fits(podCIDR) && count == 1
	})
}

// takeNext takes a podCIDR of each pool, or none: a Node's podCIDRs can be set only once.
func (p plan) takeNext(usages []*usage, otherPools map[sharding.Name][]netip.Prefix) ([]netip.Prefix, error) {
	var podCIDRs []netip.Prefix
	for _, u := range usages {
		podCIDR, found := u.nextFree(p.last[u.Pool])
		if !found {
			return nil, errFull(u.Pool, otherPools)
		}
		podCIDRs = append(podCIDRs, podCIDR)
	}
	for i, podCIDR := range podCIDRs {
		p.last[usages[i].Pool] = podCIDR
		for _, u := range p.bySize {
			u.take(podCIDR)
		}
	}
	return podCIDRs, nil
}

func errFull(pool Pool, otherPools map[sharding.Name][]netip.Prefix) error {
	for _, shard := range slices.Sorted(maps.Keys(otherPools)) {
		if slices.ContainsFunc(otherPools[shard], pool.Range.Overlaps) {
			return fmt.Errorf("the pool %s has no free /%d outside that of shard %s, which it overlaps. Give each shard a --pod-cidr of its own", pool.Range, pool.MaskSize, shard)
		}
	}
	return fmt.Errorf("the pool %s has no free /%d. Widen --pod-cidr, or delete Nodes", pool.Range, pool.MaskSize)
}
