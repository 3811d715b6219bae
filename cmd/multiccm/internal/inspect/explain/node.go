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
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Node explains one of the cluster's Nodes.
func Node(c *inspect.Cluster, node *v1.Node, events []*v1.Event) Report {
	r := newReport(c, "Node", "", node.Name, events)
	r.noteNode(c, node)
	r.noteProblems(c, "node/"+node.Name, events)
	for _, s := range c.Shards {
		reason := s.View.Ownership(node).Reason
		r.Shards = append(r.Shards, ShardDecision{Shard: s.View.Name, Reason: reason, Why: inspect.NodeAdvice(reason).Cause})
	}

	placement := c.Place(node)
	advice := placement.Advice()
	r.Reason, r.Why, r.IfStuck = placement.Reason, advice.Cause, advice.Fix
	if placement.Relation == sharding.Foreign {
		r.Next = "No shard writes to the Node."
		if nodeinfo.Uninitialized(node) {
			r.Next += " It stays tainted unless another CCM initialises it."
		}
		return r
	}

	s := placement.Shards[max(0, slices.IndexFunc(placement.Shards, func(s *inspect.Shard) bool { return s.Idle() == "" }))]
	if placement.Relation == sharding.Owned {
		r.Owner = s.View.Name
		r.Next, r.IfStuck = forecastOwned(s, node)
	} else {
		r.Next = fmt.Sprintf("The machine is looked for by %s. A shard that finds it becomes the owner.", strings.Join(placement.Names(), " and "))
	}
	if fate := forecastMiss(s, node); fate != "" {
		r.Next = strings.TrimSpace(r.Next + " " + fate)
	}
	if placement.Relation == sharding.Owned {
		r.notePodCIDRs(s, node)
		r.noteRoutes(s, node)
	}
	if at := slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Reason == shardstatus.ReasonNodeUpdateFailed }); at >= 0 {
		if placement.Relation != sharding.Owned {
			r.Why = fmt.Sprintf("Shard %s has found the machine, but cannot record itself as the owner.", r.Problems[at].Shard)
		}
		r.Next = fmt.Sprintf("Shard %s keeps trying to write to the Node.", r.Problems[at].Shard)
		r.IfStuck = "Let the write pass: look at the shard's role, and at admission policies and webhooks for Nodes."
	}
	r.stall(s)
	return r
}

func (r *Report) noteNode(c *inspect.Cluster, node *v1.Node) {
	r.note("providerID", cmp.Or(node.Spec.ProviderID, "<none>"))
	if node.Spec.ProviderID == "" {
		r.note("systemUUID", node.Status.NodeInfo.SystemUUID)
	}
	readiness := nodeinfo.ReadinessOf(node)
	r.note("Ready", fmt.Sprintf("%t for %s", readiness.Ready, c.Age(readiness.Since)))
	owner := sharding.OwnerOf(node)
	r.note("stamp", string(owner.Shard))
	r.note("scope", owner.Scope)
	r.note("handle", owner.Handle)
	if since, missing := sharding.MissingSince(node); missing {
		r.note("missing", "for "+c.Age(since))
	}
	for _, taint := range []string{cloudapi.TaintExternalCloudProvider, cloudapi.TaintNodeShutdown, v1.TaintNodeOutOfService} {
		if nodeinfo.HasTaint(node, taint) {
			r.note("taint", taint)
		}
	}
	r.note("label", c.OptOutLabel(node))
	if deletion.HasNeverDeleteLabel(node) {
		r.note("label", deletion.NeverDeleteLabel)
	}
	if external, sign := inspect.KubeletIsExternal(node); external != inspect.Unknown {
		r.note("external kubelet", fmt.Sprintf("%s: %s", external, sign))
	}
}

// notePodCIDRs says what an owned Node has got from its shard's pools.
func (r *Report) notePodCIDRs(s *inspect.Shard, node *v1.Node) {
	switch {
	case len(s.PodCIDRs) == 0:
	case len(node.Spec.PodCIDRs) > 0:
		r.note("podCIDRs", strings.Join(node.Spec.PodCIDRs, ", "))
	default:
		r.Next += fmt.Sprintf(" It gets its podCIDRs from %s.", nodeinfo.JoinCIDRs(s.PodCIDRs))
		r.IfStuck = cmp.Or(r.IfStuck, "A CIDRNotAvailable Event names the obstacle.")
	}
}

// noteRoutes says whether the pods of an owned Node are routed.
func (r *Report) noteRoutes(s *inspect.Shard, node *v1.Node) {
	expected, routed := s.Routed(node)
	podCIDRs := strings.Join(node.Spec.PodCIDRs, ", ")
	switch {
	case s.HasForeignRouteCondition(node):
		advice := inspect.ForeignRouteAdvice()
		r.note("routes", advice.Cause)
		r.IfStuck = advice.Fix
	case !expected:
	case podCIDRs == "":
		r.note("routes", "none, as the Node has no podCIDR")
		r.Next += " Its routes wait for a podCIDR."
	case routed:
		r.note("routes", "in place for "+podCIDRs)
	default:
		r.note("routes", "lacking for "+podCIDRs)
		r.Next += fmt.Sprintf(" Shard %s keeps trying to route its pods.", s.View.Name)
		r.IfStuck = cmp.Or(r.IfStuck, "A FailedToCreateRoute Event names the cause.")
	}
}

