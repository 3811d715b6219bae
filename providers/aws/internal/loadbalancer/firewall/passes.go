package firewall

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// placedRule is a rule in one group.
type placedRule struct {
	group string
	ruleKey
}

// passes keeps the concurrent syncs of a shard from revoking each other's rules.
//
// Load balancers share some rules in the Nodes' groups. A sync that is over shows in
// the cloud, where others look before they revoke. One that is under way may not, so
// it declares here what it needs and what it revokes. No call is made under the
// mutex, so a call that hangs holds up no other sync. The zero value is ready.
type passes struct {
	mu   sync.Mutex
	open []*pass
	// revocations counts the passes that have ended, and had set out to revoke rules.
	revocations int
}

// pass is one load balancer's reading and changing of the Nodes' groups.
type pass struct {
	all            *passes
	needs, revokes sets.Set[placedRule]
	// concurrent are the passes that were open at some time while this one was.
	concurrent []*pass
	// revocationsBefore is the count of revocations when it began.
	revocationsBefore int
}

// begin must come before the groups are read.
func (all *passes) begin() *pass {
	all.mu.Lock()
	defer all.mu.Unlock()
	p := &pass{all: all, needs: sets.New[placedRule](), revokes: sets.New[placedRule](), concurrent: slices.Clone(all.open), revocationsBefore: all.revocations}
	for _, other := range all.open {
		other.concurrent = append(other.concurrent, p)
	}
	all.open = append(all.open, p)
	return p
}

func (p *pass) end() {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.all.open = slices.DeleteFunc(p.all.open, func(other *pass) bool { return other == p })
	p.concurrent = nil
	if len(p.revokes) > 0 {
		p.all.revocations++
	}
}

// need keeps concurrent passes from revoking the rules. It returns false if one has
// already set out to, so that a rule which this pass has seen may be gone.
func (p *pass) need(rules []placedRule) bool {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.needs.Insert(rules...)
	return !slices.ContainsFunc(p.concurrent, func(other *pass) bool { return other.revokes.HasAny(rules...) })
}

// claim removes from an edit's revocations what a concurrent pass needs, and declares the rest.
func (p *pass) claim(e *edit) {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	e.revoke = slices.DeleteFunc(e.revoke, func(r rule) bool {
		return slices.ContainsFunc(p.concurrent, func(other *pass) bool { return other.needs.Has(placedRule{e.group, r.ruleKey}) })
	})
	for _, r := range e.revoke {
		p.revokes.Insert(placedRule{e.group, r.ruleKey})
	}
}

// revokedWithOthers reports whether this pass and a concurrent one have both revoked
// rules. Each may then have left a shared rule for the sake of the other.
func (p *pass) revokedWithOthers() bool {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	return len(p.revokes) > 0 && slices.ContainsFunc(p.concurrent, func(other *pass) bool { return len(other.revokes) > 0 })
}
