package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	singles = 15
	dead    = 100

	// idleSpell is the period of the stock address refresh, and so holds exactly one.
	idleSpell = 5 * time.Minute
)

var realClock clock.RealClock

type scenario struct {
	name       string
	contenders []contender
	machines   int
	play       func(*bench, context.Context, *trial) error

	// long scenarios run two rounds at most.
	long bool

	// idle scenarios count requests. They run once, and all contenders together.
	idle bool
}

func scenarios() []scenario {
	burst := func(size int) func(*bench, context.Context, *trial) error {
		return func(b *bench, ctx context.Context, t *trial) error { return b.burst(ctx, t, size) }
	}
	return []scenario{
		{name: "1000", contenders: []contender{floor, stock, tuned, asChild, onAWS, onVSphere, onStatic}, machines: 1000 + singles, play: (*bench).thousand},
		{name: "clouds", contenders: cloudColumns(), machines: 1000, play: (*bench).cloudBurst},
		{name: "5000", contenders: []contender{floor, tuned, onAWS, onVSphere}, machines: 5000, play: burst(5000)},
		{name: "10000", contenders: []contender{floor, onAWS, onVSphere}, machines: 10000, play: burst(10000), long: true},
		{name: "handover", contenders: []contender{stock, onAWS, onVSphere}, machines: 102, play: (*bench).handover, long: true},
		{name: "inventory", contenders: []contender{onVSphere}, machines: 20000, play: (*bench).inventory, long: true},
		{name: "idle", contenders: []contender{tuned, onAWS, onVSphere}, machines: 1000, play: (*bench).idle, idle: true},
	}
}

