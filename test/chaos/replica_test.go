package chaos

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// Leases are short, so that a run has many terms. A loaded machine ends more of
// them, which breaks no rule.
const (
	leaseDuration = 4 * time.Second
	renewDeadline = 3 * time.Second
	notFoundGrace = time.Second

	// Few workers leave little room for passing a write off as in flight.
	workersPerController = 2
	// workersPerTerm are those of the two controllers, and the sender of Events.
	workersPerTerm = 2*workersPerController + 1
)

// replica is a series of processes behind one relay, as a Pod is.
type replica struct {
	name    string
	args    []string
	cluster *cluster.Cluster
	relay   *faultproxy.Relay
	link    *link

	process *ccm.CCM
	starts  int
}

func newReplica(t *testing.T, c *cluster.Cluster, name string, clouds []*cloud, flags []string) *replica {
	t.Helper()
	r := &replica{name: name, cluster: c, link: newLink(t, c.Addr())}
	r.relay = faultproxy.NewRelayForTest(t, r.link.Addr().String())
	r.args = append([]string{
		"--leader-elect-lease-duration=" + leaseDuration.String(),
		"--leader-elect-renew-deadline=" + renewDeadline.String(),
		"--leader-elect-retry-period=500ms",
		"--node-monitor-period=250ms",
		"--not-found-grace=" + notFoundGrace.String(),
		// So many machines die that the brake would hold, and hide wrong verdicts.
		"--not-found-limit=100%",
		fmt.Sprint("--concurrent-node-syncs=", workersPerController),
		fmt.Sprint("--concurrent-node-lifecycle-syncs=", workersPerController),
	}, flags...)
	for _, cloud := range clouds {
		r.args = append(r.args, "--enabled-providers="+cloud.shard, "--provider-config="+cloud.shard+"="+cloud.configPath)
	}
	if err := r.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.process.Close()
		if t.Failed() {
			t.Logf("The last output of %s:\n%s", r.process.User, r.process.Tail(60))
		}
	})
	return r
}

func (r *replica) start(ctx context.Context) error {
	r.starts++
	process, err := ccm.Start(ctx, r.cluster, ccm.Options{User: fmt.Sprintf("%s.%d", r.name, r.starts), Via: r.relay.Addr(), Args: r.args})
	if err == nil {
		r.process = process
	}
	return err
}

// alive fails if the process has ended by itself, which no fault is a reason for.
func (r *replica) alive() error {
	if r.process.Exited() {
		return fmt.Errorf("%s exited by itself, with code %d", r.process.User, r.process.ExitCode())
	}
	return nil
}

// suffer keeps up a fault for the step's time, and then undoes it. It calls
// makeWork so that the fault finds the replica in the middle of writes.
func (r *replica) suffer(ctx context.Context, s step, makeWork func(context.Context) error) error {
	if s.kind == delay {
		r.link.held.Lock()
		defer r.link.held.Unlock()
	}
	if err := errors.Join(r.alive(), makeWork(ctx)); err != nil {
		return err
	}
	time.Sleep(time.Duration(s.pick%50) * time.Millisecond)

	restart := func() error { return r.start(ctx) }
	heal := func() error {
		r.relay.Heal()
		return nil
	}
	var err error
	var undo func() error
	switch s.kind {
	case kill:
		r.process.Kill()
		undo = restart
	case shutDown:
		err, undo = r.process.Stop(), restart
	case freeze:
		err, undo = r.process.Freeze(), r.process.Thaw
	case cut:
		r.relay.Cut()
		undo = heal
	case blackHole:
		r.relay.BlackHole()
		undo = heal
	case delay:
		undo = func() error { return nil }
	default:
		return fmt.Errorf("%q is no fault of a replica", s.kind)
	}
	time.Sleep(s.hold)
	return errors.Join(err, undo())
}
