package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestTargetsAreOwnNodesAndUndecidedOnesAreToldApart(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.join("a", "b", "c")
	r.register(cluster.NodeSpec{Name: "foreign", ProviderID: "sea://1"})
	r.register(cluster.NodeSpec{Name: "unseen", ProviderID: "sky://unseen"})
	uid := r.create()
	r.awaitTargets(uid, "[a b c] [unseen]")

	r.must(r.cluster.SetReady(t.Context(), "a", false))
	for name, value := range map[string]string{"b": "", "c": "false"} {
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1.LabelNodeExcludeBalancers, value)
		_, err := r.cluster.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		r.must(err)
	}
	calls := r.awaitTargets(uid, "[a c] [unseen]")
	if ensures := slices.DeleteFunc(calls, func(call string) bool { return call != "ensure" }); len(ensures) != 1 {
		t.Errorf("our own writes and the Nodes' changes caused %d ensures", len(ensures))
	}
}

func TestTargetsFollowTheNodesWhileAServiceIsInvalid(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	r.patch(`{"metadata":{"annotations":{"invalid":"yes"}}}`)
	r.join("a")
	r.awaitTargets(uid, "[a] []")
}

func TestAChangeOfTypeCleansUpAndLeavesNoTrace(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.failures = []error{cloudapi.NewRetryError("provisioning", time.Millisecond)}
	r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	r.patch(`{"spec":{"type":"NodePort"}}`)
	r.awaitService(func(s *v1.Service) bool { return len(s.Finalizers)+len(s.Annotations)+len(s.Status.Conditions) == 0 })
	r.awaitTargets(uid, "")
}

func TestALoadBalancerGoesEvenIfItsFinalizerWasRemoved(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	old := r.create()
	r.awaitService(hasAddress)

	// The backend is held still, so that the controller sees the successor before it can clean up.
	leave := r.balancers.enter("hold")
	r.must(r.cluster.Client.CoreV1().Services("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	r.patch(`{"metadata":{"finalizers":null}}`)
	r.awaitService(func(s *v1.Service) bool { return s == nil })
	successor := r.create()
	leave()
	r.awaitTargets(successor, "[] []")
	r.awaitTargets(old, "")
}

func TestALoadBalancerThatIsUpGetsItsAddressThoughAPartFailed(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.lack = errors.New("one instance was refused")
	r.start()
	r.create()
	r.awaitService(hasAddress)
}

func TestOnlyALabelThatAServiceSelectsByCostsACall(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.join("a")
	plain := r.create()
	selecting := r.createAs(metav1.ObjectMeta{Name: "selecting", Annotations: map[string]string{"selects": "pool"}})
	r.awaitTargets(plain, "[a] []")
	r.awaitTargets(selecting, "[a] []")

	r.patchNode("a", `{"metadata":{"labels":{"unrelated":"x","pool":"edge"}}}`)
	r.register(cluster.NodeSpec{Name: "another-clouds", Uninitialized: true})
	cluster.Eventually(t, "the selecting Service's update", func(context.Context) error {
		if r.balancers.count("update") == 0 {
			return errors.New("none yet")
		}
		return nil
	})
	r.join("b")
	r.awaitTargets(plain, "[a b] [another-clouds]")
	r.awaitTargets(selecting, "[a b] [another-clouds]")
	if got := r.balancers.count("update"); got != 3 {
		t.Errorf("got %d updates, want one for the label and two for the new Node", got)
	}
}

func TestANodeJoinsOnlyOnProofAndLeavesOnlyWhenExcluded(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.join("a", "scaled")
	uid := r.create()
	r.register(cluster.NodeSpec{Name: "no-provider-id"})
	r.register(cluster.NodeSpec{Name: "forged", ProviderID: "sky://forged"})
	r.patchNode("forged", `{"metadata":{"labels":{"multiccm.io/shard":"sky"},"annotations":{"multiccm.io/scope":"any"}}}`)
	r.patchNode("scaled", `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`)
	r.awaitTargets(uid, "[a] [forged no-provider-id]")

	r.patchNode("scaled", `{"spec":{"taints":null}}`)
	r.awaitTargets(uid, "[a scaled] [forged no-provider-id]")
}

func TestAChangeOfNodesDoesNotCutTheBackOffShort(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.failures = []error{cloudapi.NewRetryError("too many load balancers", time.Hour)}
	r.start()
	r.join("a")
	r.create()
	r.awaitProblems("Waiting service/default/web")
	control := r.createAs(metav1.ObjectMeta{Name: "control"})
	r.awaitTargets(control, "[a] []")
	r.join("b")
	r.awaitTargets(control, "[a b] []")
	if got := r.balancers.count("ensure"); got != 2 {
		t.Errorf("got %d ensures, want one for each Service", got)
	}
}

func TestAWaitThatLastsBecomesAFailure(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.lack = cloudapi.NewRetryError("the group is in use", 50*time.Millisecond)
	r.start()
	r.create()
	r.awaitProblems("Waiting service/default/web")
	if got := testutil.ToFloat64(r.config.Writer.metrics.LoadBalancerErrors); got != 0 {
		t.Errorf("a short wait has counted as %v errors", got)
	}

	r.skip(10 * time.Minute)
	r.awaitEventOf("Service", "web", "SyncLoadBalancerFailed", "the group is in use")
	r.awaitProblems("SyncLoadBalancerFailed service/default/web")
	if testutil.ToFloat64(r.config.Writer.metrics.LoadBalancerErrors) == 0 {
		t.Error("the wait has not counted as an error")
	}
}

func TestABackendsNotFoundIsAFailure(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.failures = []error{apierrors.NewNotFound(v1.Resource("secrets"), "certificate")}
	r.start()
	r.create()
	r.awaitEventOf("Service", "web", "SyncLoadBalancerFailed", "certificate")
	r.awaitService(hasAddress)
	r.awaitProblems()
}

func TestAFightOverAServiceSlowsDownAndCostsNoCloudCall(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.create()
	r.awaitService(hasAddress)
	cluster.Eventually(t, "the shard to report the fight", func(ctx context.Context) error {
		r.patch(`{"metadata":{"finalizers":null}}`)
		events, err := r.cluster.Events(ctx, "Service", "web")
		if !slices.ContainsFunc(events, func(e v1.Event) bool { return e.Reason == "ChangeUndone" }) {
			return fmt.Errorf("no Event yet: %w", err)
		}
		return nil
	})
	if got := r.balancers.count("ensure") + r.balancers.count("exists"); got != 1 {
		t.Errorf("got %d calls", got)
	}
}
