package machines

import (
	"time"

	"github.com/multiccm/multiccm/internal/sharding"
	"github.com/multiccm/multiccm/providers"
)

// Intervals are counted in ticks of the poll, so that every Node that is due
// falls into the same batch.
const (
	everyTick   = 1
	afterErrors = 5
	backedOff   = 15
	onRefresh   = 0

	// settledAfter is how long a machine stays stopped or unfound before it is read less often.
	settledAfter = 10 * time.Minute
)

// pollInterval returns how often to read a Node whose machine has been in the
// same state for the given time.
func pollInterval(s Status, unchangedFor time.Duration) int {
	_, missing := sharding.MissingSince(s.Node)
	// A Ready Node's machine that was read as stopped has probably started since.
	unsettled := missing || !sharding.ReadinessOf(s.Node).Ready || sharding.Uninitialized(s.Node) || s.Reading.State == providers.Stopped
	dormant := s.Reading.State != providers.Running && s.Reading.State != providers.Unknown
	switch {
	case unsettled && dormant && unchangedFor > settledAfter:
		return backedOff
	case unsettled:
		return everyTick
	case s.Reading.State == providers.Unknown:
		return afterErrors
	}
	return onRefresh
}

const (
	shortestGap = 25 * time.Millisecond
	longestGap  = 750 * time.Millisecond
)

// pacer spaces batches. A lone question leaves at once; while questions keep
// coming the gap doubles, so a burst of any size costs a few calls a second.
type pacer struct {
	last time.Time
	gap  time.Duration
}

// delay returns how long to hold a batch whose first question arrived now.
func (p *pacer) delay(now time.Time) time.Duration {
	wait := p.last.Add(p.gap).Sub(now)
	if wait <= 0 {
		p.last, p.gap = now, shortestGap
		return 0
	}
	p.last, p.gap = now.Add(wait), min(2*p.gap, longestGap)
	return wait
}
