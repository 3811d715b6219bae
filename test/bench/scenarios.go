package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"
)

var realClock clock.RealClock

// scenario is what each of some contenders is put through, in a cluster of its own.
type scenario struct {
	name       string
	contenders []contender
	machines   int
	play       playFunc

	// once is set for a long scenario that runs only in the first round.
	once bool

	// repeats is how many more trials each contender gets in a round. One trial's time varies
	// by a third, so a ratio that is close to its target needs more than five of them.
	repeats int

	// balanced scenarios have a cloud with load balancers.
	balanced bool

	// idle scenarios mostly wait, and count requests. So all contenders run together,
	// and beside the scenarios with Services that follow, which wait too and last longer.
	idle bool
}

type playFunc func(*bench, context.Context, *trial) error

func scenarios() []scenario {
	ours := []contender{onAWS, onVSphere}
	// A scenario with Services makes them once, and has its rounds in that cluster.
	withServices := func(name string, nodes int, services serviceCounts, contenders ...contender) scenario {
		return scenario{name: name, contenders: contenders, machines: nodes + spareMachines, play: serve(nodes, services), once: true, balanced: true}
	}
	return []scenario{
		{name: "1000", contenders: []contender{stock}, machines: 1000 + singles, play: (*bench).thousand, once: true},
		{name: "1000", contenders: []contender{asChild, tuned, onStatic, floor, onAWS, onVSphere}, machines: 1000 + singles, play: (*bench).thousand, repeats: 2},
		{name: "10000", contenders: ours, machines: 10000, play: (*bench).tenThousand},
		{name: "kubeadm", contenders: []contender{floor, onAWS, onVSphere}, machines: 1000, play: joinAll(kubeadmJoins), repeats: 2},
		{name: "kubeadm-10000", contenders: ours, machines: 10000, play: joinAll(kubeadmJoins)},
		{name: "5000", contenders: []contender{tuned, onAWS, onVSphere}, machines: 5000, play: joinAll(readyJoins), repeats: 1},
		{name: "idle", contenders: []contender{tuned, onAWS, onVSphere}, machines: 1000, play: (*bench).idle, once: true, idle: true},
		withServices("elb", 3, serviceCounts{plain: 3, nlb: 3}, tuned, onAWS),
		withServices("elb", 3, serviceCounts{nlb: 3}, onAWS),
		withServices("elb", 3, serviceCounts{nlb: 30}, onAWS),
		withServices("nsx", 100, serviceCounts{plain: 10}, onNSX),
		withServices("nsx", 100, serviceCounts{plain: 100}, onNSX),
		{name: "clouds", contenders: []contender{floor, onAzure, onScaleSet, onGCE}, machines: 1000, play: joinAll(cloudJoins), repeats: 1},
		{name: "clouds", contenders: []contender{stockAzure, stockScaleSet, stockGCE}, machines: 1000, play: joinAll(cloudJoins), once: true},
		{name: "oci", contenders: []contender{onOCI}, machines: 40, play: (*bench).ociBurst, once: true},
		{name: "oci", contenders: []contender{onOCI}, machines: 400, play: (*bench).ociBurst, once: true},
		{name: "handover", contenders: []contender{stock, onAWS, onVSphere}, machines: 102, play: (*bench).handover, once: true},
		{name: "inventory", contenders: []contender{onVSphere}, machines: 20000, play: (*bench).inventory, once: true},
	}
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// play gives each contender its trials of one round. The contenders take turns.
func (b *bench) play(ctx context.Context, s scenario) error {
	trials, ctx := errgroup.WithContext(ctx)
	if !s.idle {
		trials.SetLimit(1)
	}
	for _, who := range slices.Repeat(s.contenders, 1+s.repeats) {
		if b.entries.MatchString(string(who)) {
			trials.Go(func() error { return b.playOnce(ctx, s, who) })
		}
	}
	return trials.Wait()
}

func (b *bench) playOnce(ctx context.Context, s scenario, who contender) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	fmt.Fprintf(os.Stderr, "%s %s: %s\n", time.Now().Format(time.TimeOnly), s.name, who)
	runtime.GC() // The last trial's cloud is not this one's to collect.
	t := &trial{who: who}
	defer t.close()
	err := t.start(ctx, s)
	if err == nil {
		err = s.play(b, ctx, t)
	}
	if err != nil && t.ccm != nil {
		return fmt.Errorf("%s: %w\n%s", who, err, t.ccm.Tail(20))
	}
	return err
}
