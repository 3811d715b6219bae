package ipam

import (
	"maps"
	"math"
	"net/netip"
	"slices"
)

// Pool is a range from which Nodes get podCIDRs of one size.
type Pool struct {
	Range    netip.Prefix
	MaskSize int
}

// fits reports whether podCIDR is one that the pool could give out.
func (p Pool) fits(podCIDR netip.Prefix) bool {
	return podCIDR.Bits() == p.MaskSize && p.Range.Contains(podCIDR.Addr())
}

// podCIDRAt returns the podCIDR that has the address.
func (p Pool) podCIDRAt(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address, p.MaskSize).Masked()
}

// lastAddress returns the highest address of a prefix.
func lastAddress(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes) // The length is that of an address.
	return last
}

// usage is what is taken of a Pool. Its size grows with the Nodes and not with the
// pool, which may have billions of podCIDRs.
type usage struct {
	Pool

	// users counts who has each prefix. None is narrower than a podCIDR, or wider than the pool.
	users map[netip.Prefix]int
	// sizes has the lengths of those prefixes.
	sizes []int

	// full spares each further Node the search of a whole pool.
	full bool
}

func newUsage(pool Pool) *usage { return &usage{Pool: pool, users: map[netip.Prefix]int{}} }

// take counts one more user of every podCIDR that prefix overlaps.
func (u *usage) take(prefix netip.Prefix) {
	switch {
	case !prefix.Overlaps(u.Range):
		return
	case prefix.Bits() < u.Range.Bits():
		prefix = u.Range
	case prefix.Bits() > u.MaskSize:
		prefix = u.podCIDRAt(prefix.Addr())
	}
	u.users[prefix]++
	if !slices.Contains(u.sizes, prefix.Bits()) {
		u.sizes = append(u.sizes, prefix.Bits())
	}
}

// usersOf returns how many have taken a podCIDR, and the widest prefix by which one has.
func (u *usage) usersOf(podCIDR netip.Prefix) (count int, widest netip.Prefix) {
	widest = podCIDR
	for _, size := range u.sizes {
		prefix := netip.PrefixFrom(podCIDR.Addr(), size).Masked()
		count += u.users[prefix]
		if u.users[prefix] > 0 && size < widest.Bits() {
			widest = prefix
		}
	}
	return count, widest
}

// nextFree returns the first free podCIDR that lies after the given one, and else the first
// of the pool. So one that was freed a moment ago is the last to be given out again.
func (u *usage) nextFree(after netip.Prefix) (netip.Prefix, bool) {
	if u.full {
		return netip.Prefix{}, false
	}
	if after.IsValid() {
		if free, found := u.freeFrom(lastAddress(after).Next()); found {
			return free, true
		}
	}
	free, found := u.freeFrom(u.Range.Addr())
	u.full = !found
	return free, found
}

func (u *usage) freeFrom(address netip.Addr) (netip.Prefix, bool) {
	for u.Range.Contains(address) {
		podCIDR := u.podCIDRAt(address)
		count, taken := u.usersOf(podCIDR)
		if count == 0 {
			return podCIDR, true
		}
		address = lastAddress(taken).Next()
	}
	return netip.Prefix{}, false
}

// highest returns the taken prefix with the highest address, or the zero value.
func (u *usage) highest() netip.Prefix {
	if len(u.users) == 0 {
		return netip.Prefix{}
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(u.users)), netip.Prefix.Compare)
}

// free returns the number of podCIDRs that nobody has.
func (u *usage) free() float64 {
	podCIDRsIn := func(prefix netip.Prefix) float64 { return math.Exp2(float64(u.MaskSize - prefix.Bits())) }
	free := podCIDRsIn(u.Range)
	for prefix := range u.users {
		if _, widest := u.usersOf(u.podCIDRAt(prefix.Addr())); widest == prefix {
			free -= podCIDRsIn(prefix)
		}
	}
	return free
}
