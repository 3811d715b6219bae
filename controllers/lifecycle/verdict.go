package lifecycle

import (
	"slices"
	"time"

	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// adoptionAge outlasts the time for which a cloud may not show a new machine.
	adoptionAge = 10 * time.Minute

	// outlivedAfter is longer than a dead kubelet's Node stays Ready. A Node that
	// outlives its machine by more was running somewhere else.
	outlivedAfter = 90 * time.Second

	// sightingLife is how long having seen the other machines speaks for the credentials.
	sightingLife = time.Minute
)

// Policy holds the flags that govern deletion.
type Policy struct {
	Delete    bool
	Grace     time.Duration
	Limit     Limit
	SoleOwner bool
}

// DefaultPolicy returns the flags' defaults.
func DefaultPolicy() Policy {
	return Policy{Delete: true, Grace: 2 * time.Minute, Limit: DefaultLimit()}
}

// Facts is all that a Verdict depends on.
type Facts struct {
	machines.Status
	Now time.Time

	// HasSibling is true if another shard could have received the machine.
	HasSibling bool

	// Census is called only where the Verdict depends on other Nodes.
	Census func() Census
}

// Action is the next step for a Node.
type Action int

// Only Taint, Untaint, MarkMissing and Delete write to the Node.
const (
	Leave Action = iota
	Taint
	Untaint
	MarkMissing
	// Wait for Verdict.Time.
	Wait
	// Reread the Node's own machine.
	Reread
	// Survey the machines of Verdict.Scope that were not seen since Verdict.Time.
	Survey
	// Spare a Node whose machine is gone or missing, and say why.
	Spare
	Delete
)

// Cause says why a Node is deleted or spared.
type Cause string

// The causes of Delete are values of a metric's label.
const (
	Terminated Cause = "terminated"
	NotFound   Cause = "not_found"
)

// The causes of Spare are reasons of Events.
const (
	DeletionDisabled Cause = "DeletionDisabled"
	NeverDelete      Cause = "NeverDelete"
	NeverSeen        Cause = "MachineNeverSeen"
	OtherScope       Cause = "MachineInOtherScope"
	Braked           Cause = "DeletionBrake"
)

// Verdict is what to do with a Node, with the details that its Action names.
type Verdict struct {
	Action Action
	Cause  Cause
	Scope  string
	Time   time.Time
}

// Judge decides the next step for a Node. It is the only source of deletions.
func (p Policy) Judge(f Facts) Verdict {
	if f.Relation < sharding.Candidate || f.Node.DeletionTimestamp != nil {
		return Verdict{}
	}
	owned, tainted := f.Relation == sharding.Owned, sharding.HasTaint(f.Node, cloudapi.TaintNodeShutdown)
	switch {
	case owned && tainted && sharding.ReadinessOf(f.Node).Ready:
		return Verdict{Action: Untaint}
	case f.Reading.Missed():
		return p.judgeMiss(f)
	case !f.ReadSinceNotReady():
	case f.Reading.State == providers.Stopped && owned && !tainted:
		return Verdict{Action: Taint}
	case f.Reading.State == providers.Terminated:
		if cause := p.exemption(f); cause != "" {
			return Verdict{Action: Spare, Cause: cause}
		}
		return Verdict{Action: Delete, Cause: Terminated}
	}
	return Verdict{}
}

func (p Policy) exemption(f Facts) Cause {
	switch {
	case !p.Delete:
		return DeletionDisabled
	case sharding.NeverDelete(f.Node):
		return NeverDelete
	}
	return ""
}

// adopts reports whether --sole-owner makes the shard answer for a Node that it never found.
func (p Policy) adopts(s machines.Status) bool {
	return p.SoleOwner && s.Relation == sharding.Candidate && (s.Reason == sharding.Unstamped || s.Reason == sharding.OwnerGone)
}

func (p Policy) judgeMiss(f Facts) Verdict {
	readiness := sharding.ReadinessOf(f.Node)
	scope, searched := wholeShard, len(f.Reading.Searched) > 0
	switch {
	case f.Relation == sharding.Owned:
		scope = sharding.StampOf(f.Node).Scope
		searched = slices.Contains(f.Reading.Searched, scope)
	case p.adopts(f.Status) && f.Now.Sub(f.Node.CreationTimestamp.Time) >= adoptionAge:
	case (!readiness.Ready || sharding.Uninitialized(f.Node)) && f.Now.Sub(readiness.Since) >= p.Grace:
		return Verdict{Action: Spare, Cause: NeverSeen}
	default:
		return Verdict{}
	}

	exemption := p.exemption(f)
	brake := BrakeOn
	if searched && exemption == "" && looksDestroyed(f) {
		brake = f.Census()[scope].Brake(p.Limit, time.Time{})
	}
	missingSince, marked := sharding.MissingSince(f.Node)
	due := later(missingSince, readiness.Since).Add(p.Grace)
	switch {
	case brake == BrakeOff:
		return Verdict{Action: Delete, Cause: Terminated}
	case !marked:
		return Verdict{Action: MarkMissing}
	case readiness.Ready:
		return Verdict{}
	case exemption != "":
		return Verdict{Action: Spare, Cause: exemption}
	case !searched:
		return Verdict{Action: Spare, Cause: OtherScope, Scope: scope}
	case !f.Now.Before(due):
		return p.judgeOverdue(f, scope, due)
	case brake == BrakeUnsure:
		return Verdict{Action: Survey, Scope: scope}
	}
	return Verdict{Action: Wait, Time: due}
}

// looksDestroyed reports whether nothing about this Node suggests that its
// vanished machine was moved instead.
func looksDestroyed(f Facts) bool {
	missingSince, marked := sharding.MissingSince(f.Node)
	outlived := marked && sharding.ReadinessOf(f.Node).Since.Sub(missingSince) > outlivedAfter
	return f.Reading.State == providers.Vanished && f.ReadSinceNotReady() && !f.HasSibling && !outlived
}

// judgeOverdue decides for a Node that has been missing and not Ready for the grace.
func (p Policy) judgeOverdue(f Facts, scope string, due time.Time) Verdict {
	secondRead := f.ReadSinceNotReady() && f.Reading.Subject.Missing && !f.Reading.Started.Before(due)
	if !secondRead {
		return Verdict{Action: Reread}
	}
	if f.Reading.State == providers.Vanished {
		return Verdict{Action: Delete, Cause: Terminated}
	}
	since := later(due, f.Now.Add(-sightingLife))
	switch f.Census()[scope].Brake(p.Limit, since) {
	case BrakeOff:
		return Verdict{Action: Delete, Cause: NotFound}
	case BrakeUnsure:
		return Verdict{Action: Survey, Scope: scope, Time: since}
	default:
		return Verdict{Action: Spare, Cause: Braked, Scope: scope}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
