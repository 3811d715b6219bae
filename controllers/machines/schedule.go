package machines

import (
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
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
	// A Ready Node's machine that was read as stopped has probably started since.
	unsettled := s.suspect() || sharding.Uninitialized(s.Node) || s.Reading.State == providers.Stopped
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
