package configfile

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// List is decoded from a YAML sequence, a comma-separated string, or a repeated
// INI key. Each of those values is split as SplitList does it.
type List []string

// UnsplitList is a List whose values keep their commas, for items that may contain one.
type UnsplitList []string

// Words is a list whose items stay exactly as they are written, such as a command line. Only DecodeStrictYAML reads it.
type Words []string

// Ignored takes any value of YAML, and keeps nothing of it.
type Ignored struct{}

// SplitList splits text at commas, trims the items and drops the empty ones.
func SplitList(text string) List {
	var list List
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, item)
		}
	}
	return list
}

// Families turns "ipv4" and "ipv6", in any letter case, into IP families, in
// order and each once. The default is IPv4 alone. Any other name is a fault.
func Families(r *Report, key string, names []string) []v1.IPFamily {
	known := []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
	var families []v1.IPFamily
	for i, name := range SplitList(strings.Join(names, ",")) {
		match := slices.IndexFunc(known, func(f v1.IPFamily) bool { return strings.EqualFold(string(f), name) })
		if match < 0 {
			r.Faultf(key, "item %d must be ipv4 or ipv6", i+1)
		} else if !slices.Contains(families, known[match]) {
			families = append(families, known[match])
		}
	}
	if len(families) == 0 {
		return known[:1:1]
	}
	return families
}

var schemeForm = regexp.MustCompile(`^[a-z][a-z0-9+.-]{0,62}$`)

// Schemes reads those of providerIDs, each with or without "://". Each one that is not valid is a fault.
func Schemes(r *Report, key string, written []string) []string {
	var schemes []string
	for i, text := range written {
		scheme := strings.TrimSuffix(text, "://")
		if !schemeForm.MatchString(scheme) {
			r.Faultf(key, "item %d must be the scheme of a providerID, which is the part before ://", i+1)
		} else if !slices.Contains(schemes, scheme) {
			schemes = append(schemes, scheme)
		}
	}
	return schemes
}

// Prefixes parses CIDRs, in order, and clears their host bits. Each one that is
// not valid is a fault.
func Prefixes(r *Report, key string, cidrs []string) []netip.Prefix {
	var prefixes []netip.Prefix
	for i, cidr := range SplitList(strings.Join(cidrs, ",")) {
		prefix, err := parsePrefix(cidr)
		if err != nil {
			r.Faultf(key, "item %d must be a CIDR, such as 10.0.0.0/8 or fd00::/64", i+1)
			continue
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes
}

// parsePrefix goes through package net, as the stock parsers do. Unlike netip, it
// takes a length with leading zeros, and reads an IPv4-mapped network as IPv4.
func parsePrefix(cidr string) (netip.Prefix, error) {
	_, network, err := net.ParseCIDR(cidr)
	if err != nil {
		return netip.Prefix{}, err
	}
	return netip.ParsePrefix(network.String())
}
