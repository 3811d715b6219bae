package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	singles = 15

	// idleSpell is the period of the stock address refresh, and so holds exactly one.
	idleSpell = 5 * time.Minute
)

// joinAll has the Nodes of all machines join at once.
func joinAll(w workload) playFunc {
	return func(b *bench, ctx context.Context, t *trial) error { return b.burst(ctx, t, w, len(t.fleet.nodes)) }
}

// burst has the Nodes of the first machines join at once. The CCM's calls count from its start.
func (b *bench) burst(ctx context.Context, t *trial, w workload, size int) error {
	specs := slices.Clone(t.fleet.nodes[:size])
	if w == kubeadmJoins {
		for i := range specs {
			specs[i].NotReady = true
			specs[i].ProviderID = ""
		}
	}
	profiled := b.profile(ctx, t, "joins", size)
	before, beforeErr := t.cluster.CPU()
	elapsed, err := t.join(ctx, specs)
	after, afterErr := t.cluster.CPU()
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}
	b.results.add(t.who, measure{w, size, seconds}, elapsed.Seconds())
	b.results.add(t.who, measure{w, size, serverShare}, 100*(after-before).Seconds()/elapsed.Seconds()/float64(runtime.NumCPU()))
	if t.who == floor {
		return nil
	}
	err = errors.Join(profiled(), t.settle(ctx, t.ccm)) // Some work trails a burst, such as Events.
	b.results.add(t.who, measure{w, size, cloudCalls}, float64(t.fleet.calls()))
	return errors.Join(err, b.noteUsage(t, w, size))
}

// noteUsage records what the CCM has used since its start.
func (b *bench) noteUsage(t *trial, w workload, size int) error {
	usage, err := t.ccm.Usage()
	b.results.add(t.who, measure{w, size, peakMemory}, float64(usage.PeakMemory)/(1<<20))
	b.results.add(t.who, measure{w, size, cpuTime}, usage.CPU.Seconds())
	return err
}

// thousand goes on in the cluster that the burst has filled.
func (b *bench) thousand(ctx context.Context, t *trial) error {
	if err := b.burst(ctx, t, readyJoins, 1000); err != nil {
		return err
	}
	if t.who == asChild || t.who == onStatic {
		return nil // A child's dead Nodes wait out the grace period, and static ones stay.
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
	b.results.add(t.who, measure{singleJoin, 1, milliseconds}, median(times))
	if t.who == floor {
		return nil
	}
	return b.die(ctx, t, 100)
}

func (b *bench) tenThousand(ctx context.Context, t *trial) error {
	if err := b.burst(ctx, t, readyJoins, 10000); err != nil {
		return err
	}
	return b.die(ctx, t, 1000)
}

// die counts the calls from the first machine's end until the last Node is gone.
func (b *bench) die(ctx context.Context, t *trial, count int) error {
	before := t.fleet.calls()
	if err := t.terminate(ctx, count); err != nil {
		return err
	}
	profiled := b.profile(ctx, t, "deaths", count)
	elapsed, err := t.bury(ctx, count)
	b.results.add(t.who, measure{deaths, count, seconds}, elapsed.Seconds())
	b.results.add(t.who, measure{deaths, count, cloudCalls}, float64(t.fleet.calls()-before))
	return errors.Join(err, b.noteUsage(t, deaths, count), profiled())
}

// ociBurst tells the listings from the other calls, and looks for false Warnings.
func (b *bench) ociBurst(ctx context.Context, t *trial) error {
	size := len(t.fleet.nodes)
	if err := b.burst(ctx, t, ociJoins, size); err != nil {
		return err
	}
	pages := 0
	for _, call := range t.fleet.proxy.Calls() {
		if strings.HasSuffix(call.Path, "/instances") || strings.HasSuffix(call.Path, "/vnicAttachments") {
			pages++
		}
	}
	b.results.add(t.who, measure{ociJoins, size, listings}, float64(pages))
	events, err := t.cluster.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=Node"})
	if err != nil {
		return err
	}
	b.results.add(t.who, measure{ociJoins, size, warnings}, float64(len(events.Items)))
	return nil
}

// handover signals the leader, and times a Node that joins at that moment.
func (b *bench) handover(ctx context.Context, t *trial) error {
	if _, err := t.join(ctx, t.fleet.nodes[:100]); err != nil {
		return err
	}
	for i, end := range []struct {
		signal   syscall.Signal
		workload workload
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
		b.results.add(t.who, measure{end.workload, 100, seconds}, time.Since(started).Seconds())
	}
	return nil
}

func (b *bench) inventory(ctx context.Context, t *trial) error {
	return b.burst(ctx, t, largeInventory, 100)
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
	b.results.add(t.who, measure{idleHour, 1000, cloudCalls}, perHour*float64(t.fleet.calls()-calls))

	writes, err := t.cluster.Audit(ctx, cluster.AuditQuery{User: t.ccm.User})
	writes = slices.DeleteFunc(writes, func(e cluster.AuditEntry) bool { return e.Received.Before(started) })
	others := slices.DeleteFunc(slices.Clone(writes), func(e cluster.AuditEntry) bool { return e.Resource == "leases" })
	b.results.add(t.who, measure{idleHour, 1000, renewals}, perHour*float64(len(writes)-len(others)))
	b.results.add(t.who, measure{idleHour, 1000, otherWrites}, perHour*float64(len(others)))
	return err
}
