package route

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/sharding"
)

// outcome is what the last pass achieved for a Node.
type outcome struct {
	uid     types.UID
	failure error
}

// outcomesOf leaves out a Node whose machine is down and lacks a route: that
// says nothing about the network, and mends when the machine starts.
func outcomesOf(needs []need, unrouted map[string]error) map[string]outcome {
	outcomes := map[string]outcome{}
	for _, n := range needs {
		node := n.target.Node
		outcomes[node.Name] = outcome{uid: node.UID, failure: unrouted[node.Name]}
	}
	for _, n := range needs {
		if n.state == suspended {
			delete(outcomes, n.target.Node.Name)
		}
	}
	return outcomes
}

func networkUnavailable(node *v1.Node) v1.ConditionStatus {
	i := slices.IndexFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeNetworkUnavailable })
	if i < 0 {
		return ""
	}
	return node.Status.Conditions[i].Status
}

// syncCondition has a queue of its own, so that a conflict on one Node costs no
// second pass over the cloud.
func (c *Controller) syncCondition(ctx context.Context, name string) error {
	status := c.Observer.Status(name)
	result, known := (*c.outcomes.Load())[name]
	if !known || status.Relation != sharding.Owned || status.Node.UID != result.uid {
		c.Reporter.Clear(name)
		return nil
	}

	now := metav1.NewTime(c.Clock.Now())
	condition := v1.NodeCondition{
		Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now,
		Reason: "RouteCreated", Message: fmt.Sprintf("Shard %s has routed the Node's pods", c.shard.Name),
	}
	if result.failure == nil {
		c.Reporter.Clear(name)
	} else {
		condition.Status, condition.Reason = v1.ConditionTrue, "NoRouteCreated"
		condition.Message = fmt.Sprintf("Shard %s could not route the Node's pods", c.shard.Name)
		c.Reporter.Warn(ctx, status.Node, "FailedToCreateRoute", fmt.Sprintf("%s: %v", condition.Message, result.failure))
	}
	if networkUnavailable(status.Node) == condition.Status {
		return nil
	}
	if err := c.Nodes.SetCondition(ctx, status.Node, condition); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
