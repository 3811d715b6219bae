package faultproxy

import (
	"slices"
	"sync/atomic"
)

// Rule applies a Fault to chosen calls. Where several rules choose one call,
// they nest: the oldest sees the request first and the response last.
type Rule struct {
	// Operation limits the rule to one [Call.Operation]. Empty means any.
	Operation string
	// Match, if set, limits it further. It runs under the proxy's lock, so it
	// may keep state but must not call the Proxy.
	Match func(Call) bool
	// Skip is the number of matching calls to let through first.
	Skip int
	// Count is the number of calls to apply the fault to. Zero means all.
	Count int
	// Fault is what happens to them. Nil only counts them.
	Fault Fault
}

// ActiveRule is a Rule that was added to a Proxy.
type ActiveRule struct {
	rule    Rule
	proxy   *Proxy
	removed chan struct{}
	matched int
	hits    atomic.Int64
}

// Add puts a rule into effect for calls that arrive from now on.
func (p *Proxy) Add(rule Rule) *ActiveRule {
	active := &ActiveRule{rule: rule, proxy: p, removed: make(chan struct{})}
	p.update(func() { p.rules = append(p.rules, active) })
	return active
}

// RemoveRules removes every rule.
func (p *Proxy) RemoveRules() {
	p.update(func() {
		for _, rule := range p.rules {
			close(rule.removed)
		}
		p.rules = nil
	})
}

// Remove ends the rule and releases the calls that it holds. It may be repeated.
func (r *ActiveRule) Remove() {
	p := r.proxy
	p.update(func() {
		if i := slices.Index(p.rules, r); i >= 0 {
			p.rules = slices.Delete(p.rules, i, i+1)
			close(r.removed)
		}
	})
}

// Hits returns the number of calls that the rule has chosen, held ones included.
func (r *ActiveRule) Hits() int { return int(r.hits.Load()) }

// record logs a call and returns the rules that choose it.
func (p *Proxy) record(call *Call) []*ActiveRule {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, call)
	var chosen []*ActiveRule
	for _, rule := range p.rules {
		if rule.choose(*call) {
			chosen = append(chosen, rule)
		}
	}
	return chosen
}

func (r *ActiveRule) choose(call Call) bool {
	if r.rule.Operation != "" && r.rule.Operation != call.Operation {
		return false
	}
	if r.rule.Match != nil && !r.rule.Match(call) {
		return false
	}
	r.matched++
	if r.matched <= r.rule.Skip || (r.rule.Count > 0 && r.Hits() >= r.rule.Count) {
		return false
	}
	r.hits.Add(1)
	return true
}
