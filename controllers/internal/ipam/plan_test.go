package ipam

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/property"
)

func prefixes(text string) []netip.Prefix { return nodeinfo.ParseCIDRs(strings.Fields(text)) }

func pool(cidr string, maskSize int) Pool { return Pool{netip.MustParsePrefix(cidr), maskSize} }

// owned returns a Node of the shard without podCIDRs, which may have reserved some.
func owned(name, reserved string) nodestate.Status {
	spec := cluster.NodeSpec{Name: name}
	if reserved != "" {
		spec.Annotations = map[string]string{reservedAnnotation: reserved}
	}
	status := nodestate.Status{Node: spec.Node(), Ownership: sharding.Ownership{Relation: sharding.Owned}}
	status.Observation.State = providers.Running
	status.LastFound = providers.Running
	return status
}

func foreign(podCIDRs ...string) nodestate.Status {
	return nodestate.Status{Node: cluster.NodeSpec{Name: "foreign", PodCIDRs: podCIDRs}.Node()}
}

func TestPlan(t *testing.T) {
	small := []Pool{pool("10.0.0.0/22", 24)}
	type statuses = []nodestate.Status
	a := owned("a", "")
	asking := func(name string, size int) nodestate.Status {
		status := owned(name, "")
		status.Observation.Machine.PodCIDRSizes = map[v1.IPFamily]int{v1.IPv4Protocol: size}
		return status
	}
	for name, c := range map[string]struct {
		facts facts
		want  string
	}{
		"from the start":                  {facts{pools: small, statuses: statuses{owned("b", ""), a, foreign()}}, "a=10.0.0.0/24 b=10.0.1.0/24"},
		"dual-stack, in the pools' order": {facts{pools: []Pool{pool("fd00::/32", 64), small[0]}, statuses: statuses{a}}, "a=fd00::/64,10.0.0.0/24"},
		"a freed one is used last":        {facts{pools: small, statuses: statuses{a, foreign("10.0.1.0/24")}}, "a=10.0.2.0/24"},
		"and then it is":                  {facts{pools: small, statuses: statuses{a, foreign("10.0.3.0/24")}}, "a=10.0.0.0/24"},
		"a wider and a narrower one":      {facts{pools: small, statuses: statuses{a, foreign("10.0.0.0/23"), foreign("10.0.3.128/25")}}, "a=10.0.2.0/24"},
		"one that still has a route":      {facts{pools: small, statuses: statuses{a}, routed: prefixes("0.0.0.0/0 10.0.0.0/16 10.0.0.0/24")}, "a=10.0.1.0/24"},
		"a reservation is kept":           {facts{pools: small, statuses: statuses{a, owned("b", "10.0.0.0/24")}}, "a=10.0.1.0/24 b=10.0.0.0/24"},
		"unless another Node has it":      {facts{pools: small, statuses: statuses{owned("a", "10.0.0.0/24"), foreign("10.0.0.0/24")}}, "a=10.0.1.0/24"},
		"or it is not of the pool":        {facts{pools: small, statuses: statuses{owned("a", "10.9.0.0/24")}}, "a=10.0.0.0/24"},
		"sizes that machines ask for":     {facts{pools: small, statuses: statuses{a, asking("b", 26), asking("c", 23), owned("d", "")}}, "a=10.0.0.0/24 b=10.0.1.0/26 c=10.0.2.0/23 d=the pool"},
		"a size that cannot be":           {facts{pools: small, statuses: statuses{asking("a", 40)}}, "a=its machine asks for a /40"},
		"the range of the Services":       {facts{pools: small, statuses: statuses{a}, serviceCIDRs: prefixes("10.0.0.0/23")}, "a=10.0.2.0/24"},
		"a full pool":                     {facts{pools: small, statuses: statuses{a, foreign("10.0.0.0/8")}}, "a=the pool 10.0.0.0/22 has no free /24. Widen"},
		"one family is full":              {facts{pools: []Pool{small[0], pool("fd00::/64", 64)}, statuses: statuses{a, foreign("fd00::/64")}}, "a=the pool fd00::/64"},
		"another shard's pool covers it":  {facts{pools: small, statuses: statuses{a}, otherPools: map[sharding.Name][]netip.Prefix{"sky": prefixes("10.0.0.0/16")}}, "a=the pool 10.0.0.0/22 has no free /24 outside that of shard sky"},
	} {
		var got []string
		for _, a := range c.facts.plan().allocations {
			if a.obstacle != nil {
				got = append(got, a.node.Name+"="+a.obstacle.Error())
			} else {
				got = append(got, a.node.Name+"="+nodeinfo.JoinCIDRs(a.podCIDRs))
			}
		}
		if !strings.HasPrefix(strings.Join(got, " "), c.want) {
			t.Errorf("%s: got %q, want %s", name, got, c.want)
		}
	}
}

// The expected values come from trying every podCIDR of the pool.
func TestExactlyTheFreePodCIDRsAreGivenOut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		anyPrefix := rapid.Custom(func(t *rapid.T) netip.Prefix {
			address := netip.AddrFrom4([4]byte{10, 0, rapid.ByteRange(0, 31).Draw(t, "third"), rapid.Byte().Draw(t, "fourth")})
			return netip.PrefixFrom(address, rapid.IntRange(19, 26).Draw(t, "bits")).Masked()
		})
		taken := rapid.SliceOfN(anyPrefix, 0, 8).Draw(t, "taken")
		needy := rapid.IntRange(0, 18).Draw(t, "needy")
		f := facts{pools: []Pool{pool("10.0.0.0/20", 24)}}
		for _, prefix := range taken {
			f.statuses = append(f.statuses, foreign(prefix.String()))
		}
		for i := range needy {
			f.statuses = append(f.statuses, owned(fmt.Sprint(i), ""))
		}
		var free []netip.Prefix
		for i := range 16 {
			if podCIDR := netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", i)); !slices.ContainsFunc(taken, podCIDR.Overlaps) {
				free = append(free, podCIDR)
			}
		}

		p := f.plan()
		for _, a := range p.allocations {
			if a.obstacle != nil && len(free) == 0 {
				continue
			}
			if a.obstacle != nil || !slices.Contains(free, a.podCIDRs[0]) {
				t.Fatalf("got %v and %v, and these are free: %v", a.podCIDRs, a.obstacle, free)
			}
			free = slices.DeleteFunc(free, a.podCIDRs[0].Overlaps)
		}
		if len(p.allocations) != needy || p.usages[0].free() != float64(len(free)) {
			t.Fatalf("got %d allocations and %v free, want %d and %d", len(p.allocations), p.usages[0].free(), needy, len(free))
		}
	})
}
