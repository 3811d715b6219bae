package e2e

import (
	"context"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestAnAPIServerRestartCausesNoWrongWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	first := w.startAs("first", briefLeases()...)
	live, dead := w.addNode(aws), w.addNode(aws)
	foreign := w.join(cluster.NodeSpec{Name: "foreign", ProviderID: "gce://project/zone/foreign", Uninitialized: true, NotReady: true})
	w.setReady(false, live.Name, dead.Name)
	second := w.startAs("second")

	w.must(w.StopAPIServer())
	dead.terminate()
	w.awaitLog(first, "aws", "Term ended")
	w.must(w.StartAPIServer(t.Context()))

	w.awaitDeleted(dead.Name)
	w.addNode(aws)
	w.awaitNode(live.Name, initializedBy("aws"), markedMissing(false))
	w.expectOneWriter("multiccm-aws")
	w.expectKept(first, live.Name)
	w.expectKept(second, live.Name)
	w.expectUntouched(first, foreign)
	w.expectUntouched(second, foreign)
	if first.Exited() || second.Exited() {
		t.Error("a replica has exited")
	}
}

// An absent Lease would let a standby take the shard, and another shard its Nodes.
func TestADeletedLeaseCausesNoWrongWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	leader := w.startAs("leader")
	owned := w.addNode(aws)
	aws.withShard("aws-twin")
	standby := w.startAs("standby")
	w.awaitMetric(standby, leadingMetric, "aws-twin", 1)
	holder := w.holder("multiccm-aws")

	for range 2 {
		w.deleteLease("multiccm-aws")
		w.awaitPublished("aws", scopesAnnotation, aws.Scope())
		if now := w.holder("multiccm-aws"); now != holder {
			t.Errorf("the Lease has passed from %s to %s", holder, now)
		}
	}
	owned.terminate()
	w.setReady(false, owned.Name)
	w.awaitDeleted(owned.Name)
	w.awaitMetric(leader, termsMetric, "aws", 1)
	w.expectUntouched(standby, owned.Name)
}

func (w *world) joinMany(c cloud, count int) []machine {
	w.t.Helper()
	machines := make([]machine, count)
	var joining errgroup.Group
	joining.SetLimit(32)
	for i := range machines {
		machines[i] = c.launch()
		joining.Go(func() error {
			_, err := w.RegisterNode(w.t.Context(), machines[i].NodeSpec)
			return err
		})
	}
	w.must(joining.Wait())
	return machines
}

// It is not parallel, since it would starve the tests whose Leases are brief.
func TestABurstOfAThousandNodesCostsNoLeaseAndNoWrongWrite(t *testing.T) {
	w := newWorld(t)
	east, west := w.addEC2("aws-east", "us-east-1"), w.addEC2("aws-west", "us-west-2")
	leader := w.startAs("leader")
	machines := []machine{w.addNode(east), w.addNode(west)}
	w.startAs("standby")

	machines = append(append(machines, w.joinMany(east, 500)...), w.joinMany(west, 500)...)
	w.eventually("every Node has an owner", func(ctx context.Context) error {
		left, err := w.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + shardLabel, Limit: 1})
		if err == nil && len(left.Items) > 0 {
			err = fmt.Errorf("%s is not", left.Items[0].Name)
		}
		return err
	})

	w.expectWritesByOwners(machines...)
	for _, shard := range []string{"aws-east", "aws-west"} {
		w.expectOneWriter("multiccm-" + shard)
		w.awaitMetric(leader, termsMetric, shard, 1)
		w.awaitMetric(leader, leadingMetric, shard, 1)
	}
	if writes := w.AuditForTest(t, cluster.AuditQuery{User: leader.User, Resource: "nodes"}); len(writes) != 2*len(machines) {
		t.Errorf("%d writes for %d Nodes, want two each", len(writes), len(machines))
	}
}

func TestRenewalsDoNotQueueBehindNodeWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	replica := w.start("--kube-api-qps=0.001", "--kube-api-burst=5", quickRenewals)
	w.joinMany(aws, 10)
	writes := func() int { return len(w.AuditForTest(t, cluster.AuditQuery{User: replica.User, Resource: "nodes"})) }
	w.awaitCount("writes to Nodes", 1, writes)

	w.awaitLeaseRequests(replica, "update", "multiccm-aws", 10)
	if got := writes(); got > 5 {
		t.Errorf("%d writes to Nodes, so none was held back", got)
	}
}
