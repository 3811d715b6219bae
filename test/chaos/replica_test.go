package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/apiproxy"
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
	// routeWorkers is fixed in the product, both for routes and for their Nodes' conditions.
	routeWorkers = 8
)

var workersPerTerm = map[writeClass]int{
	nodeOrEventWrite: 3*workersPerController + 1, // Three controllers, and the sender of Events.
	conditionWrite:   routeWorkers,
	routeWrite:       routeWorkers,
	serviceWrite:     workersPerController,
	balancerWrite:    workersPerController,
}

// replica is a series of processes, as a Pod is. Their way to the API server leads
// through relay, watches and link, in that order.
type replica struct {
	t       *testing.T
	name    string
	env     []string
	cluster *cluster.Cluster
	relay   *faultproxy.Relay
	watches *apiproxy.Proxy
	link    *link

	heldWatches, oldLists atomic.Int64

	// mu is held for the length of a fault that needs the process, and guards the rest.
	mu      sync.Mutex
	args    []string
	process *ccm.CCM
	starts  int
	// oldVersion is the cluster's resourceVersion when the last such fault began.
	oldVersion string
}

func newReplica(t *testing.T, c *cluster.Cluster, name string, shardArgs, env []string) *replica {
	t.Helper()
	r := &replica{t: t, name: name, env: env, cluster: c, link: newLink(t, c.Addr())}
	r.watches = apiproxy.NewForTest(t, c, apiproxy.Options{Via: r.link.Addr().String()})
	r.relay = faultproxy.NewRelayForTest(t, r.watches.Addr())
	r.args = append([]string{
		"--leader-elect-lease-duration=" + leaseDuration.String(),
		"--leader-elect-renew-deadline=" + renewDeadline.String(),
		"--leader-elect-retry-period=500ms",
		"--node-monitor-period=250ms",
		"--not-found-grace=" + notFoundGrace.String(),
		// So many machines die that the brake would hold, and hide wrong decisions.
		"--not-found-limit=100%",
		"--cluster-cidr=" + clusterCIDR,
		"--route-reconciliation-period=4s",
		"--default-load-balancer=" + vsphere,
		"--service-resync-period=8s",
		fmt.Sprint("--concurrent-node-syncs=", workersPerController),
		fmt.Sprint("--concurrent-node-lifecycle-syncs=", workersPerController),
		fmt.Sprint("--concurrent-service-syncs=", workersPerController),
	}, shardArgs...)
	must(t, r.noteVersion(t.Context()))
	must(t, r.start(t.Context()))
	t.Cleanup(func() {
		r.process.Close()
		keepLog(t, r.process.User, r.process.Output())
		if t.Failed() && *logDir == "" {
			t.Logf("The last output of %s:\n%s", r.process.User, r.process.Tail(60))
		}
	})
	return r
}

func (r *replica) start(ctx context.Context) error {
	if r.process != nil {
		keepLog(r.t, r.process.User, r.process.Output())
	}
	r.starts++
	process, err := ccm.Start(ctx, r.cluster, ccm.Options{User: fmt.Sprintf("%s.%d", r.name, r.starts), Via: r.relay.Addr(), Args: r.args, Env: r.env})
	if err == nil {
		r.process = process
	}
	return err
}

// restart kills the process and starts another, once any fault of its own is over.
func (r *replica) restart(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.alive(); err != nil {
		return err
	}
	r.process.Kill()
	return r.start(ctx)
}

func (r *replica) noteVersion(ctx context.Context) error {
	list, err := r.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		r.oldVersion = list.ResourceVersion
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
	r.mu.Lock()
	defer r.mu.Unlock()
	oldVersion := r.oldVersion
	if s.kind == delay {
		r.link.held.Lock()
		defer r.link.held.Unlock()
	}
	if err := errors.Join(r.alive(), r.noteVersion(ctx), makeWork(ctx)); err != nil {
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
	case rewind:
		// A clean stop frees the Leases, so that the new process may win them.
		err = r.process.Stop()
		lag := r.watches.Rewind(oldVersion, "nodes", "services")
		err = errors.Join(err, restart())
		undo = func() error {
			r.endLag(lag)
			return nil
		}
	case delay:
		undo = func() error { return nil }
	default:
		return fmt.Errorf("%q is no fault of a replica", s.kind)
	}
	time.Sleep(s.hold)
	return errors.Join(err, undo())
}

// holdWatches lets the replica's caches fall behind, while its renewals pass.
func (r *replica) holdWatches(_ context.Context, s step) error {
	resources := map[kind][]string{
		holdNodeWatch: {"nodes"}, holdServiceWatch: {"services"}, holdAllWatches: {"nodes", "services", "leases"},
	}
	lag := r.watches.HoldWatches(resources[s.kind]...)
	time.Sleep(s.hold)
	r.endLag(lag)
	return nil
}

func (r *replica) endLag(lag *apiproxy.Lag) {
	lag.End()
	r.heldWatches.Add(int64(lag.HeldWatches()))
	r.oldLists.Add(int64(lag.OldLists()))
}
