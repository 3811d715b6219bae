package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// unroutedAfter is how long a Node may wait for a route before its condition says
	// so. Most routes take less, and their Nodes are spared a write and a taint.
	unroutedAfter = 2 * time.Second

	// patience is how long a Node may wait for a route or a podCIDR before that is a failure.
	patience = 2 * time.Minute
)

// Reasons of the controller's Events on Nodes.
const (
	reasonFailed    = "FailedToCreateRoute"
	reasonConflict  = "PodCIDRConflict"
	reasonNoPodCIDR = "WaitingForPodCIDR"
)

// progress is how far a Node is from having all its routes. A greater value is worse.
type progress int

const (
	routed progress = iota
	// unknown leaves the condition as it is.
	unknown
	// lacking is a route that the machine is not up to take.
	lacking
	// unconfirmed is a route that is stored, and not known to be in effect.
	unconfirmed
	waiting
	failed
)

// progressLocked returns the worst state of the Node's needs and, if that is failed, the cause.
func (c *Controller) progressLocked(node *v1.Node) (worst progress, cause error) {
	needs := c.needs[node.Name]
	known := len(needs) > 0 && needs[0].target.Node.UID == node.UID
	switch {
	case c.listFailure != nil && networkUnavailable(node) != v1.ConditionFalse:
		return failed, c.listFailure
	case c.listFailure != nil, !known:
		return unknown, nil // Routes that cannot be read are not gone.
	}
	for _, n := range needs {
		if p, err := progressOf(n, c.jobs[n.slot]); p > worst {
			worst, cause = p, err
		}
	}
	return worst, cause
}

// progressOf accepts a nil job.
func progressOf(n need, j *job) (progress, error) {
	switch n.state {
	case met:
		return routed, nil
	case obstructed:
		return failed, n.obstacle
	case suspended:
		if n.existing != nil && leadsTo(*n.existing, nodestate.Status{Node: n.target.Node, Ownership: sharding.Ownership{ID: n.target.ID}}) {
			return unknown, nil // A stopped machine's route mends itself when it starts.
		}
		return lacking, nil
	case pending:
		return unconfirmed, nil
	case toCreate:
	}
	switch {
	case j != nil && j.done:
		return routed, nil
	case j != nil && j.failure != nil && !errors.As(j.failure, new(*cloudapi.RetryError)):
		return failed, j.failure
	case n.existing != nil && n.existing.Failure != nil:
		return failed, n.existing.Failure
	}
	return waiting, nil
}

func networkUnavailable(node *v1.Node) v1.ConditionStatus {
	return nodeinfo.ConditionStatus(node, v1.NodeNetworkUnavailable)
}

// syncCondition has a queue of its own, so that a Node's condition follows its own
// routes at once, and a conflict costs no second pass over the cloud.
func (c *Controller) syncCondition(ctx context.Context, name string) error {
	status := c.Observer.Status(name)
	if status.Relation != sharding.Owned {
		c.waitedFor(name, false)
		c.Reporter.Clear(name)
		return nil
	}
	node := status.Node
	if len(node.Spec.PodCIDRs) == 0 {
		c.reportNoPodCIDR(ctx, node)
		return nil
	}

	c.mu.Lock()
	state, cause := c.progressLocked(node)
	contest := c.contests[name]
	c.mu.Unlock()
	waits := state == waiting || state == unconfirmed
	waited := c.waitedFor(name, waits)
	delay := unroutedAfter
	if state == unconfirmed && networkUnavailable(node) == v1.ConditionFalse {
		delay = patience // An earlier leader has seen the route in effect.
	}
	switch {
	case waits && waited < delay:
		c.conditions.AddAfter(name, delay-waited)
		return nil
	case waits && waited < patience:
		c.conditions.AddAfter(name, patience-waited)
	case waits:
		cause = fmt.Errorf("its route is still not in effect after %s", patience)
	case state == unknown, state == lacking && networkUnavailable(node) != v1.ConditionFalse:
		c.Reporter.Clear(name)
		return nil
	}

	if err := c.setCondition(ctx, node, state == routed); err != nil {
		return c.Reporter.WriteFailed(ctx, node, err)
	}
	switch {
	case cause != nil:
		c.Reporter.Fail(ctx, node, reasonFailed, fmt.Sprintf("Shard %s could not route the Node's pods: %v", c.shard.Name, cause))
	case contest != "":
		c.Reporter.Fail(ctx, node, reasonConflict, fmt.Sprintf("Shard %s routes the Node's pods, but %s", c.shard.Name, contest))
	default:
		c.Reporter.Clear(name)
	}
	return nil
}

// waitedFor returns for how long the named Node has been waiting for a route.
func (c *Controller) waitedFor(name string, waits bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !waits {
		delete(c.waitingSince, name)
		return 0
	}
	if c.waitingSince[name].IsZero() {
		c.waitingSince[name] = c.Clock.Now()
	}
	return c.Clock.Since(c.waitingSince[name])
}

func (c *Controller) reportNoPodCIDR(ctx context.Context, node *v1.Node) {
	if age := c.Clock.Since(node.CreationTimestamp.Time); age < patience {
		c.conditions.AddAfter(node.Name, patience-age)
		return
	}
	c.Reporter.Fail(ctx, node, reasonNoPodCIDR, fmt.Sprintf("Shard %s cannot route the Node's pods, because it has no podCIDR. Give kube-controller-manager "+
		"--allocate-node-cidrs or, if the network plugin needs no routes, give multiccm --configure-cloud-routes=false", c.shard.Name))
}

func (c *Controller) setCondition(ctx context.Context, node *v1.Node, isRouted bool) error {
	condition := v1.NodeCondition{
		Type:    v1.NodeNetworkUnavailable,
		Status:  v1.ConditionFalse,
		Reason:  "RouteCreated",
		Message: fmt.Sprintf("Shard %s has routed the Node's pods", c.shard.Name),
	}
	if !isRouted {
		condition.Status = v1.ConditionTrue
		condition.Reason = "NoRouteCreated"
		condition.Message = fmt.Sprintf("Shard %s has not routed the Node's pods", c.shard.Name)
	}
	return c.Nodes.SetCondition(ctx, node, condition, c.Clock.Now())
}
