package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func markedMissing(n *v1.Node) bool {
	_, marked := sharding.MissingSince(n)
	return marked
}

func TestInitialisationIsOneReadAndTwoGuardedWritesAndHeartbeatsAreFree(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	r.start()
	r.join("a")
	for range 5 {
		r.must(r.cluster.Heartbeat(t.Context(), "a"))
	}
	r.join("later") // Its events follow the heartbeats.

	writes := r.writes("a")
	if len(writes) != 2 || writes[0].Subresource != "status" || writes[1].Subresource != "" {
		t.Fatalf("want the addresses and then the rest, got %v", writes)
	}
	for _, write := range writes {
		if !strings.Contains(string(write.Body), `"resourceVersion":"`) {
			t.Errorf("unguarded write: %s", write.Body)
		}
	}
	if batches := r.cloud.Batches(); len(batches) != 2 || len(batches[0])+len(batches[1]) != 2 {
		t.Errorf("want one query for each Node, got %v", batches)
	}
	r.awaitEvent("a", "Synced")
}

func TestThePollSparesOnlyHealthyNodesThatWaitForAWorker(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	r.config.NodeWorkers, r.config.PollPeriod = 1, 50*time.Millisecond
	writing, release := r.holdNodeWrites()
	r.start()
	arrive := func(name string, notReady bool) {
		r.boot(name, "10.0.0.1")
		r.register(cluster.NodeSpec{Name: name, ProviderID: r.cloud.ProviderID(name), Uninitialized: true, NotReady: notReady})
	}
	arrive("busy", false)
	writing()
	arrive("healthy", false)
	arrive("starting", true)
	arrive("unready", false)
	r.must(r.cluster.SetReady(t.Context(), "unready", false))

	reads := map[string]int{}
	cluster.Eventually(t, "the poll to read the Node that is not Ready, and the one in hand", func(context.Context) error {
		clear(reads)
		for _, query := range slices.Concat(r.cloud.Batches()...) {
			reads[query.Node.Name]++
		}
		if reads["unready"] < 5 || reads["busy"] < 2 {
			return fmt.Errorf("the reads are %v", reads)
		}
		return nil
	})
	if reads["healthy"] != 1 || reads["starting"] != 1 {
		t.Errorf("want one read each of the healthy and the starting Node, got %v", reads)
	}
	release()
	r.await("healthy", "initialised", initialised)
}

func TestANewTermReadsTheClusterInOneBatchAndWritesNothing(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	stop := r.start()
	r.join("a", "b", "c")
	stop()
	batches, writes := len(r.cloud.Batches()), len(r.writes(""))

	r.boot("new", "10.0.0.1")
	r.register(cluster.NodeSpec{Name: "new", ProviderID: "sky://new", Uninitialized: true})
	r.start()
	r.await("new", "initialised", initialised)
	if got := r.cloud.Batches()[batches:]; len(got) != 1 || len(got[0]) != 4 || len(r.writes("")) != writes+2 {
		t.Errorf("got batches %v and writes %v", got, r.writes("")[writes:])
	}
}

func TestAnAnswerIsNotGivenToASuccessorOfTheSameName(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	r.boot("old", "10.0.0.1")
	r.boot("new", "10.0.0.2")
	asked, release := r.holdNextAnswer()
	r.start()
	r.register(cluster.NodeSpec{Name: "node", SystemUUID: "uuid-old", Uninitialized: true})
	asked()

	r.must(r.cluster.Client.CoreV1().Nodes().Delete(t.Context(), "node", metav1.DeleteOptions{}))
	r.register(cluster.NodeSpec{Name: "node", SystemUUID: "uuid-new", Uninitialized: true})
	release()
	if node := r.await("node", "initialised", initialised); node.Spec.ProviderID != "sky://new" {
		t.Errorf("got %s", node.Spec.ProviderID)
	}
}

