package app

import (
	"fmt"
	"strings"
	"testing"
)

func TestPools(t *testing.T) {
	for flags, want := range map[string]string{
		"--pod-cidr=sky=fd00::/48,10.244.0.7/16":                        "[{fd00::/48 64} {10.244.0.0/16 24}]",
		"--pod-cidr=sky=10.244.0.0/16 --node-cidr-mask-size=26":         "[{10.244.0.0/16 26}]",
		"--pod-cidr=sky=10.244.0.0/16 --pod-cidr=vsphere=10.244.8.0/21": "10.244.8.0/21 overlaps 10.244.0.0/16 of shard sky",
		"--pod-cidr=sky=10.244.0.0":                                     `"10.244.0.0" is no CIDR`,
		"--pod-cidr=sky=10.1.0.0/16,10.2.0.0/16":                        "at most one range for each IP family",
		"--pod-cidr=sky=10.244.0.0/25":                                  "no room for a podCIDR of /24",
		"--pod-cidr=sky=10.1.0.0/16 --cluster-cidr=10.2.0.0/16":         "outside --cluster-cidr",
		"--pod-cidr=sky=10.1.0.0/16,fd00::/16 --node-cidr-mask-size=24": "cannot serve two IP families",
		"--pod-cidr=sea=10.1.0.0/16":                                    "--pod-cidr",
		"--out-of-service-taint=sky":                                    "cannot tell a machine that is powered off",
	} {
		_, config, err := parse(t, "--enabled-providers=sky,vsphere "+flags)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(config.Shards[0].Controllers.PodCIDRs)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}

func TestTheStockFlagsAllocateOnlyWhereTheStockCCMDoes(t *testing.T) {
	for flags, want := range map[string]string{
		"alias,sky --cluster-cidr=10.244.0.0/16":                                  "[{10.244.0.0/16 24}] false",
		"sky,alias --cluster-cidr=10.244.0.0/16":                                  "[] false",
		"alias --cluster-cidr=10.244.0.0/16 --controllers=*,-nodeipam":            "[] false",
		"alias --cidr-allocator-type=CloudAllocator":                              "[] true",
		"alias --cidr-allocator-type=Cloud":                                       "neither RangeAllocator nor CloudAllocator",
		"alias":                                                                   "needs --cluster-cidr",
		"alias,alias-2 --cluster-cidr=10.244.0.0/16":                              "give it a --pod-cidr",
		"alias --cidr-allocator-type=CloudAllocator --pod-cidr=alias=10.1.0.0/16": "takes its podCIDRs from the cloud",
	} {
		_, config, err := parse(t, "--allocate-node-cidrs --enabled-providers="+flags)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(config.Shards[0].Controllers.PodCIDRs, config.Shards[0].Controllers.CloudAllocator)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}