// forecastOwned leaves a missing machine's fate to forecastMiss.
func forecastOwned(s *inspect.Shard, node *v1.Node) (next, ifStuck string) {
	name, status := s.View.Name, s.Status(node)
	ready := nodeinfo.ReadinessOf(node).Ready
	switch {
	case status.Observation.Missed():
		if ready {
			next = fmt.Sprintf("Shard %s misses the machine, and keeps the Node for as long as it is Ready.", name)
		}
		return next, "If the machine exists, restore the shard's right to see it. Finding it clears the mark."
	case nodeinfo.Uninitialized(node) && !runs(s, shardstatus.NodeController):
		return fmt.Sprintf("Shard %s does not initialise the Node, as its node controller is off.", name), "Add cloud-node to --controllers."
	case nodeinfo.Uninitialized(node):
		return fmt.Sprintf("Shard %s sets the addresses and labels, and lifts the taint.", name),
			"An InitializationBlocked or MachineLookupFailed Event names the obstacle."
	case s.Decision(status).Action == deletion.Untaint:
		return fmt.Sprintf("Shard %s lifts the shutdown taint.", name), ""
	case ready && s.View.Type.Static:
		return fmt.Sprintf("Shard %s keeps the addresses and labels as its file lists them. It never deletes a Node.", name), ""
	case ready:
		return fmt.Sprintf("Shard %s keeps the addresses current. A Ready Node is never deleted.", name), ""
	case !runs(s, shardstatus.LifecycleController):
		return fmt.Sprintf("Shard %s keeps the Node, as its lifecycle controller is off.", name), ""
	}
	next, ifStuck = "The machine is running or cannot be read, so the Node stays.", "Look at the kubelet, and at the backend in multiccm status."
	if status.Observation.State == providers.Stopped {
		next, ifStuck = "The machine is stopped, so the Node keeps the shutdown taint until it is Ready.", "Start the machine, or terminate it."
	}
	next += forecastOutOfService(s, node)
	if s.View.Type.Static {
		return next + fmt.Sprintf(" Shard %s never deletes a Node.", name), "Look at the machine and its kubelet. If it is retired, delete the Node."
	}
	status.Observation.State = providers.Terminated
	if fate := s.Decision(status).Explain(name); fate != "" {
		next += " Once the machine is gone: " + fate + "."
	}
	return next, ifStuck
}

// forecastOutOfService returns a further sentence about a Node that is not Ready, or "".
func forecastOutOfService(s *inspect.Shard, node *v1.Node) string {
	switch {
	case nodeinfo.HasOwnOutOfServiceTaint(node):
		return " Its out-of-service taint goes once the machine runs again."
	case nodeinfo.HasTaint(node, v1.TaintNodeOutOfService):
		return " Somebody else has set its out-of-service taint, and must lift it."
	case s.Policy.OutOfServiceTaint:
		return " It gets the out-of-service taint once a read shows the machine powered off."
	}
	return ""
}

// forecastMiss says what becomes of a Node whose machine is not found, if anything.
func forecastMiss(s *inspect.Shard, node *v1.Node) string {
	name, status := s.View.Name, s.Status(node)
	if !status.Observation.Missed() {
		return ""
	}
	if !runs(s, shardstatus.LifecycleController) {
		return fmt.Sprintf("Shard %s deletes no Node, as its lifecycle controller is off.", name)
	}
	decision := s.Decision(status)
	switch decision.Action {
	case deletion.Wait:
		fate := fmt.Sprintf("Shard %s deletes the Node at %s, if a second read misses the machine too", name, decision.Time.UTC().Format(time.RFC3339))
		if s.Brake() != "" {
			fate += " and the brake, which holds now, has lifted"
		}
		return fate + "."
	case deletion.MarkMissing:
		return fmt.Sprintf("Otherwise shard %s, as sole owner, marks the machine as missing.", name)
	case deletion.Keep, deletion.Delete:
		if brake := s.Brake(); brake != "" && decision.Action == deletion.Delete {
			return fmt.Sprintf("Shard %s deletes the Node, unless the brake holds in its scope. It holds in some, because %s.", name, brake)
		}
		return decision.Explain(name) + "."
	case deletion.Reread, deletion.RefreshScope:
		if brake := s.Brake(); brake != "" {
			return fmt.Sprintf("Shard %s keeps the Node because %s.", name, brake)
		}
		return fmt.Sprintf("Shard %s reads the machines again before it decides.", name)
	}
	return ""
}

// runs presumes the default controllers of a shard that has no Lease to say otherwise.
func runs(s *inspect.Shard, controller shardstatus.Controller) bool {
	return !s.HasLease || s.Health.ControllerConfig.Runs(controller)
}