func TestAReadFromBeforeTheNodeTurnedNotReadyDeletesNothing(t *testing.T) {
	r := newFixture(t)
	r.start()
	r.join("victim", "control")
	asked, release := r.holdNextAnswer()
	r.cloud.SetState("victim", providers.Terminated)
	asked()

	r.cloud.SetState("victim", providers.Stopped)
	r.must(r.cluster.SetReady(t.Context(), "victim", false))
	r.cloud.SetState("control", providers.Terminated)
	r.must(r.cluster.SetReady(t.Context(), "control", false))
	r.awaitGone("control") // A lookup that hangs holds up no other.
	release()
	r.await("victim", "tainted", func(n *v1.Node) bool { return nodeinfo.HasTaint(n, cloudapi.TaintNodeShutdown) })

	deletion := r.writes("control")[2]
	if body := string(deletion.Body); !strings.Contains(body, `"uid"`) || !strings.Contains(body, `"resourceVersion"`) {
		t.Errorf("unguarded deletion: %s", body)
	}
}

func TestOneMachineIsClaimedForOneNodeAtATime(t *testing.T) {
	r := newFixture(t)
	r.config.PollPeriod = 100 * time.Millisecond
	r.boot("vm", "10.0.0.1")
	twins := []string{"twin-0", "twin-1", "twin-2", "twin-3"}
	for _, name := range twins {
		r.register(cluster.NodeSpec{Name: name, SystemUUID: "uuid-vm", Uninitialized: true})
	}
	r.start()

	for round := range 2 {
		var owned *v1.NodeList
		cluster.Eventually(t, "a claim", func(ctx context.Context) (err error) {
			if owned, err = r.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: sharding.ShardKey}); err == nil && len(owned.Items) == 0 {
				err = fmt.Errorf("none in round %d", round)
			}
			return err
		})
		winner := owned.Items[0].Name
		for _, name := range twins {
			if name != winner && round == 0 {
				r.awaitEvent(name, "ClaimRefused")
			}
		}
		if len(owned.Items) != 1 {
			t.Fatalf("%d Nodes have the machine", len(owned.Items))
		}
		r.must(r.cluster.Client.CoreV1().Nodes().Delete(t.Context(), winner, metav1.DeleteOptions{}))
	}
}

func TestTheFeedMarksAndClearsAReadyNodeAndUpdatesItsAddresses(t *testing.T) {
	r := newFixture(t)
	r.start()
	r.join("a")
	r.cloud.SetState("a", providers.Vanished)
	r.await("a", "marked", markedMissing)
	r.boot("a", "10.0.0.2")
	r.await("a", "found again", func(n *v1.Node) bool { return !markedMissing(n) && n.Status.Addresses[0].Address == "10.0.0.2" })
}

func TestTheDecidingReadLooksUpTheReadyNodesToo(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	stop := r.start()
	names := []string{"a", "b", "c", "d", "e", "f"}
	r.join(names...)
	for _, name := range names {
		r.cloud.SetState(name, providers.NotFound)
	}
	r.must(r.cluster.SetReady(t.Context(), "a", false))
	r.awaitEvent("a", "DeletionBrake")
	r.await("f", "marked", markedMissing)

	stop()
	for _, name := range names[1:] {
		r.cloud.SetState(name, providers.Running)
	}
	r.start()
	r.awaitGone("a")
	r.await("f", "cleared", func(n *v1.Node) bool { return !markedMissing(n) })
	r.awaitEvent("a", "DeletingNode")
	if got := testutil.ToFloat64(r.config.Writer.metrics.Deletions.WithLabelValues("not_found")); got != 1 {
		t.Errorf("counted %v deletions", got)
	}
}

