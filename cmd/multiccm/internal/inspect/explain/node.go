package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/controllers/lifecycle"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Node explains one of the cluster's Nodes.
func Node(c *inspect.Cluster, node *v1.Node, events []*v1.Event) Report {
	r := newReport(c, "Node", "", node.Name, events)
	r.noteNode(c, node)
	for _, s := range c.Shards {
		reason := s.View.Judge(node).Reason
		r.Shards = append(r.Shards, Judgement{Shard: s.View.Name, Reason: reason, Why: inspect.NodeAdvice(reason).Cause})
	}

	placement := c.Place(node)
	advice := inspect.NodeAdvice(placement.Reason)
	r.Reason, r.Why, r.IfStuck = placement.Reason, advice.Cause, advice.Fix
	if placement.Relation == sharding.Foreign {
		r.Next = "No shard writes to the Node."
		if sharding.Uninitialized(node) {
			r.Next += " It stays tainted unless another CCM initialises it."
		}
		return r
	}

	s := placement.Shards[max(0, slices.IndexFunc(placement.Shards, func(s *inspect.Shard) bool { return s.Idle() == "" }))]
	if placement.Relation == sharding.Owned {
		r.Owner = s.View.Name
		r.Next, r.IfStuck = forecastOwned(s, node)
	} else {
		r.Next = fmt.Sprintf("The machine is looked for by %s. A shard that finds it stamps the Node.", strings.Join(placement.Names(), " and "))
	}
	if fate := forecastMiss(s, node); fate != "" {
		r.Next = strings.TrimSpace(r.Next + " " + fate)
	}
	r.stall(s)
	return r
}

func (r *Report) noteNode(c *inspect.Cluster, node *v1.Node) {
	r.note("providerID", cmp.Or(node.Spec.ProviderID, "<none>"))
	if node.Spec.ProviderID == "" {
		r.note("systemUUID", node.Status.NodeInfo.SystemUUID)
	}
	readiness := sharding.ReadinessOf(node)
	r.note("Ready", fmt.Sprintf("%t for %s", readiness.Ready, c.Age(readiness.Since)))
	stamp := sharding.StampOf(node)
	r.note("stamp", string(stamp.Shard))
	r.note("scope", stamp.Scope)
	r.note("handle", stamp.Handle)
	if since, missing := sharding.MissingSince(node); missing {
		r.note("missing", "for "+c.Age(since))
	}
	for _, taint := range []string{cloudapi.TaintExternalCloudProvider, cloudapi.TaintNodeShutdown} {
		if sharding.HasTaint(node, taint) {
			r.note("taint", taint)
		}
	}
	r.note("label", sharding.OptOutLabel(node))
	if sharding.NeverDelete(node) {
		r.note("label", sharding.NeverDeleteLabel)
	}
	if external, sign := inspect.KubeletIsExternal(node); external != inspect.Unknown {
		r.note("external kubelet", fmt.Sprintf("%s: %s", external, sign))
	}
}

// forecastOwned leaves a missing machine's fate to forecastMiss.
func forecastOwned(s *inspect.Shard, node *v1.Node) (next, ifStuck string) {
	name, status := s.View.Name, s.Status(node)
	ready := sharding.ReadinessOf(node).Ready
	switch {
	case status.Reading.Missed():
		if ready {
			next = fmt.Sprintf("Shard %s misses the machine, and keeps the Node for as long as it is Ready.", name)
		}
		return next, "If the machine exists, restore the shard's right to see it. Finding it clears the mark."
	case sharding.Uninitialized(node) && !runs(s, sharding.NodeController):
		return fmt.Sprintf("Shard %s does not initialise the Node, as its node controller is off.", name), "Add cloud-node to --controllers."
	case sharding.Uninitialized(node):
		return fmt.Sprintf("Shard %s sets the addresses and labels, and lifts the taint.", name),
			"An InitializationBlocked or MachineLookupFailed Event names the obstacle."
	case s.Verdict(status).Action == lifecycle.Untaint:
		return fmt.Sprintf("Shard %s lifts the shutdown taint.", name), ""
	case ready:
		return fmt.Sprintf("Shard %s keeps the addresses current. A Ready Node is never deleted.", name), ""
	case !runs(s, sharding.LifecycleController):
		return fmt.Sprintf("Shard %s keeps the Node, as its lifecycle controller is off.", name), ""
	}
	next, ifStuck = "The machine is running or cannot be read, so the Node stays.", "Look at the kubelet, and at the backend in multiccm status."
	if status.Reading.State == providers.Stopped {
		next, ifStuck = "The machine is stopped, so the Node keeps the shutdown taint until it is Ready.", "Start the machine, or terminate it."
	}
	status.Reading.State = providers.Terminated
	if fate := s.Verdict(status).Explain(name); fate != "" {
		next += " Once the machine is gone: " + fate + "."
	}
	return next, ifStuck
}

// forecastMiss says what becomes of a Node whose machine is not found, if anything.
func forecastMiss(s *inspect.Shard, node *v1.Node) string {
	name, status := s.View.Name, s.Status(node)
	if !status.Reading.Missed() {
		return ""
	}
	if !runs(s, sharding.LifecycleController) {
		return fmt.Sprintf("Shard %s deletes no Node, as its lifecycle controller is off.", name)
	}
	switch verdict := s.Verdict(status); verdict.Action {
	case lifecycle.Wait:
		fate := fmt.Sprintf("Shard %s deletes the Node at %s, if a second read misses the machine too", name, verdict.Time.UTC().Format(time.RFC3339))
		if s.Braking() {
			fate += " and the brake, which holds now, has lifted"
		}
		return fate + "."
	case lifecycle.MarkMissing:
		return fmt.Sprintf("Otherwise shard %s, as sole owner, marks the machine as missing.", name)
	case lifecycle.Spare, lifecycle.Delete:
		return verdict.Explain(name) + "."
	case lifecycle.Reread, lifecycle.Survey:
		return fmt.Sprintf("Shard %s reads the machines again before it decides.", name)
	}
	return ""
}

// runs presumes the default controllers of a shard that has no Lease to say otherwise.
func runs(s *inspect.Shard, controller sharding.Controller) bool {
	return !s.HasLease || s.Health.Duties.Runs(controller)
}
