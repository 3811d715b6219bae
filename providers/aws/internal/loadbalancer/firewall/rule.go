// Package firewall reconciles a load balancer's own security group, and the ingress
// rules for it on the Nodes' groups.
package firewall

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

const (
	allProtocols = "-1"
	tcp          = "tcp"
	udp          = "udp"
	icmp         = "icmp"

	prefixListPrefix = "pl-"
	groupPrefix      = "sg-"
)

// ruleKey holds the fields that identify an ingress rule in EC2.
type ruleKey struct {
	protocol string
	from, to int32
	// Exactly one of cidr, which may also be a prefix list, and group is set.
	cidr, group string
}

type rule struct {
	ruleKey
	description string
	// account owns the source group.
	account string
}

// portKey is the rule for one port. The source is a CIDR or the ID of a group.
func portKey(protocol string, port int32, source string) ruleKey {
	if strings.HasPrefix(source, groupPrefix) {
		return ruleKey{protocol: protocol, from: port, to: port, group: source}
	}
	return ruleKey{protocol: protocol, from: port, to: port, cidr: source}
}

// covers reports whether a rule is for the same ports as another, and for all its addresses.
func (k ruleKey) covers(other ruleKey) bool {
	return k.protocol == other.protocol && k.from == other.from && k.to == other.to && within(other.cidr, k.cidr)
}

// opens reports whether a rule admits some traffic to a port.
func (k ruleKey) opens(protocol string, port int32) bool {
	return k.protocol == allProtocols || k.protocol == protocol && k.from <= port && port <= k.to
}

// within reports whether both are CIDRs, and the outer holds all of the inner.
func within(inner, outer string) bool {
	in, innerErr := netip.ParsePrefix(inner)
	out, outerErr := netip.ParsePrefix(outer)
	return innerErr == nil && outerErr == nil && out.Bits() <= in.Bits() && out.Contains(in.Addr())
}

// mtuKey is the rule for ICMP "fragmentation needed": type 3, code 4.
func mtuKey(cidr string) ruleKey { return ruleKey{protocol: icmp, from: 3, to: 4, cidr: cidr} }

func groupKey(id string) ruleKey { return ruleKey{protocol: allProtocols, group: id} }

// group is a security group with one rule for each source.
type group struct {
	id, name, description string
	tags                  []types.Tag
	// clusterTagged is true if it has this cluster's tag, and foreign if it has only others'.
	clusterTagged, foreign bool
	rules                  []rule
}

func (g group) has(p ruleKey) bool {
	return slices.ContainsFunc(g.rules, func(r rule) bool { return r.ruleKey == p })
}

// missing returns the wanted rules that the group does not have. Descriptions are not compared.
func (g group) missing(wanted []rule) []rule {
	var missing group
	for _, r := range wanted {
		if !g.has(r.ruleKey) && !missing.has(r.ruleKey) {
			missing.rules = append(missing.rules, r)
		}
	}
	return missing.rules
}

func listGroups(ctx context.Context, run *reconcile.Run, filters []types.Filter) ([]group, error) {
	found, err := reconcile.List("DescribeSecurityGroups", func(token *string) ([]types.SecurityGroup, *string, error) {
		out, err := run.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(1000), NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		return out.SecurityGroups, out.NextToken, nil
	})
	var groups []group
	for _, g := range found {
		groups = append(groups, group{
			id: aws.ToString(g.GroupId), name: aws.ToString(g.GroupName), description: aws.ToString(g.Description),
			tags: g.Tags, clusterTagged: run.Cluster.Tagged(g.Tags), foreign: run.Cluster.Foreign(g.Tags), rules: flatten(g.IpPermissions),
		})
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.id, b.id) })
	return groups, err
}

func flatten(permissions []types.IpPermission) []rule {
	var rules []rule
	for _, p := range permissions {
		add := func(cidr, group, account, description *string) {
			r := rule{description: aws.ToString(description), account: aws.ToString(account)}
			r.ruleKey = ruleKey{protocol: aws.ToString(p.IpProtocol), cidr: aws.ToString(cidr), group: aws.ToString(group)}
			if r.protocol != allProtocols {
				r.from, r.to = aws.ToInt32(p.FromPort), aws.ToInt32(p.ToPort)
			}
			rules = append(rules, r)
		}
		for _, source := range p.IpRanges {
			add(source.CidrIp, nil, nil, source.Description)
		}
		for _, source := range p.Ipv6Ranges {
			add(source.CidrIpv6, nil, nil, source.Description)
		}
		for _, source := range p.PrefixListIds {
			add(source.PrefixListId, nil, nil, source.Description)
		}
		for _, source := range p.UserIdGroupPairs {
			add(nil, source.GroupId, source.UserId, source.Description)
		}
	}
	return rules
}

func permissions(rules []rule) []types.IpPermission {
	optional := func(s string) *string {
		if s == "" {
			return nil
		}
		return &s
	}
	var list []types.IpPermission
	for _, r := range rules {
		p, description := types.IpPermission{IpProtocol: &r.protocol}, optional(r.description)
		if r.protocol != allProtocols {
			p.FromPort, p.ToPort = &r.from, &r.to
		}
		switch {
		case r.group != "":
			p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &r.group, UserId: optional(r.account), Description: description}}
		case strings.HasPrefix(r.cidr, prefixListPrefix):
			p.PrefixListIds = []types.PrefixListId{{PrefixListId: &r.cidr, Description: description}}
		case model.IsIPv6(r.cidr):
			p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &r.cidr, Description: description}}
		default:
			p.IpRanges = []types.IpRange{{CidrIp: &r.cidr, Description: description}}
		}
		list = append(list, p)
	}
	return list
}

// describe returns the rules as text for logs. label gives the name of a source group.
func describe(rules []rule, label func(id string) string) string {
	var texts []string
	for _, r := range rules {
		traffic := fmt.Sprintf("%s %d", r.protocol, r.from)
		switch {
		case r.protocol == allProtocols:
			traffic = "all traffic"
		case r.protocol == icmp:
			traffic += fmt.Sprintf("/%d", r.to)
		case r.to != r.from:
			traffic += fmt.Sprintf("-%d", r.to)
		}
		source := r.cidr
		if r.group != "" {
			source = label(r.group)
		}
		texts = append(texts, traffic+" from "+source)
	}
	slices.Sort(texts)
	return reconcile.Summarize(texts)
}
