package lifecycle

import (
	"slices"
	"time"

	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Brake is whether so many machines are missing that no miss is believed.
type Brake int

const (
	// BrakeOff holds even if every machine not recently seen were missing.
	BrakeOff Brake = iota
	// BrakeUnsure depends on machines that have not been seen recently.
	BrakeUnsure
	// BrakeOn follows from the machines known to be missing.
	BrakeOn
)

// wholeShard is the scope of Nodes that only --sole-owner ties to the shard.
const wholeShard = ""

// Tally counts the Nodes of one scope.
type Tally struct {
	Total, Missing int
	AnyReady       bool

	// seen holds, in order, when each machine that the cloud accounts for was read.
	seen []time.Time
}

// Census has a Tally for each scope.
type Census map[string]*Tally

// TakeCensus counts the Nodes that the shard answers for. The marks on the Nodes
// count even before any Reading, so a restart does not release the brake.
func (p Policy) TakeCensus(statuses []machines.Status) Census {
	census := Census{}
	for _, status := range statuses {
		for _, scope := range p.countedIn(status) {
			if census[scope] == nil {
				census[scope] = &Tally{}
			}
			census[scope].add(status)
		}
	}
	for _, tally := range census {
		slices.SortFunc(tally.seen, time.Time.Compare)
	}
	return census
}

func (p Policy) countedIn(status machines.Status) []string {
	switch {
	case status.Relation == sharding.Owned && p.SoleOwner:
		return []string{sharding.StampOf(status.Node).Scope, wholeShard}
	case status.Relation == sharding.Owned:
		return []string{sharding.StampOf(status.Node).Scope}
	case p.adopts(status):
		return []string{wholeShard}
	}
	return nil
}

func (t *Tally) add(status machines.Status) {
	t.Total++
	t.AnyReady = t.AnyReady || sharding.ReadinessOf(status.Node).Ready
	switch {
	case IsMissing(status):
		t.Missing++
	case accountedFor(status.Reading) && !status.Asking:
		t.seen = append(t.seen, status.Reading.Started)
	}
}

func accountedFor(reading machines.Reading) bool {
	return reading.Found() || reading.State == providers.Terminated
}

// IsMissing goes by the Node's Reading, or by its mark where the Reading says nothing.
func IsMissing(status machines.Status) bool {
	_, marked := sharding.MissingSince(status.Node)
	return status.Reading.Missed() || marked && !accountedFor(status.Reading)
}

// Brake believes only sightings that were started at or after since.
func (t *Tally) Brake(limit Limit, since time.Time) Brake {
	if t == nil {
		return BrakeUnsure
	}
	stale, _ := slices.BinarySearchFunc(t.seen, since, time.Time.Compare)
	switch unseen := t.Total - (len(t.seen) - stale); {
	case limit.Exceeded(t.Missing, t.Total, t.AnyReady):
		return BrakeOn
	case limit.Exceeded(unseen, t.Total, t.AnyReady):
		return BrakeUnsure
	}
	return BrakeOff
}

// Braking reports whether the brake holds in any scope.
func (c Census) Braking(limit Limit) bool {
	for _, tally := range c {
		if tally.Brake(limit, time.Time{}) == BrakeOn {
			return true
		}
	}
	return false
}