// play goes round the contenders, so that a slow minute of the machine hits them all.
func (b *bench) play(ctx context.Context, s scenario) error {
	trials, ctx := errgroup.WithContext(ctx)
	rounds, atOnce := b.rounds, 1
	switch {
	case s.idle:
		rounds, atOnce = 1, len(s.contenders)
	case s.long:
		rounds = min(rounds, 2)
	}
	trials.SetLimit(atOnce)
	for range rounds {
		for _, who := range s.contenders {
			if b.entries.MatchString(string(who)) {
				trials.Go(func() error { return b.playOnce(ctx, s, who) })
			}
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
	err := t.start(ctx, s.machines, s.idle)
	if err == nil {
		err = s.play(b, ctx, t)
	}
	if err != nil && t.ccm != nil {
		return fmt.Errorf("%s: %w\n%s", who, err, t.ccm.Tail(20))
	}
	return err
}

func (b *bench) burst(ctx context.Context, t *trial, size int) error {
	profiled := b.profile(ctx, t, size)
	before, beforeErr := t.cluster.CPU()
	elapsed, err := t.join(ctx, t.fleet.nodes[:size])
	after, afterErr := t.cluster.CPU()
	calls := t.fleet.calls()
	if err := errors.Join(err, beforeErr, afterErr, profiled()); err != nil {
		return err
	}
	b.results.add(t.who, measure{burstTime, size}, elapsed.Seconds())
	b.results.add(t.who, measure{serverShare, size}, 100*(after-before).Seconds()/elapsed.Seconds()/float64(runtime.NumCPU()))
	if t.who == floor {
		return nil
	}
	b.results.add(t.who, measure{cloudCalls, size}, float64(calls))
	return b.noteUsage(ctx, t, size)
}

// cloudBurst has measures of its own, so that its floor is that of the same round.
func (b *bench) cloudBurst(ctx context.Context, t *trial) error {
	elapsed, err := t.join(ctx, t.fleet.nodes)
	b.results.add(t.who, measure{cloudBurstTime, 1000}, elapsed.Seconds())
	if t.who != floor {
		b.results.add(t.who, measure{cloudBurstCalls, 1000}, float64(t.fleet.calls()))
	}
	return err
}

// noteUsage waits for the work that trails a burst, such as Events.
func (b *bench) noteUsage(ctx context.Context, t *trial, size int) error {
	err := t.settle(ctx, t.ccm)
	usage, usageErr := t.ccm.Usage()
	b.results.add(t.who, measure{peakMemory, size}, float64(usage.PeakMemory)/(1<<20))
	b.results.add(t.who, measure{cpuTime, size}, usage.CPU.Seconds())
	return errors.Join(err, usageErr)
}

// thousand goes on in the cluster that the burst has filled.
func (b *bench) thousand(ctx context.Context, t *trial) error {
	if err := b.burst(ctx, t, 1000); err != nil {
		return err
	}
	var times []float64
	for i := range singles {
		notify.Sleep(ctx, realClock, 200*time.Millisecond, nil) // So that each is alone.
		elapsed, err := t.join(ctx, t.fleet.nodes[1000+i:][:1])
		if err != nil {
			return err
		}
		times = append(times, 1000*elapsed.Seconds())
	}
	b.results.add(t.who, measure{singleTime, 1000}, median(times))
	if t.who == floor || t.who == asChild || t.fleet.terminate == nil { // A child's dead Nodes wait out the grace period.
		return nil
	}
	elapsed, err := t.bury(ctx, dead)
	b.results.add(t.who, measure{buryTime, 1000}, elapsed.Seconds())
	return err
}

// handover signals the leader, and times a Node that joins at that moment.
func (b *bench) handover(ctx context.Context, t *trial) error {
	if _, err := t.join(ctx, t.fleet.nodes[:100]); err != nil {
		return err
	}
	for i, end := range []struct {
		signal   syscall.Signal
		quantity quantity
	}{{syscall.SIGTERM, afterTerm}, {syscall.SIGKILL, afterKill}} {
		standby, err := t.startReplica(ctx)
		if err != nil {
			return err
		}
		if err := t.settle(ctx, standby); err != nil {
			return err
		}
		started := time.Now()
		if err := t.ccm.Signal(end.signal); err != nil {
			return err
		}
		if _, err := t.ccm.Wait(ctx); err != nil { // Or the leader might still serve the Node.
			return err
		}
		t.ccm = standby
		if _, err := t.join(ctx, t.fleet.nodes[100+i:][:1]); err != nil {
			return err
		}
		b.results.add(t.who, measure{end.quantity, 100}, time.Since(started).Seconds())
	}
	return nil
}

func (b *bench) inventory(ctx context.Context, t *trial) error {
	if _, err := t.join(ctx, t.fleet.nodes[:100]); err != nil {
		return err
	}
	return b.noteUsage(ctx, t, 100)
}

// idle gives each Node one heartbeat, as a kubelet would in that time.
func (b *bench) idle(ctx context.Context, t *trial) error {
	_, err := t.join(ctx, t.fleet.nodes)
	if err != nil {
		return err
	}
	notify.Sleep(ctx, realClock, 30*time.Second, nil) // For the other contenders' bursts, and trailing Events.
	started, calls := time.Now(), t.fleet.calls()
	if err := t.report(ctx, t.fleet.nodes, fmt.Sprintf(`"lastHeartbeatTime":%q`, started.UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	notify.Sleep(ctx, realClock, idleSpell-time.Since(started), nil)
	perHour := float64(time.Hour / idleSpell)
	b.results.add(t.who, measure{idleCalls, 1000}, perHour*float64(t.fleet.calls()-calls))

	writes, err := t.cluster.Audit(ctx, cluster.AuditQuery{User: t.ccm.User})
	writes = slices.DeleteFunc(writes, func(e cluster.AuditEntry) bool { return e.Received.Before(started) })
	others := slices.DeleteFunc(slices.Clone(writes), func(e cluster.AuditEntry) bool { return e.Resource == "leases" })
	b.results.add(t.who, measure{idleRenewals, 1000}, perHour*float64(len(writes)-len(others)))
	b.results.add(t.who, measure{idleWrites, 1000}, perHour*float64(len(others)))
	return err
}