func TestWithoutTheNodeControllerNodesOnlyGetAnOwnerRecord(t *testing.T) {
	r := newFixture(t)
	r.config.Node = false
	r.boot("a", "10.0.0.1")
	r.register(cluster.NodeSpec{Name: "a", ProviderID: "sky://a", Uninitialized: true})
	r.start()
	node := r.await("a", "owned", func(n *v1.Node) bool { return sharding.OwnerOf(n).Shard == "sky" })
	if initialised(node) || len(node.Status.Addresses) > 0 {
		t.Errorf("got %+v", node)
	}
}

func TestAMalformedProviderIDIsReported(t *testing.T) {
	r := newFixture(t)
	r.start()
	r.register(cluster.NodeSpec{Name: "a", ProviderID: "sky://", Uninitialized: true})
	r.awaitEvent("a", "MalformedProviderID")
}

func TestARefusedWriteIsReportedUntilItPasses(t *testing.T) {
	r := newFixture(t)
	allow := r.refuseWrites("/nodes/")
	r.start()
	r.boot("a", "10.0.0.1")
	r.register(cluster.NodeSpec{Name: "a", ProviderID: "sky://a", Uninitialized: true})
	r.awaitEventOf("Node", "a", "NodeUpdateFailed", "denied by policy")
	r.awaitProblems("NodeUpdateFailed node/a")

	allow()
	r.await("a", "initialised", initialised)
	r.awaitProblems()
}

func TestAFightOverANodeSlowsDown(t *testing.T) {
	r := newFixture(t)
	r.start()
	r.join("a")
	rounds := 0
	cluster.Eventually(t, "the shard to report the fight", func(ctx context.Context) error {
		if node, err := r.cluster.Node(ctx, "a"); err == nil && node.Labels[sharding.ShardKey] != "" {
			rounds++
			r.patchNode("a", `{"metadata":{"labels":{"multiccm.io/shard":null}}}`)
		}
		events, err := r.cluster.Events(ctx, "Node", "a")
		if !slices.ContainsFunc(events, func(e v1.Event) bool { return e.Reason == "ChangeUndone" }) {
			return fmt.Errorf("no Event after %d rounds: %w", rounds, err)
		}
		return nil
	})
}

func TestTheBackendsAnnotationsAreAddedAndOverwriteNone(t *testing.T) {
	r := newFixture(t)
	r.cloud.Put(providertest.Instance{ID: "a", Machine: providers.Machine{Annotations: map[string]string{"example.com/new": "a", "example.com/set": "b"}}})
	r.register(cluster.NodeSpec{Name: "a", ProviderID: "sky://a"})
	r.patchNode("a", `{"metadata":{"annotations":{"example.com/set":"mine"}}}`)
	r.start()
	r.await("a", "annotated", func(n *v1.Node) bool {
		return n.Annotations["example.com/new"] == "a" && n.Annotations["example.com/set"] == "mine"
	})
}

func TestANodeThatWaitsForTheRateLimitGetsNoWarning(t *testing.T) {
	r := newFixture(t)
	r.withoutFeed()
	r.config.PollPeriod = 50 * time.Millisecond
	r.boot("a", "10.0.0.1")
	var stage atomic.Int32
	r.cloud.Intercept(func(ctx context.Context, queries []providers.Query, answer func(int, providers.Result), next providertest.LookupFunc) {
		next(ctx, queries, func(i int, result providers.Result) {
			switch stage.Load() {
			case 0:
				result = providers.Result{Err: providers.ErrPostponed}
			case 1:
				result.Machine.Incomplete = providers.ErrPostponed
				stage.Store(2)
			}
			answer(i, result)
		})
	})
	r.register(cluster.NodeSpec{Name: "a", ProviderID: "sky://a", Uninitialized: true})
	r.start()
	r.awaitProblems("Waiting node/a")
	stage.Store(1)
	r.awaitEvent("a", "Synced")
	r.awaitProblems()
	events, err := r.cluster.Events(t.Context(), "Node", "a")
	r.must(err)
	if len(events) != 1 {
		t.Errorf("got the Events %v", events)
	}
}
