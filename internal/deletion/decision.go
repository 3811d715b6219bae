package deletion

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// adoptionAge outlasts the time for which a cloud may not show a new machine.
	adoptionAge = 10 * time.Minute

	// lookupValidity is how long having seen the other machines speaks for the credentials.
	lookupValidity = time.Minute

	// powerOffValidity is how long after a read began it may lead to the out-of-service
	// taint. A machine needs longer than that to boot and start its pods again.
	powerOffValidity = 15 * time.Second
)

// Facts is all that a Decision depends on.
type Facts struct {
	nodestate.Status
	Now time.Time

	// HasSibling is true if another shard could have received the machine.
	HasSibling bool

	// ScopeCounts is called only where the Decision depends on other Nodes.
	ScopeCounts func() ScopeCounts
}

// Action is the next step for a Node.
type Action int

// Those up to MarkMissing write to the Node, and so does Delete. Leave does nothing.
const (
	Leave Action = iota
	// Taint and Untaint are about the shutdown taint.
	Taint
	Untaint
	// TakeOutOfService, AdoptOutOfService and ReturnToService are about the out-of-service taint.
	TakeOutOfService
	AdoptOutOfService
	ReturnToService
	MarkMissing
	// Wait for Decision.Time.
	Wait
	// Reread the Node's own machine.
	Reread
	// RefreshScope reads what the brake needs of Decision.Scope, unless it has been read since Decision.Time.
	RefreshScope
	// Keep a Node whose machine is gone or missing, and say why.
	Keep
	Delete
)

// Cause says why a Node is deleted or kept.
type Cause string

// The causes of Delete are values of a metric's label.
const (
	Terminated Cause = "terminated"
	NotFound   Cause = "not_found"
)

// The causes of Keep are reasons of Events.
const (
	DeletionDisabled Cause = "DeletionDisabled"
	NeverDelete      Cause = "NeverDelete"
	NeverSeen        Cause = "MachineNeverSeen"
	OtherScope       Cause = "MachineInOtherScope"
	Braked           Cause = "DeletionBrake"
)

// Decision is what to do with a Node, with the details that its Action names.
type Decision struct {
	Action Action
	Cause  Cause
	Brake  Brake
	Scope  string
	Time   time.Time
}

// Decide returns the next step for a Node. It is the only source of deletions.
func (p Policy) Decide(f Facts) Decision {
	if !f.Relation.OwnedOrCandidate() || f.Node.DeletionTimestamp != nil {
		return Decision{}
	}
	owned, tainted := f.Relation == sharding.Owned, nodeinfo.HasTaint(f.Node, cloudapi.TaintNodeShutdown)
	switch {
	case owned && tainted && p.AdoptStockTaint && slices.ContainsFunc(f.Node.Spec.Taints, nodeinfo.IsStockOutOfServiceTaint):
		// The stock CCM sets it only beside the shutdown taint. Anywhere else it is an operator's.
		return Decision{Action: AdoptOutOfService}
	case owned && tainted && nodeinfo.ReadinessOf(f.Node).Ready:
		return Decision{Action: Untaint}
	case owned && nodeinfo.HasOwnOutOfServiceTaint(f.Node) && isBack(f.Status):
		return Decision{Action: ReturnToService}
	case f.Observation.State == providers.Stopped && owned:
		return p.decideStopped(f, tainted)
	case p.Static:
	case f.Observation.Missed():
		return p.decideMissing(f)
	case !f.ObservedSinceNotReady():
	case f.Observation.State == providers.Terminated:
		if cause := p.exemption(f); cause != "" {
			return Decision{Action: Keep, Cause: cause}
		}
		return Decision{Action: Delete, Cause: Terminated}
	}
	return Decision{}
}

// isBack reports whether a machine that was powered off runs again. It does not wait
// for the Node to be Ready, since the taint may keep the network plugin's pod off it.
func isBack(s nodestate.Status) bool {
	return nodeinfo.ReadinessOf(s.Node).Ready || s.Observation.State == providers.Running
}

