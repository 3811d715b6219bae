package route

import (
	"context"
	"math/rand/v2"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
)

// recheckDelay is ample for a machine to be read again.
const recheckDelay = 5 * time.Second

// checksPerTable bounds the calls that a pass spends on routes that may be another cluster's.
const checksPerTable = 20

// markBlackholes asks the cloud about the routes that look like leftovers.
func (c *Controller) markBlackholes(ctx context.Context, tables []providers.RouteTable) {
	checker, canCheck := c.Routes.(providers.NextHopChecker)
	if !canCheck {
		return
	}
	w := newWorld(c.shard.Type, c.ClusterCIDRs, c.Observer.Statuses())
	w.former = c.history.has
	for _, table := range tables {
		checks := 0
		for _, i := range rand.Perm(len(table.Routes)) { // A random order gives each its turn.
			route := &table.Routes[i]
			if checks == checksPerTable || !route.NameOnly || w.claimTo(*route) != doubtful {
				continue
			}
			checks++
			nowhere, err := checker.LeadsNowhere(ctx, table.ID, *route)
			if err != nil {
				klog.FromContext(ctx).Error(err, "Cannot tell whether a route leads anywhere", "route", route.ID)
			} else if nowhere {
				route.Blackhole = true
				route.Abandoned = true
			}
		}
	}
}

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
