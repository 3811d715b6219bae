package deletion

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

func TestTheOutOfServiceTaint(t *testing.T) {
	ours := nodeinfo.OutOfServiceTaint()
	operators := v1.Taint{Key: v1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: v1.TaintEffectNoExecute}
	off := scene{state: providers.Stopped, tainted: true, notReadyFor: time.Minute}
	with := func(edit func(*scene)) scene {
		s := off
		edit(&s)
		return s
	}
	for name, c := range map[string]struct {
		scene              scene
		has                v1.Taint
		suspended, flagOff bool
		want               Action
	}{
		"powered off":                 {scene: off, want: TakeOutOfService},
		"the shutdown taint is first": {scene: with(func(s *scene) { s.tainted = false }), want: Taint},
		"without the flag":            {scene: off, flagOff: true},
		"suspended":                   {scene: off, suspended: true},
		"an old read":                 {scene: with(func(s *scene) { s.readAgo = 16 * time.Second }), want: Reread},
		"a read while it was Ready":   {scene: with(func(s *scene) { s.readWhileReady = true })},
		"still Ready":                 {scene: with(func(s *scene) { s.ready, s.tainted = true, false })},
		"unknown":                     {scene: with(func(s *scene) { s.state = providers.Unknown })},
		"not the shard's":             {scene: with(func(s *scene) { s.unowned = true })},
		"an operator was first":       {scene: off, has: operators},
		"still off":                   {scene: off, has: ours},
		"unknown changes nothing":     {scene: with(func(s *scene) { s.state = providers.Unknown }), has: ours},
		"running again":               {scene: with(func(s *scene) { s.state = providers.Running }), has: ours, want: ReturnToService},
		"the flag has gone meanwhile": {scene: with(func(s *scene) { s.state = providers.Running }), has: ours, flagOff: true, want: ReturnToService},
		"Ready, and the read fails":   {scene: scene{ready: true}, has: ours, want: ReturnToService},
		"an operator's is not lifted": {scene: scene{ready: true, state: providers.Running}, has: operators},
	} {
		status := c.scene.status()
		status.Node.Spec.Taints = append(status.Node.Spec.Taints, c.has)
		status.Observation.Machine.PoweredOff = c.scene.state == providers.Stopped && !c.suspended
		if got := (Policy{OutOfServiceTaint: !c.flagOff}).Decide(Facts{Status: status, Now: now}); got.Action != c.want {
			t.Errorf("%s: got %+v, want action %v", name, got, c.want)
		}
	}
}

func TestAStaticShardNeitherMarksNorDeletes(t *testing.T) {
	policy := Policy{Static: true, Delete: true, SoleOwner: true, Grace: grace}
	for _, state := range []providers.State{providers.NotFound, providers.Vanished, providers.Terminated} {
		for _, missingFor := range []time.Duration{0, time.Hour} {
			status := scene{state: state, notReadyFor: time.Hour, missingFor: missingFor}.status()
			if got := policy.Decide(Facts{Status: status, Now: now}); got.Action != Leave {
				t.Errorf("%v for %v: got %+v", state, missingFor, got)
			}
		}
	}
}
