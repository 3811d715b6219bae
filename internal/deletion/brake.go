package deletion

import (
	"slices"
	"time"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/sharding"
)

// outlivedAfter is longer than a dead kubelet's Node stays Ready. A Node that
// outlives its machine by more was running somewhere that the shard cannot see.
const outlivedAfter = 90 * time.Second

// Brake is the state of the circuit breaker for deletions. While there is a sign
// that the shard's view of a scope is at fault, and not the machines, no Node
// there is deleted for being missing. There is one value for each such sign.
type Brake int

const (
	// BrakeOff allows deletion, even if every machine without a recent lookup is missing too.
	BrakeOff Brake = iota
	// BrakeUnsure means that the answer depends on something that has not been read recently.
	BrakeUnsure
	// BrakeNodesAlive means that more Nodes than --not-found-limit are Ready, or
	// stayed Ready, though their machines are missing. Nodes that died with their
	// machines do not count, so a scale-down does not trip it for good.
	BrakeNodesAlive
	// BrakeScopeEmpty means that several machines are missing, and that the cloud
	// shows no machine at all in the scope.
	BrakeScopeEmpty
	// BrakeAccountUnproven means that the backend cannot name its account, and
	// has found no machine since its configuration last changed.
	BrakeAccountUnproven
)

// On reports whether the brake is known to hold.
func (b Brake) On() bool { return b != BrakeOff && b != BrakeUnsure }

// Evidence is what the brake knows apart from the Nodes.
type Evidence struct {
	// AccountUnproven is the condition of BrakeAccountUnproven.
	AccountUnproven bool

	// Checks has the last answer of the backend's ScopeChecker for each scope.
	Checks map[string]ScopeCheck
}

// ScopeCheck is one answer to the question whether a scope shows any machine.
type ScopeCheck struct {
	Started      time.Time
	ShowsMachine bool
}

// WholeShard is the scope under which --sole-owner counts Nodes. A Node whose
// machine was never found has no scope of its own.
const WholeShard = ""

// Counts counts the Nodes of one scope.
type Counts struct {
	total, missing int
	anyReady       bool

	// alive counts the Nodes that are or stayed Ready though their machine is missing.
	alive int

	// seen has the start of the last lookup of each machine that the cloud knows.
	// readySeen has those of Ready Nodes only, and ready counts the Ready Nodes
	// that are not missing, seen or not. Both lists are sorted.
	seen, readySeen []time.Time
	ready           int

	accountUnproven bool
	check           ScopeCheck
}

// ScopeCounts has the Counts of each scope.
type ScopeCounts map[string]*Counts

// CountByScope counts the Nodes that the shard is responsible for. A Node with
// the missing-since annotation counts as missing even before its first lookup,
// so a restart does not release the brake.
func (p Policy) CountByScope(statuses []nodestate.Status, evidence Evidence) ScopeCounts {
	byScope := ScopeCounts{}
	for _, status := range statuses {
		for _, scope := range p.ScopesOf(status) {
			if byScope[scope] == nil {
				byScope[scope] = &Counts{accountUnproven: evidence.AccountUnproven, check: evidence.Checks[scope]}
			}
			byScope[scope].add(status)
		}
	}
	for _, counts := range byScope {
		slices.SortFunc(counts.seen, time.Time.Compare)
		slices.SortFunc(counts.readySeen, time.Time.Compare)
	}
	return byScope
}

// ScopesOf returns the scopes in whose Counts the Node is included.
func (p Policy) ScopesOf(status nodestate.Status) []string {
	switch {
	case p.Static:
	case status.Relation == sharding.Owned && p.SoleOwner:
		return []string{sharding.OwnerOf(status.Node).Scope, WholeShard}
	case status.Relation == sharding.Owned:
		return []string{sharding.OwnerOf(status.Node).Scope}
	case p.adopts(status):
		return []string{WholeShard}
	}
	return nil
}

func (c *Counts) add(status nodestate.Status) {
	ready := nodeinfo.ReadinessOf(status.Node).Ready
	c.total++
	c.anyReady = c.anyReady || ready
	if status.Missing() {
		c.missing++
		if ready || outlivedMachine(status) {
			c.alive++
		}
		return
	}
	if ready {
		c.ready++
	}
	// A pending lookup may be about to report the machine missing.
	if !status.Observation.AccountedFor() || status.LookupPending {
		return
	}
	c.seen = append(c.seen, status.Observation.Started)
	if ready {
		c.readySeen = append(c.readySeen, status.Observation.Started)
	}
}

// outlivedMachine reports whether a Node that is not Ready stayed Ready for long
// after its machine went missing.
func outlivedMachine(status nodestate.Status) bool {
	missingSince, marked := sharding.MissingSince(status.Node)
	return marked && nodeinfo.ReadinessOf(status.Node).Since.Sub(missingSince) > outlivedAfter
}

// Brake returns the state of the brake. A read counts only if it was started at
// or after since. c may be nil.
func (c *Counts) Brake(limit Limit, since time.Time) Brake {
	switch {
	case c == nil:
		return BrakeUnsure
	case limit.unlimited():
		return BrakeOff
	}
	seen := countSince(c.seen, since)
	readyUnread := c.ready - countSince(c.readySeen, since)
	checked := !c.check.Started.IsZero() && !c.check.Started.Before(since)
	showsMachine := seen > 0 || checked && c.check.ShowsMachine

	switch {
	case c.accountUnproven && c.missing > 0:
		return BrakeAccountUnproven
	case limit.exceeded(c.alive, c.total), limit.percent && c.anyReady && c.missing == c.total:
		// However small the scope: no machine can be seen, yet a kubelet reports.
		return BrakeNodesAlive
	case checked && !showsMachine && c.missing == c.total && limit.several(c.missing):
		return BrakeScopeEmpty
	case limit.exceeded(c.alive+readyUnread, c.total), limit.percent && c.anyReady && seen == 0:
		return BrakeUnsure
	case !showsMachine && limit.several(c.total):
		return BrakeUnsure
	}
	return BrakeOff
}

// NeedsCheck reports whether only the ScopeChecker can tell if the scope shows a
// machine, and has not been asked since the given time. c may be nil.
func (c *Counts) NeedsCheck(since time.Time) bool {
	return c != nil && countSince(c.seen, since) == 0 && (c.check.Started.IsZero() || c.check.Started.Before(since))
}

func countSince(sorted []time.Time, since time.Time) int {
	older, _ := slices.BinarySearchFunc(sorted, since, time.Time.Compare)
	return len(sorted) - older
}

// Brake returns a state that is On if the brake holds in any scope, or BrakeOff.
func (c ScopeCounts) Brake(limit Limit) Brake {
	holding := BrakeOff
	for _, counts := range c {
		if brake := counts.Brake(limit, time.Time{}); brake.On() {
			holding = max(holding, brake)
		}
	}
	return holding
}
