package lifecycle

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/nodestate"
)

// A count is reused for countsTTL, or for countsTTLPerNode times the cluster's Nodes if that is
// longer. Counting visits every Node. With a fixed limit, a large cluster's count would be out
// of date by its end, and each deletion would make its own.
const (
	countsTTL        = 100 * time.Millisecond
	countsTTLPerNode = 100 * time.Microsecond
)

// scopeCounter counts the shard's Nodes for the brake. When too few machines
// have a recent lookup to decide, it has the others looked up.
type scopeCounter struct {
	observer   *observer.Observer
	evidence   *Evidence
	clock      clock.Clock
	policy     deletion.Policy
	pollPeriod time.Duration

	mu        sync.Mutex
	countedAt time.Time
	statuses  []nodestate.Status
	counts    deletion.ScopeCounts

	// refreshed has the result of refresh for each scope, since the last count.
	refreshed map[string]bool
}

// countsAfter returns counts that include every lookup answered by the given time.
func (c *scopeCounter) countsAfter(answered time.Time) deletion.ScopeCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	if !reusable(c.countedAt, len(c.statuses), answered, now) {
		c.countedAt = now
		c.statuses = c.observer.Statuses()
		c.counts = c.policy.CountByScope(c.statuses, c.evidence.Current())
		c.refreshed = map[string]bool{}
	}
	return c.counts
}

// reusable reports whether a count of so many Nodes may decide about a lookup. One that began
// before the lookup's answer never may, as it could lack the other machines that are missing.
func reusable(countedAt time.Time, nodes int, answered, now time.Time) bool {
	ttl := max(countsTTL, time.Duration(nodes)*countsTTLPerNode)
	return countedAt.After(answered) && now.Sub(countedAt) <= ttl
}

// refresh queues a lookup of each machine of scope that has had none since the
// given time, even if its Node is Ready. If those show no machine, it asks whether
// the scope has any. It reports whether any answer is pending.
func (c *scopeCounter) refresh(scope string, since time.Time) (pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pending, done := c.refreshed[scope]
	if done {
		return pending
	}
	retryBefore := c.countedAt.Add(-c.pollPeriod)
	for _, status := range c.statuses {
		if !slices.Contains(c.policy.ScopesOf(status), scope) {
			continue
		}
		last := status.Observation
		due := last.Started.Before(since) || last.Err != nil && last.Answered.Before(retryBefore)
		if due {
			c.observer.Reread(status.Node.Name)
		}
		pending = pending || due || status.LookupPending
	}
	if !pending && c.counts[scope].NeedsCheck(since) {
		pending = c.evidence.request(scope, c.countedAt, retryBefore)
	}
	c.refreshed[scope] = pending
	return pending
}
