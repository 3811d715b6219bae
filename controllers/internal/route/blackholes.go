package route

import (
	"time"

	"github.com/multiccm/multiccm/providers"
)

// recheckDelay is ample for a machine to be read again.
const recheckDelay = 5 * time.Second

// suspendUnconfirmedBlackholes holds back the replacement of a blackhole that leads to its
// Node's own machine. A Ready Node is seldom read, so its machine has most likely
// just stopped. The route is broken only if the machine was read as running
// between two listings that show the blackhole; listed is when the last began.
func (c *Controller) suspendUnconfirmedBlackholes(needs []need, listed time.Time) {
	blackholeSince := map[string]time.Time{}
	for i, n := range needs {
		if n.state != toCreate || n.existing == nil || !n.existing.Blackhole {
			continue
		}
		name := n.target.Node.Name
		status := c.Observer.Status(name)
		if status.Node == nil || !leadsTo(*n.existing, status) {
			continue
		}
		since, seen := c.blackholeSince[name]
		if !seen {
			since = c.Clock.Now()
		}
		last := status.Observation
		if seen && last.State == providers.Running && !last.Started.Before(since) && !last.Answered.After(listed) {
			continue
		}
		needs[i].state = suspended
		blackholeSince[name] = since
		c.Observer.Reread(name)
		c.passes.AddAfter(allRoutes, recheckDelay)
	}
	c.blackholeSince = blackholeSince
}
