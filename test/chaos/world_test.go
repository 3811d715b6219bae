package chaos

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

// world is one cluster with two installations. They share the vSphere shard,
// and each has an AWS account in the same region, so that a providerID does not
// tell their Nodes apart.
type world struct {
	*fleet
	t        *testing.T
	replicas []*replica

	doneMu sync.Mutex
	done   map[kind]int
}

func newWorld(t *testing.T, flags ...string) *world {
	t.Helper()
	c := cluster.StartForTest(t, cluster.Options{})
	region := ec2double.StartForTest(t, ec2double.Options{})
	const blueAccount, greenAccount, unservedAccount = "111111111111", "222222222222", "333333333333"
	blue, green := newEC2Cloud(t, "aws-blue", region, blueAccount), newEC2Cloud(t, "aws-green", region, greenAccount)
	shared := newVSphereCloud(t, "vsphere")

	w := &world{fleet: &fleet{cluster: c, clouds: []*cloud{blue, green, shared}}, t: t, done: map[kind]int{}}
	w.must(w.populate(t.Context(), region.Account(blueAccount), region.Account(unservedAccount)))
	w.replicas = []*replica{
		newReplica(t, c, "blue-1", []*cloud{blue, shared}, flags),
		newReplica(t, c, "blue-2", []*cloud{blue, shared}, flags),
		newReplica(t, c, "green-1", []*cloud{green, shared}, flags),
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// play returns when every step is done and every fault undone.
func (w *world) play(s schedule) error {
	lanes, ctx := errgroup.WithContext(w.t.Context())
	lanes.Go(func() error { return w.follow(ctx, s.nodes, w.apply) })
	for i, steps := range s.clouds {
		lanes.Go(func() error { return w.follow(ctx, steps, w.clouds[i].suffer) })
	}
	for i, steps := range s.replicas {
		lanes.Go(func() error {
			return w.follow(ctx, steps, func(ctx context.Context, s step) error { return w.replicas[i].suffer(ctx, s, w.burst) })
		})
	}
	return lanes.Wait()
}

func (w *world) follow(ctx context.Context, steps []step, do func(context.Context, step) error) error {
	for _, s := range steps {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.calm):
		}
		if err := do(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.kind, err)
		}
		w.doneMu.Lock()
		w.done[s.kind]++
		w.doneMu.Unlock()
	}
	return nil
}

// snapshot returns a history that lacks the audit log.
func (w *world) snapshot() history {
	w.t.Helper()
	list, err := w.cluster.Client.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	h := history{machines: w.truth(), nodes: map[string]*v1.Node{}, renewDeadline: renewDeadline, workers: workersPerTerm}
	for i, node := range list.Items {
		h.nodes[node.Name] = &list.Items[i]
	}
	return h
}

// settle gives every shard new work, and returns the first snapshot in which
// the cluster has converged, or else the last, for the checker to say why not.
func (w *world) settle() (h history, converged bool) {
	w.t.Helper()
	w.must(w.burst(w.t.Context()))
	// After a partition, client-go may wait a minute before it watches again.
	ctx, cancel := context.WithTimeout(w.t.Context(), cluster.Timeout+time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		var v verdict
		h = w.snapshot()
		if v.checkConvergence(h); len(v.violations) == 0 {
			return h, true
		}
	}
	return h, false
}

func (w *world) judge(h history) verdict {
	w.t.Helper()
	h.audit = w.cluster.AuditForTest(w.t, cluster.AuditQuery{})
	v, err := check(h)
	w.must(err)
	return v
}