// decideStopped decides for an owned Node whose machine was last seen stopped.
func (p Policy) decideStopped(f Facts, tainted bool) Decision {
	switch {
	case !f.ObservedSinceNotReady():
		return Decision{}
	case !tainted:
		return Decision{Action: Taint}
	case !p.OutOfServiceTaint, !f.Observation.Machine.PoweredOff, nodeinfo.HasTaint(f.Node, v1.TaintNodeOutOfService):
		return Decision{}
	case f.Now.Sub(f.Observation.Started) > powerOffValidity:
		return Decision{Action: Reread}
	}
	return Decision{Action: TakeOutOfService}
}

func (p Policy) exemption(f Facts) Cause {
	switch {
	case !p.Delete:
		return DeletionDisabled
	case HasNeverDeleteLabel(f.Node):
		return NeverDelete
	}
	return ""
}

func (p Policy) decideMissing(f Facts) Decision {
	readiness := nodeinfo.ReadinessOf(f.Node)
	scope, searched := WholeShard, len(f.Observation.Searched) > 0
	switch {
	case f.Relation == sharding.Owned:
		scope = sharding.OwnerOf(f.Node).Scope
		searched = slices.Contains(f.Observation.Searched, scope)
	case p.adopts(f.Status) && f.Now.Sub(f.Node.CreationTimestamp.Time) >= adoptionAge:
	case (!readiness.Ready || nodeinfo.Uninitialized(f.Node)) && f.Now.Sub(readiness.Since) >= p.Grace:
		return Decision{Action: Keep, Cause: NeverSeen}
	default:
		return Decision{}
	}

	exemption := p.exemption(f)
	skipsGrace := searched && exemption == "" && looksDestroyed(f)
	brake := BrakeUnsure
	if skipsGrace {
		brake = f.ScopeCounts()[scope].Brake(p.Limit, time.Time{})
	}
	missingSince, marked := sharding.MissingSince(f.Node)
	due := later(missingSince, readiness.Since).Add(p.Grace)
	switch {
	case brake == BrakeOff:
		return Decision{Action: Delete, Cause: Terminated}
	case !marked:
		return Decision{Action: MarkMissing}
	case readiness.Ready:
		return Decision{}
	case exemption != "":
		return Decision{Action: Keep, Cause: exemption}
	case !searched:
		return Decision{Action: Keep, Cause: OtherScope, Scope: scope}
	case !f.Now.Before(due):
		return p.decideOverdue(f, scope, due)
	case skipsGrace && brake == BrakeUnsure:
		return Decision{Action: RefreshScope, Scope: scope}
	}
	return Decision{Action: Wait, Time: due}
}

// looksDestroyed reports whether nothing about this Node suggests that its
// vanished machine was moved instead. A machine is stopped for a cold move, so
// it must have been running when it was last found.
func looksDestroyed(f Facts) bool {
	wasRunning := f.LastFound == providers.Running && !nodeinfo.HasTaint(f.Node, cloudapi.TaintNodeShutdown)
	return f.Observation.State == providers.Vanished && wasRunning && f.ObservedSinceNotReady() && !f.HasSibling && !outlivedMachine(f.Status)
}

// decideOverdue decides for a Node that has been missing and not Ready for the grace.
func (p Policy) decideOverdue(f Facts, scope string, due time.Time) Decision {
	secondRead := f.ObservedSinceNotReady() && f.Observation.Snapshot.Missing && !f.Observation.Started.Before(due)
	if !secondRead {
		return Decision{Action: Reread}
	}
	since := later(due, f.Now.Add(-lookupValidity))
	brake := f.ScopeCounts()[scope].Brake(p.Limit, since)
	switch {
	case brake.On():
		return Decision{Action: Keep, Cause: Braked, Brake: brake, Scope: scope}
	case brake == BrakeUnsure:
		return Decision{Action: RefreshScope, Scope: scope, Time: since}
	case f.Observation.State == providers.Vanished:
		return Decision{Action: Delete, Cause: Terminated}
	}
	return Decision{Action: Delete, Cause: NotFound}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
