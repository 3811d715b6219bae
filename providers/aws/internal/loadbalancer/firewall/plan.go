package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// plan holds the edits for one load balancer, before the needs of the others are considered.
type plan struct {
	edits []edit
	// needs are the rules that the load balancer relies on, whether or not they exist yet.
	needs []placedRule
	// err says why a rule that is needed cannot be made.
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
	dualStack     bool
	// edited are the groups from which this sync has already revoked rules.
	edited sets.Set[string]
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
		var needs, revoke []rule
		if p.classic {
			needs, revoke = p.classicRules(g, u)
		}
		if p.network != nil {
			moreNeeds, moreRevoked := p.networkRules(g, u)
			needs, revoke = append(needs, moreNeeds...), append(revoke, moreRevoked...)
		}
		for _, r := range needs {
			if owner, ok := p.borrowed(g, r); ok {
				// It goes with its owner, and this load balancer must then be quick to grant its own.
				wait := fmt.Sprintf("security group %s admits node port %d only by a rule of load balancer %s: waiting for that to be deleted", g.id, r.from, owner)
				result.err = cmp.Or(result.err, error(api.NewRetryError(wait, reconcile.RetryDelay)))
				continue
			}
			result.needs = append(result.needs, placedRule{g.id, r.ruleKey})
		}
		e := edit{group: g.id, grant: g.missing(needs), revoke: append(revoke, p.obsoleteRules(g, revoke)...)}
		if len(e.grant)+len(e.revoke) > 0 {
			result.edits = append(result.edits, e)
		}
	}
	return result
}

// obsoleteRules returns the further rules that refer to an obsolete group, which EC2
// cannot delete until they are gone. In another cluster's group, that is only the
// rule that this one may have made.
func (p *planner) obsoleteRules(g group, revoked []rule) []rule {
	return slices.DeleteFunc(slices.Clone(g.rules), func(r rule) bool {
		return !contains(p.obsolete, r.group) || slices.Contains(revoked, r) || g.foreign && !isClassicRule(r)
	})
}

func isClassicRule(r rule) bool { return r.ruleKey == groupKey(r.group) && r.description == "" }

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

// classicRules keeps one rule from the load balancer's group. Any will do, as an
// operator may have narrowed it, and a new one allows all traffic. That has no
// description, so on a group without the cluster's tag it could be an operator's, and
// is never revoked.
func (p *planner) classicRules(g group, u use) (needs, revoke []rule) {
	if u != used && !slices.ContainsFunc(g.rules, func(r rule) bool { return r.group != "" }) {
		return nil, nil
	}
	sources, former := p.sources(p.after), p.formerSources()
	from := func(ids []string) int {
		return slices.IndexFunc(g.rules, func(r rule) bool {
			// An NLB with the same group has rules for its own node ports only.
			return r.group != "" && slices.Contains(ids, r.group) && !strings.HasPrefix(r.description, clientMarker)
		})
	}
	needed := u == used || u == maybeUsed && g.clusterTagged && from(slices.Concat(sources, former)) >= 0
	switch {
	case !needed || len(sources) == 0:
	case from(sources) >= 0:
		needs = []rule{g.rules[from(sources)]}
	default:
		needs = []rule{{ruleKey: groupKey(sources[0])}}
	}
	for _, r := range g.rules {
		ours := isClassicRule(r) && r.group != g.id && (slices.Contains(sources, r.group) || slices.Contains(former, r.group))
		stale := !needed || !slices.Contains(p.after, r.group)
		if ours && stale && g.clusterTagged {
			revoke = append(revoke, r)
		}
	}
	return needs, revoke
}

// formerSources returns the groups attached before this sync that a rule may come from.
// If the annotations no longer say which of them came first, it may be any.
func (p *planner) formerSources() []string {
	ordered := slices.ContainsFunc(p.before, func(id string) bool {
		return contains(p.own, id) || slices.Contains(p.want.SecurityGroups.Given, id)
	})
	if !ordered {
		return p.before
	}
	former := p.sources(p.before)
	for _, id := range p.before {
		// One that the annotations have just dropped may have come before those that they still name.
		if len(p.after) > 0 && !slices.Contains(p.after, id) {
			former = append(former, id)
		}
	}
	return former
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
