package inspect

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/shardstatus"
)

// Problem is what one controller cannot do for one object.
type Problem struct {
	Controller shardstatus.Controller
	Reason     string
	shardstatus.ProblemObject
}

// Problems returns those that the shard's leader reports, if it has one.
func (s *Shard) Problems() []shardstatus.Problem {
	if !s.Held(s.View.Now) {
		return nil
	}
	return s.Health.Problems
}

// ProblemsWith returns the shard's problems with an object such as "node/a". The Lease
// names only a few objects for each. The others are known by their last Warning.
func (s *Shard) ProblemsWith(object string, events []*v1.Event) []Problem {
	var found []Problem
	for _, p := range s.Problems() {
		at := slices.IndexFunc(p.Objects, func(o shardstatus.ProblemObject) bool { return o.Name == object })
		last := lastEvent(events)
		switch {
		case at >= 0:
			found = append(found, Problem{p.Controller, p.Reason, p.Objects[at]})
		case p.Count > len(p.Objects) && last != nil && last.Reason == p.Reason:
			found = append(found, Problem{p.Controller, p.Reason, shardstatus.ProblemObject{Name: object, Message: last.Message, Since: last.FirstTimestamp.Time}})
		}
	}
	return found
}

func lastEvent(events []*v1.Event) *v1.Event {
	if len(events) == 0 {
		return nil
	}
	return slices.MaxFunc(events, func(a, b *v1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
}

// HasProblem reports whether the controller has a problem with one of the reasons.
func (s *Shard) HasProblem(controller shardstatus.Controller, reasons ...string) bool {
	return slices.ContainsFunc(s.Problems(), func(p shardstatus.Problem) bool {
		return p.Controller == controller && slices.Contains(reasons, p.Reason)
	})
}

// Routed reports whether the shard routes the Node's pods and, if it should, whether it has.
func (s *Shard) Routed(node *v1.Node) (expected, routed bool) {
	expected = s.Health.ControllerConfig.Runs(shardstatus.RouteController)
	return expected, expected && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeNetworkUnavailable && c.Status == v1.ConditionFalse
	})
}

// HasForeignRouteCondition reports whether another CCM's route controller has marked a Node
// of the shard as having no route, and the shard makes no routes that would clear the mark.
func (s *Shard) HasForeignRouteCondition(node *v1.Node) bool {
	return s.HasLease && !s.Health.ControllerConfig.Runs(shardstatus.RouteController) && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeNetworkUnavailable && c.Status == v1.ConditionTrue && c.Reason == "NoRouteCreated"
	})
}
