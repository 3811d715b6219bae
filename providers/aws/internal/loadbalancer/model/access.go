package model

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// internal takes the reading that exposes less if the two annotations disagree.
func (r *reader) internal() bool {
	internal := r.values[keyInternal] != "" && r.values[keyInternal] != "false"
	switch r.values[keyScheme] {
	case "":
	case "internal":
		return true
	case "internet-facing":
		if internal {
			r.ignored(keyScheme, "annotation "+AnnotationInternal+" makes the load balancer internal")
		}
	default:
		r.invalid(keyScheme)
	}
	return internal
}

func (r *reader) securityGroups(settings Settings) SecurityGroups {
	groups := SecurityGroups{Managed: true, Given: r.list(keySecurityGroups), Extra: r.list(keyExtraSecurityGroups)}
	mode := settings.NLBSecurityGroupMode
	switch {
	case r.kind == Classic:
		if len(groups.Given) == 0 && settings.ElbSecurityGroup != "" {
			groups.Given = []string{settings.ElbSecurityGroup}
		}
	case mode == "":
		groups.Managed = len(groups.Given) > 0
		groups.SourceOfNodeRules = groups.Managed
	case mode != config.NLBSecurityGroupManaged:
		r.errorf("NLBSecurityGroupMode in the shard's configuration is %q: want %s, or no value", mode, config.NLBSecurityGroupManaged)
	}
	return groups
}

// readAccess reads who may reach the load balancer, and decides what enforces that.
func (r *reader) readAccess(lb *LoadBalancer, service *v1.Service, settings Settings) {
	lb.SourceRanges, lb.IPv6Ranges = r.sourceRanges(service, lb.Kind == Classic && len(lb.SecurityGroups.Given) > 0)

	// The Nodes' rules can tell clients apart only if they see the clients' addresses.
	seeClients := lb.Kind == Network && lb.TargetGroupAttributes[preserveClientIP] != "false"
	lb.RangesNeedGroups = lb.Restricted() && (!seeClients || settings.DisableSecurityGroupIngress)
	if lb.RangesNeedGroups {
		lb.SecurityGroups.Managed = true
	}

	if strings.TrimSpace(r.written[keyPrefixLists]) != "" {
		lb.Unenforceable = fmt.Errorf("annotation %s%s is not supported: restrict access with spec.loadBalancerSourceRanges or annotation %s",
			Prefix, keyPrefixLists, AnnotationSecurityGroups)
	}
}

// sourceRanges returns the Service's ranges of each IP family, sorted. It needs an IPv4
// one unless given groups decide who is admitted.
func (r *reader) sourceRanges(service *v1.Service, givenGroups bool) (ipv4, ipv6 []string) {
	field := "annotation " + v1.AnnotationLoadBalancerSourceRangesKey
	written := service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]
	if len(service.Spec.LoadBalancerSourceRanges) > 0 {
		field, written = "spec.loadBalancerSourceRanges", strings.Join(service.Spec.LoadBalancerSourceRanges, ",")
	}
	parsed, err := servicehelpers.GetLoadBalancerSourceRanges(service)
	if err != nil {
		r.errorf("%s cannot be read from %.100q: want CIDRs, such as 10.0.0.0/24", field, written)
		return nil, nil
	}
	for _, cidr := range slices.Sorted(slices.Values(parsed.StringSlice())) {
		if IsIPv6(cidr) {
			ipv6 = append(ipv6, cidr)
		} else {
			ipv4 = append(ipv4, cidr)
		}
	}
	if len(ipv4) == 0 && !givenGroups {
		r.errorf("%s holds only IPv6 ranges: want an IPv4 range too, as every load balancer has IPv4 addresses", field)
	}
	return ipv4, ipv6
}

// IsIPv6 reports whether a CIDR is an IPv6 one.
func IsIPv6(cidr string) bool { return strings.Contains(cidr, ":") }

// Restricted reports whether the source ranges shut out some IPv4 clients.
func (lb *LoadBalancer) Restricted() bool { return !slices.Contains(lb.SourceRanges, Anywhere) }
