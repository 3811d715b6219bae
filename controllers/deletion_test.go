package controllers

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
)

// die makes the machines disappear, and their Nodes turn not Ready.
func (r *fixture) die(state providers.State, names ...string) {
	r.Helper()
	for _, name := range names {
		r.cloud.SetState(name, state)
		r.must(r.cluster.SetReady(r.Context(), name, false))
	}
}

func TestAScaleDownDoesNotTripTheBrake(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	r.config.PollPeriod = 200 * time.Millisecond
	r.start()
	r.join("a", "b", "c", "d", "e", "f")
	r.die(providers.NotFound, "a", "b", "c", "d", "e")
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.awaitGone(name)
	}
}

// checkedBackend has a ScopeChecker whose answer a test sets.
type checkedBackend struct {
	providers.Backend
	showsMachine atomic.Bool
}

func (b *checkedBackend) ShowsAnyMachine(context.Context, string) (bool, error) {
	return b.showsMachine.Load(), nil
}

func TestWhenAllMachinesAreMissingTheScopeMustShowAnother(t *testing.T) {
	r := newFixture(t)
	backend := &checkedBackend{Backend: r.config.Backend}
	r.config.Backend = backend
	stop := r.start()
	r.join("a", "b", "c", "d")
	stop()
	r.die(providers.NotFound, "a", "b", "c", "d")

	r.config.PollPeriod = 200 * time.Millisecond
	stop = r.start()
	r.awaitEventOf("Node", "a", "DeletionBrake", "show no machine at all")
	stop()

	backend.showsMachine.Store(true)
	r.start()
	r.awaitGone("a")
}

func TestAMachineThatVanishesWhileStoppedKeepsItsNodeForTheGrace(t *testing.T) {
	r := newFixture(t)
	r.config.NotFoundGrace = time.Hour
	r.start()
	r.join("moved", "destroyed")
	r.die(providers.Stopped, "moved")
	r.await("moved", "tainted", func(n *v1.Node) bool { return nodeinfo.HasTaint(n, cloudapi.TaintNodeShutdown) })

	r.cloud.SetState("moved", providers.Vanished)
	r.awaitEvent("moved", "MachineMissing")
	r.die(providers.Vanished, "destroyed")
	r.awaitGone("destroyed")
	r.boot("moved", "10.0.0.1")
	r.await("moved", "found again", func(n *v1.Node) bool { return !markedMissing(n) })
}

func TestAnUnclearProtectiveLabelKeepsTheNodeAndIsReported(t *testing.T) {
	r := newFixture(t)
	r.start()
	r.join("kept", "ignored")
	r.patchNode("kept", `{"metadata":{"labels":{"multiccm.io/never-delete":"always"}}}`)
	r.patchNode("ignored", `{"metadata":{"labels":{"multiccm.io/ignore":"flase"}}}`)
	r.awaitEventOf("Node", "kept", "UnclearLabel", "never-delete=always")
	r.awaitEventOf("Node", "ignored", "UnclearLabel", "ignore=flase")
	r.die(providers.Terminated, "kept")
	r.awaitEvent("kept", "NeverDelete")
}

func TestNoNodeGoesAsNotFoundWhileTheAccountIsUnproven(t *testing.T) {
	r := newFixture(t)
	stop := r.start()
	r.join("a")
	stop()
	r.die(providers.NotFound, "a")

	var proven atomic.Bool
	r.config.AccountUnproven = func() bool { return !proven.Load() }
	r.config.MachineFound = func() { proven.Store(true) }
	r.config.PollPeriod = 200 * time.Millisecond
	r.start()
	r.awaitEventOf("Node", "a", "DeletionBrake", "wrong account")
	r.join("b")
	r.awaitGone("a")
}
