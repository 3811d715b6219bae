package app

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

// podCIDRFlags holds the flags that say which podCIDRs the shards give out. The
// sizes have the names and defaults that kube-controller-manager has for them.
type podCIDRFlags struct {
	pools                        []string
	maskSize, ipv4Mask, ipv6Mask int
	serviceCIDRs                 string

	// hasAllocatorType is true once a shard is known for which --allocate-node-cidrs has an effect.
	hasAllocatorType bool
}

var stockAllocatorFlags = []string{"allocate-node-cidrs", "cidr-allocator-type"}

// stockAllocator is the values of stockAllocatorFlags.
type stockAllocator struct {
	enabled bool
	kind    string
}

func (f *podCIDRFlags) addPodCIDRFlags(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.pools, "pod-cidr", nil,
		"`SHARD=CIDR[,CIDR]` gives a shard's Nodes their podCIDRs from this range, or from one of each IP family. Repeat it for each shard. "+
			"Turn off kube-controller-manager's --allocate-node-cidrs first.")
	fs.IntVar(&f.maskSize, "node-cidr-mask-size", 0, "The prefix length of a podCIDR, if all of --pod-cidr is of one IP family.")
	fs.IntVar(&f.ipv4Mask, "node-cidr-mask-size-ipv4", 24, "The prefix length of an IPv4 podCIDR.")
	fs.IntVar(&f.ipv6Mask, "node-cidr-mask-size-ipv6", 64, "The prefix length of an IPv6 podCIDR.")
	fs.StringVar(&f.serviceCIDRs, "service-cluster-ip-range", "",
		"The range of the ClusterIPs, or one of each IP family. No podCIDR is cut out of it. On GCE it says which families of alias IP range are copied.")
}

// assignPodCIDRs sets how each shard gives out podCIDRs, and returns every fault in the flags.
func (f *podCIDRFlags) assignPodCIDRs(shards []manager.ShardConfig, clusterCIDRs []netip.Prefix, stock stockAllocator) error {
	serviceCIDRs, err := parseCIDRs(f.serviceCIDRs)
	if err != nil {
		return fmt.Errorf("--service-cluster-ip-range: %w", err)
	}
	fromCloud := stock.kind == "CloudAllocator"
	pools := slices.Clone(f.pools)
	var faults []error
	for i := range shards {
		s := &shards[i]
		s.Controllers.ServiceCIDRs = serviceCIDRs
		f.hasAllocatorType = f.hasAllocatorType || s.Type.Allocator != providers.NoAllocator
		if !stock.enabled || s.Type.Allocator == providers.NoAllocator {
			continue
		}
		s.Controllers.CloudAllocator = fromCloud
		copies := fromCloud && s.Type.Allocator == providers.RangesFromCloud
		hasPool := slices.ContainsFunc(f.pools, func(pair string) bool { return strings.HasPrefix(pair, string(s.Name)+"=") })
		switch {
		case !fromCloud && stock.kind != "RangeAllocator" && stock.kind != "":
			return fmt.Errorf("--cidr-allocator-type: %q is neither RangeAllocator nor CloudAllocator", stock.kind)
		case copies && hasPool:
			faults = append(faults, fmt.Errorf("--pod-cidr: with CloudAllocator, shard %s takes its podCIDRs from the cloud", s.Name))
		case copies, hasPool:
		case len(clusterCIDRs) == 0:
			faults = append(faults, errors.New("--allocate-node-cidrs needs --cluster-cidr"))
		case len(pools) > 0:
			faults = append(faults, fmt.Errorf("--allocate-node-cidrs would give shard %s all of --cluster-cidr, which other shards use too: give it a --pod-cidr", s.Name))
		default:
			pools = append(pools, string(s.Name)+"="+nodeinfo.JoinCIDRs(clusterCIDRs))
		}
	}
	return errors.Join(append(faults, f.assignPools(shards, pools, clusterCIDRs))...)
}

// assignPools sets each shard's pools, and returns every fault in the flags.
func (f *podCIDRFlags) assignPools(shards []manager.ShardConfig, pairs []string, clusterCIDRs []netip.Prefix) error {
	var all []controllers.Pool
	err := assign(shards, "pod-cidr", pairs, func(s *manager.ShardConfig, text string) error {
		ranges, err := parseCIDRs(text)
		if err != nil {
			return err
		}
		var pools []controllers.Pool
		var faults []error
		for _, cidr := range ranges {
			pool := controllers.Pool{Range: cidr, MaskSize: f.maskSizeOf(cidr)}
			pools = append(pools, pool)
			faults = append(faults, checkPool(pool, shards, clusterCIDRs))
		}
		if len(pools) == 0 {
			return errors.New("expected SHARD=CIDR[,CIDR]")
		}
		s.Controllers.PodCIDRs = pools
		all = append(all, pools...)
		return errors.Join(faults...)
	})
	otherFamily := func(pool controllers.Pool) bool { return pool.Range.Addr().Is4() != all[0].Range.Addr().Is4() }
	if f.maskSize != 0 && slices.ContainsFunc(all, otherFamily) {
		return errors.New("--node-cidr-mask-size cannot serve two IP families: use --node-cidr-mask-size-ipv4 and --node-cidr-mask-size-ipv6")
	}
	return err
}

func (f *podCIDRFlags) maskSizeOf(cidr netip.Prefix) int {
	switch {
	case f.maskSize != 0:
		return f.maskSize
	case cidr.Addr().Is4():
		return f.ipv4Mask
	}
	return f.ipv6Mask
}

// checkPool takes the shards with the pools that they have got so far.
func checkPool(pool controllers.Pool, shards []manager.ShardConfig, clusterCIDRs []netip.Prefix) error {
	cidr := pool.Range
	for _, other := range shards {
		for _, taken := range other.Controllers.PodCIDRs {
			if taken.Range.Overlaps(cidr) {
				return fmt.Errorf("%s overlaps %s of shard %s", cidr, taken.Range, other.Name)
			}
		}
	}
	covers := func(cluster netip.Prefix) bool { return cluster.Bits() <= cidr.Bits() && cluster.Contains(cidr.Addr()) }
	switch {
	case pool.MaskSize < cidr.Bits() || pool.MaskSize > cidr.Addr().BitLen():
		return fmt.Errorf("%s has no room for a podCIDR of /%d: see --node-cidr-mask-size", cidr, pool.MaskSize)
	case len(clusterCIDRs) > 0 && !slices.ContainsFunc(clusterCIDRs, covers):
		return fmt.Errorf("%s is outside --cluster-cidr, where no route would ever be deleted", cidr)
	}
	return nil
}

// parseCIDRs reads at most one range of each IP family.
func parseCIDRs(text string) ([]netip.Prefix, error) {
	var cidrs []netip.Prefix
	for _, field := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		cidr, err := netip.ParsePrefix(field)
		if err != nil || cidr.Addr().Is4In6() {
			return nil, fmt.Errorf("%q is no CIDR", field)
		}
		if slices.ContainsFunc(cidrs, func(other netip.Prefix) bool { return other.Addr().Is4() == cidr.Addr().Is4() }) {
			return nil, errors.New("give at most one range for each IP family")
		}
		cidrs = append(cidrs, cidr.Masked())
	}
	return cidrs, nil
}
