package firewall

import (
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
func (t *Traffic) checksNeedRules(ranges []string) bool {
	return t.UDP || !slices.Equal(ranges, []string{model.Anywhere}) || !sets.New(t.NodePorts...).Equal(sets.New(t.HealthPorts...))
}

func (t *Traffic) rules(name string, ranges []string) []rule {
	var rules []rule
	add := func(protocol string, ports []int32, cidrs []string, description string) {
		for _, port := range ports {
			for _, cidr := range cidrs {
				rules = append(rules, rule{ruleKey: portKey(protocol, port, cidr), description: description})
			}
		}
	}
	if t.checksNeedRules(ranges) {
		add(tcp, t.HealthPorts, t.SubnetCIDRs, healthMarker+name)
	}
	add(transport(t.UDP), t.NodePorts, ranges, clientMarker+name)
	if len(t.NodePorts) > 0 {
		for _, cidr := range ranges {
			rules = append(rules, rule{ruleKey: mtuKey(cidr), description: mtuMarker})
		}
	}
	return rules
}

// sourceRanges returns the ranges to allow. For an invalid Service, these are the
// ranges of the existing rules, if there are any.
func (p *planner) sourceRanges() []string {
	if p.want.Valid && p.want.Kind == model.Network {
		return p.want.SourceRanges
	}
	existing := sets.New[string]()
	for _, g := range p.groups {
		existing = existing.Union(clientRanges(g.rules, clientMarker+p.want.Name))
	}
	if len(existing) == 0 {
		return p.want.SourceRanges
	}
	return sets.List(existing)
}

func clientRanges(rules []rule, marker string) sets.Set[string] {
	ranges := sets.New[string]()
	for _, r := range rules {
		if strings.HasPrefix(r.description, marker) {
			ranges.Insert(r.cidr)
		}
	}
	return ranges
}

func (p *planner) networkRules(g group, u use) (grant, revoke []rule) {
	t, client, health := p.network, clientMarker+p.want.Name, healthMarker+p.want.Name
	marked := func(r rule) bool { return r.description == client || r.description == health }

	var wanted group
	keepHealth := false
	admitted := slices.ContainsFunc(g.rules, marked)
	if u == used || u == maybeUsed && admitted {
		if t.TargetsOnly && admitted {
			return nil, nil
		}
		ranges := p.sourceRanges()
		wanted.rules = t.rules(p.want.Name, ranges)
		grant = g.missing(wanted.rules)
		// The stock CCM leaves needless health rules in place, and adoption changes nothing.
		keepHealth = !t.checksNeedRules(ranges)
	}

	var kept []rule
	for _, r := range g.rules {
		stale := r.description == client || r.description == health && !keepHealth || u != maybeUsed && p.inherited(r)
		if stale && !wanted.has(r.ruleKey) {
			revoke = append(revoke, r)
		} else {
			kept = append(kept, r)
		}
	}
	if t.gone && g.clusterTagged || slices.ContainsFunc(revoke, marked) {
		clients := clientRanges(kept, clientMarker)
		for _, r := range kept {
			if r.description == mtuMarker && !clients.Has(r.cidr) && !wanted.has(r.ruleKey) {
				revoke = append(revoke, r)
			}
		}
	}
	return grant, revoke
}

// inherited reports whether a rule has another load balancer's name, and covers a
// health check port that this one has stopped using. The other one may have been
// deleted, and have left the rule for this one.
func (p *planner) inherited(r rule) bool {
	owner, isHealth := strings.CutPrefix(r.description, healthMarker)
	return isHealth && owner != p.want.Name &&
		slices.Contains(p.network.FormerHealthPorts, r.from) && !slices.Contains(p.network.HealthPorts, r.from)
}
