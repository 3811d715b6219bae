package firewall

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// Only these descriptions tell a Network load balancer's rules from others. The
// first two end in its name. The last marks rules that all of them share.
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

	// FormerHealthPorts are those that it checked before this sync.
	FormerHealthPorts []int32

	// TargetsOnly leaves a group as it is if it has rules and is still in use.
	TargetsOnly bool

	gone bool
}

// checksNeedRules is false if the rules for clients admit health checks too.
func (t *Traffic) checksNeedRules(ranges []string) bool {
	return t.UDP || !slices.Equal(ranges, []string{model.Anywhere}) || !sets.New(t.NodePorts...).Equal(sets.New(t.HealthPorts...))
}

func (t *Traffic) rules(name string, ranges []string) []rule {
	var rules []rule
	add := func(protocol string, ports []int32, cidrs []string, description string) {
		for _, port := range ports {
			for _, cidr := range cidrs {
				rules = append(rules, rule{permit: portPermit(protocol, port, cidr), description: description})
			}
		}
	}
	if t.checksNeedRules(ranges) {
		add(tcp, t.HealthPorts, t.SubnetCIDRs, healthMarker+name)
	}
	add(transport(t.UDP), t.NodePorts, ranges, clientMarker+name)
	if len(t.NodePorts) > 0 {
		for _, cidr := range ranges {
			rules = append(rules, rule{permit: mtuPermit(cidr), description: mtuMarker})
		}
	}
	return rules
}

// sourceRanges of a faulty Service are those in force, if any are.
func (p *planner) sourceRanges() []string {
	if p.want.Valid && p.want.Kind == model.Network {
		return p.want.SourceRanges
	}
	inForce := sets.New[string]()
	for _, g := range p.groups {
		inForce = inForce.Union(clientRanges(g.rules, clientMarker+p.want.Name))
	}
	if len(inForce) == 0 {
		return p.want.SourceRanges
	}
	return sets.List(inForce)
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
	if admitted := slices.ContainsFunc(g.rules, marked); u == used || u == perhapsUsed && admitted {
		if t.TargetsOnly && admitted {
			return nil, nil
		}
		ranges := p.sourceRanges()
		wanted.rules = t.rules(p.want.Name, ranges)
		grant = g.lacking(wanted.rules)
		// The stock CCM leaves needless health rules in place, and adoption changes nothing.
		keepHealth = !t.checksNeedRules(ranges)
	}

	var kept []rule
	for _, r := range g.rules {
		stale := r.description == client || r.description == health && !keepHealth || u != perhapsUsed && p.inherited(r)
		if stale && !wanted.has(r.permit) {
			revoke = append(revoke, r)
		} else {
			kept = append(kept, r)
		}
	}
	if t.gone && g.clusterTagged || slices.ContainsFunc(revoke, marked) {
		clients := clientRanges(kept, clientMarker)
		for _, r := range kept {
			if r.description == mtuMarker && !clients.Has(r.cidr) && !wanted.has(r.permit) {
				revoke = append(revoke, r)
			}
		}
	}
	return grant, revoke
}

// inherited reports whether a rule admitted health checks that this load balancer
// no longer makes, under another's name. That one may have gone and left it behind.
func (p *planner) inherited(r rule) bool {
	owner, isHealth := strings.CutPrefix(r.description, healthMarker)
	return isHealth && owner != p.want.Name &&
		slices.Contains(p.network.FormerHealthPorts, r.from) && !slices.Contains(p.network.HealthPorts, r.from)
}
