package lifecycle

import (
	"slices"
	"sync"
	"time"

	"github.com/multiccm/multiccm/controllers/machines"
)

// censusLife lets all Nodes that are judged at one moment share one Census.
const censusLife = 100 * time.Millisecond

// surveyor counts the shard's Nodes for the brake, and has them read when the
// count is inconclusive.
type surveyor struct {
	observer *machines.Observer
	policy   Policy

	mu       sync.Mutex
	taken    time.Time
	statuses []machines.Status
	census   Census
	surveyed map[string]bool // by scope, whether answers are awaited
}

// censusAfter returns a Census that includes every Reading answered by then.
func (s *surveyor) censusAfter(answered time.Time) Census {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.observer.Clock.Now(); !s.taken.After(answered) || now.Sub(s.taken) > censusLife {
		s.taken, s.statuses, s.surveyed = now, s.observer.Statuses(), map[string]bool{}
		s.census = s.policy.TakeCensus(s.statuses)
	}
	return s.census
}

// survey asks about the machines of scope, Ready Nodes' included, that the last
// Census had not seen since then. It reports whether any answer is awaited.
func (s *surveyor) survey(scope string, since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	awaited, done := s.surveyed[scope]
	if done {
		return awaited
	}
	retryBefore := s.taken.Add(-s.observer.PollPeriod)
	for _, status := range s.statuses {
		if !slices.Contains(s.policy.countedIn(status), scope) {
			continue
		}
		reading := status.Reading
		due := reading.Started.Before(since) || reading.Err != nil && reading.Answered.Before(retryBefore)
		if due {
			s.observer.Reread(status.Node.Name)
		}
		awaited = awaited || due || status.Asking
	}
	s.surveyed[scope] = awaited
	return awaited
}
