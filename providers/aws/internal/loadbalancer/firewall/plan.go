package firewall

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// plan holds the edits for one load balancer, before the needs of the others are considered.
type plan struct {
	edits []edit
	// err names the instances for which no rule can be made.
	err error
}

// planner computes a plan. It makes no call.
type planner struct {
	want          *model.LoadBalancer
	groups        []group
	own, obsolete []group
	before, after []string
	destinations  targets.Destinations
	classic       bool
	network       *Traffic
}

// use says whether a load balancer has targets in a security group.
type use int

const (
	unused use = iota
	// maybeUsed counts as used if the group already has a rule for the load balancer.
	maybeUsed
	used
)

func (p *planner) plan() plan {
	uses, err := p.uses()
	result := plan{err: err}
	for _, g := range p.groups {
		if contains(p.own, g.id) {
			continue
		}
		u := uses[g.id]
		if u == unused && p.destinations.Incomplete {
			u = maybeUsed
		}
		e := edit{group: g.id}
		if p.classic {
			e.grant, e.revoke = p.classicRules(g, u)
		}
		if p.network != nil {
			grant, revoke := p.networkRules(g, u)
			e.grant, e.revoke = append(e.grant, grant...), append(e.revoke, revoke...)
		}
		// EC2 cannot delete a group that a rule refers to.
		for _, r := range g.rules {
			if contains(p.obsolete, r.group) && !slices.Contains(e.revoke, r) {
				e.revoke = append(e.revoke, r)
			}
		}
		if len(e.grant)+len(e.revoke) > 0 {
			result.edits = append(result.edits, e)
		}
	}
	return result
}

func contains(groups []group, id string) bool {
	return slices.ContainsFunc(groups, func(g group) bool { return g.id == id })
}

// uses finds each instance's group: its one cluster-tagged group, or else its only one.
func (p *planner) uses() (map[string]use, error) {
	tagged := p.tagged()
	uses := map[string]use{}
	var unclear []string
	for _, instance := range p.destinations.Instances {
		choices := slices.DeleteFunc(slices.Clone(instance.SecurityGroups), func(id string) bool { return !tagged.Has(id) })
		if len(choices) == 0 {
			choices = instance.SecurityGroups
		}
		if len(choices) == 1 {
			uses[choices[0]] = used
		} else if len(choices) > 1 {
			unclear = append(unclear, instance.ID)
			for _, id := range instance.SecurityGroups {
				uses[id] = max(uses[id], maybeUsed)
			}
		}
	}
	if len(unclear) > 0 {
		return uses, fmt.Errorf("cannot tell which security group of %s should let the load balancer in: give exactly one the cluster's tag", reconcile.Summarize(unclear))
	}
	return uses, nil
}

func (p *planner) tagged() sets.Set[string] {
	tagged := sets.New[string]()
	for _, g := range p.groups {
		if g.clusterTagged {
			tagged.Insert(g.id)
		}
	}
	for _, g := range p.own {
		tagged.Insert(g.id)
	}
	return tagged
}

// classicRules keeps one rule that allows all traffic from the load balancer's
// group. That rule has no description, so on a group without the cluster's tag it
// could be an operator's, and is never revoked.
func (p *planner) classicRules(g group, u use) (grant, revoke []rule) {
	if u != used && !slices.ContainsFunc(g.rules, func(r rule) bool { return r.group != "" }) {
		return nil, nil
	}
	sources, former := p.sources(p.after), p.sources(p.before)
	admits := func(id string) bool { return g.has(groupKey(id)) }
	needed := u == used || u == maybeUsed && g.clusterTagged && slices.ContainsFunc(slices.Concat(sources, former), admits)
	if needed && len(sources) > 0 && !slices.ContainsFunc(sources, admits) {
		grant = []rule{{ruleKey: groupKey(sources[0])}}
	}
	for _, r := range g.rules {
		ours := r.ruleKey == groupKey(r.group) && r.description == "" && r.group != g.id &&
			(slices.Contains(sources, r.group) || slices.Contains(former, r.group))
		stale := !needed || !slices.Contains(p.after, r.group)
		if ours && stale && g.clusterTagged {
			revoke = append(revoke, r)
		}
	}
	return grant, revoke
}

// sources returns the attached groups that a rule may come from, best first: the
// first with the cluster's tag, and the first of all. The stock CCM picks either,
// depending on the order in which AWS lists them.
func (p *planner) sources(attached []string) []string {
	if len(attached) == 0 {
		return nil
	}
	given, extra := p.want.SecurityGroups.Given, p.want.SecurityGroups.Extra
	position := func(id string) int {
		if i := slices.Index(given, id); i >= 0 {
			return i
		}
		return len(given) + 1 + slices.Index(extra, id)
	}
	ordered := slices.SortedFunc(slices.Values(attached), func(a, b string) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a, b))
	})
	if i := slices.IndexFunc(ordered, p.tagged().Has); i > 0 {
		return []string{ordered[i], ordered[0]}
	}
	return ordered[:1]
}
