package service

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// This file is the part of the controller that differs if a providers.Delegate serves the Services.

// reasonNodesUnknown is the problem of a Delegate that cannot start, because its Nodes are not all known.
const reasonNodesUnknown = "TargetsUnknown"

func (c *Controller) newDelegate() providers.Delegate {
	return c.NewDelegate(providers.DelegateHooks{
		Changed: func(name types.NamespacedName) { c.queue.Add(name.String()) },
		Event: func(service *v1.Service, eventType, reason, message string) {
			c.Recorder.Eventf(service, eventType, reason, "Shard %s: %s", c.shard.Name, message)
		},
	})
}

// delegatedFields is all that a Delegate is told of changes of a Node.
func delegatedFields(s nodestate.Status) string {
	if s.Relation == sharding.Foreign {
		return ""
	}
	return targetFields(s) + strconv.FormatBool(s.Proven()) + strconv.FormatBool(nodeinfo.ReadinessOf(s.Node).Ready) + s.Observation.State.String()
}

// introduceServices passes on every Service that may have a load balancer in the shard's
// cloud. It must precede the first sync, which could otherwise be undone by an older version.
func (c *Controller) introduceServices() {
	view := c.View()
	for _, service := range c.Services.List() {
		switch {
		case serviceowner.Of(service) == c.shard.Name && view.Decide(service, true, serviceowner.Present).Action == serviceowner.Serve:
			_ = c.delegate.Serve(service) // The Service's sync reports that.
		case serviceowner.Of(service) == c.shard.Name:
			_ = c.delegate.Delete(service)
		case view.MayBecomeOwn(service):
			c.delegate.Spare(service)
		default:
			continue
		}
		c.queue.Add(keyOf(service)) // It may be deleted before the watch begins.
	}
}

// runDelegate starts the Delegate once its Nodes are known, and keeps them current.
func (c *Controller) runDelegate(ctx context.Context) {
	var shown sets.Set[types.UID]
	show := func() error {
		nodes, err := delegatedNodes(c.Observer.Statuses(), shown)
		if err != nil {
			return err
		}
		shown = sets.New[types.UID]()
		for _, node := range nodes {
			shown.Insert(node.UID)
		}
		c.delegate.SetNodes(nodes)
		return nil
	}
	for err := show(); err != nil; err = show() {
		c.Problems.Set(shardstatus.ServiceController, "nodes", reasonNodesUnknown, err.Error())
		if !notify.Sleep(ctx, c.Clock, time.Second, nil) {
			return
		}
	}
	c.Problems.Clear(shardstatus.ServiceController, "nodes")

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.delegate.Run(ctx) })
	nodeChanges.Run(ctx, c.Clock, c.nodesChanged, func() { _ = show() }) // Only the first can fail.
}

// delegatedNodes returns the Nodes that a Delegate may see. shown has those that it sees now, and is nil at first.
//
// It makes a target of every Node that it sees, and removes all others, so it cannot be told to leave
// an undecided one as it is. Such a Node stays if it is shown. At first that is unknown, and the error says so.
func delegatedNodes(statuses []nodestate.Status, shown sets.Set[types.UID]) ([]*v1.Node, error) {
	var nodes []*v1.Node
	var unfound *v1.Node
	for _, s := range statuses {
		ruledOut := s.Observation.Missed() || s.Observation.State == providers.Terminated || errors.Is(s.Observation.Err, providers.ErrForeignID)
		switch {
		case s.Proven(), s.Relation != sharding.Foreign && shown.Has(s.Node.UID):
			nodes = append(nodes, s.Node)
		case shown != nil, !s.Relation.OwnedOrCandidate(), nodeinfo.Uninitialized(s.Node):
		case s.Relation == sharding.Owned && s.Inherited:
			nodes = append(nodes, s.Node)
		case !ruledOut:
			return nil, fmt.Errorf("no Service is served, because Node %s may be a target, and is neither found nor ruled out; "+
				"if it is another's, label it %s=true", s.Node.Name, sharding.IgnoreLabel)
		case nodeinfo.ReadinessOf(s.Node).Ready:
			unfound = s.Node
		}
	}
	if len(nodes) == 0 && unfound != nil {
		return nil, fmt.Errorf("no Service is served, because no machine is found, not even that of the Ready Node %s; "+
			"check the credentials or, if the Node is another's, label it %s=true", unfound.Name, sharding.IgnoreLabel)
	}
	return nodes, nil
}

// serveByDelegate passes the Service on once it has the shard's owner record.
func (t *task) serveByDelegate(ctx context.Context) error {
	if err := t.recordOwner(ctx); err != nil {
		return err
	}
	t.deleted = version{}
	if serviceowner.RequestsOther(t.service, t.shard.Name) && t.ensured.version != versionOf(t.service) {
		t.warn(reasonOwnerKept, serviceowner.ExplainEdit(t.service, t.shard.Name))
	}
	t.ensured = t.checkpoint()
	return t.noteOutcome(ctx, &t.ensure, reasonSyncFailed, t.delegate.Serve(t.service))
}

func (t *task) deleteByDelegate(ctx context.Context, service *v1.Service) error {
	err := t.noteOutcome(ctx, &t.remove, reasonDeleteFailed, t.delegate.Delete(service))
	if err == nil {
		t.note(service, reasonDeleted, "has deleted the load balancer")
	}
	return err
}

// noteOutcome takes what the Delegate has returned. The Delegate backs off and records Events by itself.
func (t *task) noteOutcome(ctx context.Context, r *retry, reason string, outcome error) error {
	switch {
	case outcome == nil:
		*r = retry{}
		return nil
	case errors.As(outcome, new(*cloudapi.RetryError)):
		if r.problem != nil && r.problem.Error() != outcome.Error() {
			r.due = time.Time{}
		}
		return t.try(ctx, r, reason, func() error { return outcome })
	}
	*r = retry{}
	failure := &problem{reason: reason, err: outcome}
	t.standing = append(t.standing, failure)
	t.queue.AddAfter(t.key, lastingWaitDelay)
	return failure
}

// withdraw tells the Delegate about a Service that is not the shard's, or no longer exists.
func (t *task) withdraw(view serviceowner.View) {
	name, _ := cache.ParseObjectName(t.key) // The key was made from a name.
	switch {
	case t.delegate == nil:
	case t.service != nil && view.MayBecomeOwn(t.service):
		t.delegate.Spare(t.service)
	default:
		t.delegate.Forget(name.AsNamespacedName())
	}
}
