package firewall

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// These descriptions are all that identifies a Network load balancer's rules. The
// first two are followed by its name. The last marks the rules that all of them
// share.
const (
	clientMarker = "kubernetes.io/rule/nlb/client="
	healthMarker = "kubernetes.io/rule/nlb/health="
	mtuMarker    = "kubernetes.io/rule/nlb/mtu"
)

// Traffic is what a Network load balancer sends to its Nodes.
type Traffic struct {
	UDP                    bool
	NodePorts, HealthPorts []int32
	SubnetCIDRs            []string

	// FormerHealthPorts are the health check ports from before this sync.
	FormerHealthPorts []int32

	// TargetsOnly is set for an update of the targets. A group that has the load
	// balancer's rules and is still in use is then left as it is.
	TargetsOnly bool

	gone bool
}

// checksNeedRules reports whether health checks need rules of their own, because the
// rules for clients do not cover them.
func (t *Traffic) checksNeedRules(sources []string) bool {
	ipv4 := slices.DeleteFunc(slices.Clone(sources), model.IsIPv6)
	return t.UDP || !slices.Equal(ipv4, []string{model.Anywhere}) || !sets.New(t.NodePorts...).Equal(sets.New(t.HealthPorts...))
}

func (t *Traffic) rules(name string, sources []string) []rule {
	var rules []rule
	add := func(protocol string, ports []int32, sources []string, description string) {
		for _, port := range ports {
			for _, source := range sources {
				rules = append(rules, rule{ruleKey: portKey(protocol, port, source), description: description})
			}
		}
	}
	if t.checksNeedRules(sources) {
		add(tcp, t.HealthPorts, t.SubnetCIDRs, healthMarker+name)
	}
	add(transport(t.UDP), t.NodePorts, sources, clientMarker+name)
	for _, source := range sources {
		if len(t.NodePorts) > 0 && !model.IsIPv6(source) && !strings.HasPrefix(source, groupPrefix) {
			rules = append(rules, rule{ruleKey: mtuKey(source), description: mtuMarker})
		}
	}
	return rules
}

// clientSources returns the CIDRs or the group that the node ports admit. For an
// invalid Service, these are those of the existing rules, if there are any.
func (p *planner) clientSources() []string {
	existing := sets.New[string]()
	for _, g := range p.groups {
		existing = existing.Union(sourcesOf(g.rules, clientMarker+p.want.Name))
	}
	if len(existing) > 0 && (!p.want.Valid || p.want.Kind != model.Network) {
		return sets.List(existing)
	}
	groups := p.want.SecurityGroups
	if groups.SourceOfNodeRules && !p.want.Restricted() && slices.Contains(p.after, groups.Given[0]) {
		return groups.Given[:1]
	}
	return clientRanges(p.want, p.dualStack, existing)
}

// clientRanges returns the ranges that a load balancer admits, given those that it does
// now. Only other CCMs make dual-stack ones, and they open those to every IPv6 address
// where a Service names no range. That is kept, but not begun.
func clientRanges(want *model.LoadBalancer, dualStack bool, existing sets.Set[string]) []string {
	switch {
	case !dualStack:
		return want.SourceRanges
	case len(want.IPv6Ranges) == 0 && !want.Restricted() && existing.Has(model.AnywhereIPv6):
		return append(slices.Clone(want.SourceRanges), model.AnywhereIPv6)
	default:
		return slices.Concat(want.SourceRanges, want.IPv6Ranges)
	}
}

// sourcesOf returns the sources of the rules whose description begins with marker.
func sourcesOf(rules []rule, marker string) sets.Set[string] {
	sources := sets.New[string]()
	for _, r := range rules {
		if strings.HasPrefix(r.description, marker) {
			sources.Insert(cmp.Or(r.cidr, r.group))
		}
	}
	return sources
}

func (p *planner) networkRules(g group, u use) (needs, revoke []rule) {
	t, client, health := p.network, clientMarker+p.want.Name, healthMarker+p.want.Name
	marked := func(r rule) bool { return r.description == client || r.description == health }

	var wanted group
	keepHealth := func(rule) bool { return false }
	admitted := slices.ContainsFunc(g.rules, marked)
	if u == used || u == maybeUsed && admitted {
		if t.TargetsOnly && admitted {
			return nil, nil
		}
		sources := p.clientSources()
		wanted.rules = t.rules(p.want.Name, sources)
		// The stock CCM leaves needless health rules in place, and adoption changes nothing.
		// Those for IPv6 let in the checks of a dual-stack load balancer.
		keepHealth = func(r rule) bool {
			return !t.checksNeedRules(sources) || p.dualStack && model.IsIPv6(r.cidr) && slices.Contains(t.HealthPorts, r.from)
		}
	}

	// A rule with another's name is this cluster's business only in a group of its Nodes.
	mayInherit := u != maybeUsed && (g.clusterTagged || admitted || u == used || p.edited.Has(g.id))
	var kept []rule
	for _, r := range g.rules {
		stale := r.description == client || r.description == health && !keepHealth(r) || mayInherit && p.inherited(r)
		if stale && !wanted.has(r.ruleKey) {
			revoke = append(revoke, r)
		} else {
			kept = append(kept, r)
		}
	}
	if t.gone && g.clusterTagged || p.edited.Has(g.id) || slices.ContainsFunc(revoke, marked) {
		revoke = append(revoke, needlessMTURules(kept, wanted)...)
	}
	return wanted.rules, revoke
}

// needlessMTURules returns those of the rules that are for ranges with no client left.
func needlessMTURules(rules []rule, wanted group) []rule {
	clients := sourcesOf(rules, clientMarker).Union(sourcesOf(wanted.rules, clientMarker))
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return r.description != mtuMarker || clients.Has(r.cidr) })
}

// inherited reports whether a rule has another load balancer's name, and covers a
// health check port that this one has stopped using. The other one may have been
// deleted, and have left the rule for this one.
func (p *planner) inherited(r rule) bool {
	owner, isHealth := strings.CutPrefix(r.description, healthMarker)
	return isHealth && owner != p.want.Name &&
		slices.Contains(p.network.FormerHealthPorts, r.from) && !slices.Contains(p.network.HealthPorts, r.from)
}

// borrowed returns the name of another load balancer whose rule for clients is the
// same as one that this one needs. A deleted Service's node port has then been reused
// before its rules went.
func (p *planner) borrowed(g group, needed rule) (owner string, ok bool) {
	for _, r := range g.rules {
		owner, isClient := strings.CutPrefix(r.description, clientMarker)
		if isClient && owner != p.want.Name && r.ruleKey == needed.ruleKey {
			return owner, true
		}
	}
	return "", false
}
