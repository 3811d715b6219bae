package deletion

import (
	"slices"
	"time"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/sharding"
)

// Brake is the state of the circuit breaker for deletions. When many machines
// of one scope are missing at once, the fault is more likely in the credentials
// or the API than in the machines, so no Node is deleted for being missing.
type Brake int

const (
	// BrakeOff allows deletion: the limit is not exceeded, even if every machine
	// without a recent lookup is missing too.
	BrakeOff Brake = iota
	// BrakeUnsure means that the answer depends on machines without a recent lookup.
	BrakeUnsure
	// BrakeOn forbids deletion: the machines known to be missing exceed the limit.
	BrakeOn
)

// wholeShard is the scope under which --sole-owner counts Nodes. A Node whose
// machine was never found has no scope of its own.
const wholeShard = ""

// Counts counts the Nodes of one scope.
type Counts struct {
	Total, Missing int
	AnyReady       bool

	// seen holds, sorted, the start of the last lookup of each machine that the cloud knows.
	seen []time.Time
}

// ScopeCounts has the Counts of each scope.
type ScopeCounts map[string]*Counts

// CountByScope counts the Nodes that the shard is responsible for. A Node with
// the missing-since annotation counts as missing even before its first lookup,
// so a restart does not release the brake.
func (p Policy) CountByScope(statuses []nodestate.Status) ScopeCounts {
	byScope := ScopeCounts{}
	for _, status := range statuses {
		for _, scope := range p.ScopesOf(status) {
			if byScope[scope] == nil {
				byScope[scope] = &Counts{}
			}
			byScope[scope].add(status)
		}
	}
	for _, counts := range byScope {
		slices.SortFunc(counts.seen, time.Time.Compare)
	}
	return byScope
}

// ScopesOf returns the scopes in whose Counts the Node is included.
func (p Policy) ScopesOf(status nodestate.Status) []string {
	switch {
	case status.Relation == sharding.Owned && p.SoleOwner:
		return []string{sharding.OwnerOf(status.Node).Scope, wholeShard}
	case status.Relation == sharding.Owned:
		return []string{sharding.OwnerOf(status.Node).Scope}
	case p.adopts(status):
		return []string{wholeShard}
	}
	return nil
}

func (c *Counts) add(status nodestate.Status) {
	c.Total++
	c.AnyReady = c.AnyReady || nodeinfo.ReadinessOf(status.Node).Ready
	switch {
	case isMissing(status):
		c.Missing++
	case accountedFor(status.Observation) && !status.LookupPending:
		// A pending lookup may be about to report the machine missing.
		c.seen = append(c.seen, status.Observation.Started)
	}
}

// Brake returns the state of the brake. A machine counts as seen only if its
// lookup was started at or after since. c may be nil.
func (c *Counts) Brake(limit Limit, since time.Time) Brake {
	if c == nil {
		return BrakeUnsure
	}
	stale, _ := slices.BinarySearchFunc(c.seen, since, time.Time.Compare)
	unseen := c.Total - (len(c.seen) - stale)
	switch {
	case limit.Exceeded(c.Missing, c.Total, c.AnyReady):
		return BrakeOn
	case limit.Exceeded(unseen, c.Total, c.AnyReady):
		return BrakeUnsure
	}
	return BrakeOff
}

// Braking reports whether the brake is on in any scope.
func (c ScopeCounts) Braking(limit Limit) bool {
	for _, counts := range c {
		if counts.Brake(limit, time.Time{}) == BrakeOn {
			return true
		}
	}
	return false
}
