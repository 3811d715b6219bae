package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

const anywhere = "0.0.0.0/0"

// checkFinalServices compares each Service with what its cloud would do with its traffic.
func (r *result) checkFinalServices(h history) {
	for _, p := range h.periods {
		var flaw string
		switch {
		case !p.released.IsZero():
		case !p.unwanted.IsZero():
			flaw = "is still held by a finalizer"
		default:
			flaw = flawOfService(h, p)
		}
		if flaw != "" {
			r.report(serviceUnconverged, "%s %s", p, flaw)
		}
	}
}

func flawOfService(h history, p *period) string {
	i := slices.IndexFunc(h.balancers, func(b loadBalancer) bool {
		return b.kind == p.kind && p.has(object{service: b.service})
	})
	if i < 0 {
		return "has no " + string(p.kind)
	}
	listeners := h.balancers[i].listeners
	nodePorts := map[int32]int32{}
	for _, l := range listeners {
		nodePorts[l.port] = l.nodePort
	}
	if !maps.Equal(nodePorts, p.nodePorts) {
		return fmt.Sprintf("has the ports %v, want %v", nodePorts, p.nodePorts)
	}
	for _, l := range listeners {
		flaw := flawOfListener(h, p, l)
		if flaw != "" {
			return fmt.Sprintf("%s, on port %d", flaw, l.port)
		}
	}
	return ""
}

func flawOfListener(h history, p *period, l listener) string {
	if !slices.Equal(l.sources, p.admits()) {
		return fmt.Sprintf("admits %v, want %v", l.sources, p.admits())
	}
	if shown := addressesOf(h.services[p.name]); !slices.Equal(shown, []string{l.address}) {
		return fmt.Sprintf("shows the addresses %v, want %s", shown, l.address)
	}
	// A machine that is down may stay a target for as long as it has a Node.
	allowed := map[string]bool{}
	for name, m := range h.machines {
		if m.owner != p.owner || h.nodes[name] == nil {
			continue
		}
		allowed[m.hop] = true
		if m.state == running && !slices.Contains(l.targets, m.hop) {
			return "lacks the target " + name
		}
	}
	for _, target := range l.targets {
		if !allowed[target] {
			return "has the target " + target + ", which is no Node of the shard"
		}
	}
	return ""
}

// admits returns the ranges that the Service is open to.
func (p *period) admits() []string {
	if len(p.sources) == 0 {
		return []string{anywhere}
	}
	return slices.Sorted(slices.Values(p.sources))
}

func addressesOf(service *v1.Service) []string {
	if service == nil {
		return nil
	}
	var addresses []string
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(ingress.Hostname, ingress.IP))
	}
	return addresses
}

// checkFinalObjects wants a reason for each object in the clouds.
func (r *result) checkFinalObjects(h history) {
	type use struct {
		period *period
		kind   objectKind
	}
	counts := map[use]int{}
	for _, o := range h.objects {
		if slices.Contains(h.foreign, o) || o.kind.isRoute() && leadsToNode(h, o) {
			continue
		}
		i := slices.IndexFunc(h.periods, func(p *period) bool { return p.released.IsZero() && p.needs(o) })
		if i < 0 {
			r.report(orphaned, "%s", o)
			continue
		}
		p := h.periods[i]
		counts[use{p, o.kind}]++
		if o.kind != securityRule && counts[use{p, o.kind}] > p.allowance(o.kind) {
			r.report(orphaned, "%s is one too many for %s", o, p)
		}
	}
}

func leadsToNode(h history, route object) bool {
	for name, m := range h.machines {
		if h.nodes[name] != nil && m.routedBy(route) {
			return true
		}
	}
	return false
}

// partsOf lists what a load balancer of a kind is made of.
func partsOf(kind objectKind) []objectKind {
	switch kind {
	case classicBalancer:
		return []objectKind{classicBalancer, securityGroup, securityRule}
	case networkBalancer:
		return []objectKind{networkBalancer, targetGroup, securityGroup, securityRule}
	default:
		return []objectKind{virtualServer, pool, monitor, allocation, sourceGroup, lbService}
	}
}

// needs reports whether the Service, as it is now, has a use for an object.
func (p *period) needs(o object) bool {
	ports := slices.AppendSeq(slices.Collect(maps.Keys(p.nodePorts)), maps.Values(p.nodePorts))
	shared := o.service == "" && (o.kind == lbService || o.kind == securityRule && o.source != "" && p.kind == networkBalancer)
	return (shared || p.has(o)) &&
		slices.Contains(partsOf(p.kind), o.kind) &&
		(o.port == 0 || slices.Contains(ports, o.port)) &&
		(o.source == "" || slices.Contains(p.admits(), o.source))
}

// allowance returns how many objects of a kind the Service may have.
func (p *period) allowance(kind objectKind) int {
	switch kind {
	case targetGroup, virtualServer, pool, monitor:
		return len(p.nodePorts)
	case sourceGroup:
		return min(len(p.sources), 1)
	default:
		return 1
	}
}
