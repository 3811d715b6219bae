package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/multiccm/multiccm/controllers/internal/observer"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	reasonClaimWaiting = "ClaimWaiting"

	// claimPatience is how long a Node may wait for its providerID before that is a Warning.
	claimPatience = 2 * time.Minute

	// claimRecheck is how often a Node that waits for the clouds is looked at. A change
	// of a Lease causes no event for it.
	claimRecheck = time.Second
)

// holdsBackClaim reports whether a listed Node must wait for its providerID, and says why.
func (c *Controller) holdsBackClaim(ctx context.Context, status nodestate.Status) bool {
	view := c.Observer.View()
	machine := status.Observation.Machine
	waited := c.Clock.Since(status.StateSince)
	var w wait
	switch {
	case machine.ProviderID == "":
		w.cause = machine.Incomplete.Error()
	case view.Match(status.Node) == providers.ExactMatch:
	case waited < observer.CloudsFirst:
		w.cause = "only a glob or a selector names it, so the clouds go first"
	default:
		w = waitForClouds(status.Node, c.clouds.at(view.Now))
	}
	if w.cause == "" {
		return false
	}

	message := fmt.Sprintf("Shard %s does not claim the Node yet, because %s", c.shard.Name, w.cause)
	if w.abnormal || waited >= claimPatience {
		c.Reporter.Fail(ctx, status.Node, reasonClaimWaiting, message)
	} else {
		c.Reporter.Wait(status.Node, message)
	}
	if machine.ProviderID != "" {
		c.queue.AddAfter(status.Node.Name, claimRecheck)
	}
	return true
}

// reportUnread says why a Static shard has no machine for a Node. It never writes to that Node.
func (c *Controller) reportUnread(ctx context.Context, status nodestate.Status) {
	node := status.Node
	err := status.Observation.Err
	switch {
	case errors.Is(err, providers.ErrAmbiguous):
		c.Reporter.Fail(ctx, node, reasonClaimRefused, fmt.Sprintf("Shard %s leaves the Node as it is: %v", c.shard.Name, err))
	case err != nil:
		c.Reporter.Fail(ctx, node, reasonLookupFailed, fmt.Sprintf("Shard %s cannot tell whether the machine is on: %v", c.shard.Name, err))
	case status.Observation.Missed() && status.Relation == sharding.Owned:
		c.Reporter.Fail(ctx, node, shardstatus.ReasonNotListed, fmt.Sprintf("Shard %s leaves the Node as it is, because its file no longer lists it. "+
			"List it again or, if the machine is retired, delete the Node", c.shard.Name))
	}
}
