package controllers

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestServicesAreWrittenOnlyThroughTheirStatus(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.create()
	r.awaitService(hasAddress)
	r.delete()
	r.awaitService(isGone)
	writes := r.cluster.AuditForTest(t, cluster.AuditQuery{User: user, Resource: "services"})
	if len(writes) < 3 || slices.ContainsFunc(writes, func(w cluster.AuditEntry) bool { return w.Subresource != "status" }) {
		t.Errorf("got the writes %v", writes)
	}
}

func TestARefusedOwnerRecordIsReportedAndStopsOnlyANewService(t *testing.T) {
	r := newServiceFixture(t)
	old := r.createAsStock(map[string]string{sharding.ShardKey: "sky"})
	r.createAs(metav1.ObjectMeta{Name: "new"})
	r.refuseWrites("/services/")
	r.start()
	r.join("a")
	r.awaitTargets(old, "[a] []")
	r.awaitEventOf("Service", "new", "SyncLoadBalancerFailed", "denied by policy")
	r.balancers.edit(func() {
		if len(r.balancers.targets) != 1 {
			t.Errorf("got the load balancers %v", r.balancers.targets)
		}
	})
}

func TestAnAdoptedDeletionIsFinishedByTheNextLeader(t *testing.T) {
	r := newServiceFixture(t)
	r.config.ServiceShards = nil
	r.balancers.targets[r.createAsStock(nil)] = "[a] []"
	r.balancers.deleteFailures = []error{errors.New("DependencyViolation")}
	r.delete()
	stop := r.start()
	r.awaitEventOf("Service", "web", "DeleteLoadBalancerFailed", "DependencyViolation")
	stop()
	r.start()
	r.awaitService(isGone)
}

func TestAStockMadeServiceWhoseLoadBalancerIsGoneGetsANewOne(t *testing.T) {
	r := newServiceFixture(t)
	uid := r.createAsStock(nil)
	r.start()
	r.awaitTargets(uid, "[] []")
}

func TestTheDefaultShardWaitsForTheOthersSearch(t *testing.T) {
	r := newServiceFixture(t)
	r.config.ServiceShards = func() ServiceShards { return ServiceShards{Default: "sky", Others: []sharding.Name{"sea"}} }
	r.createAsStock(nil)
	r.delete()
	r.start()
	r.awaitProblems("Waiting service/default/web")
	r.skip(time.Minute)
	r.patch(`{"metadata":{"labels":{"touched":"yes"}}}`)
	r.awaitEventOf("Service", "web", "ServiceUnserved", "shard sea has yet to look")

	r.patch(`{"status":{"conditions":[{"type":"multiccm.io/NotFoundBy","status":"True","reason":"Searched","message":"sea","lastTransitionTime":"2030-01-01T00:00:00Z"}]}}`, "status")
	r.awaitService(isGone)
}

func TestARestoredServiceOfAnAbsentShardCanBeDeleted(t *testing.T) {
	r := newServiceFixture(t)
	r.createAsStock(map[string]string{sharding.ShardKey: "sky-east"})
	r.start()
	r.awaitProblems("Waiting service/default/web")
	r.delete()
	r.awaitService(isGone)
}

func TestAnAnnotationThatNamesNoShardIsReported(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.createAs(metav1.ObjectMeta{Name: "web", Annotations: map[string]string{sharding.ShardKey: "skye"}})
	r.awaitEventOf("Service", "web", "ServiceUnserved", `"skye"`)
}

func TestTheRequestOutlastsAChangeOfType(t *testing.T) {
	r := newServiceFixture(t)
	r.config.ServiceShards = nil
	r.start()
	uid := r.createAs(metav1.ObjectMeta{Name: "web", Annotations: map[string]string{sharding.ShardKey: "sky"}})
	r.awaitService(hasAddress)
	r.patch(`{"spec":{"type":"ClusterIP"}}`)
	r.awaitService(func(s *v1.Service) bool { return serviceowner.Of(s) == "" })
	r.patch(`{"spec":{"type":"LoadBalancer"}}`)
	r.awaitTargets(uid, "[] []")
}

func TestAnEditOfTheAnnotationMovesNothing(t *testing.T) {
	r := newServiceFixture(t)
	r.config.ServiceShards = func() ServiceShards { return ServiceShards{Default: "sky", Others: []sharding.Name{"sea"}} }
	stop := r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	stop()
	r.patch(`{"metadata":{"annotations":{"multiccm.io/shard":"sea"}}}`)
	r.start()
	r.awaitEventOf("Service", "web", "OwnerUnchanged", "stays with shard sky")
	r.join("a")
	r.awaitTargets(uid, "[a] []")
	r.delete()
	r.awaitTargets(uid, "")
}

func TestAServiceThatIsReplacedByAClusterIPOneLosesItsLoadBalancer(t *testing.T) {
	r := newServiceFixture(t)
	stop := r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	stop()
	_, err := r.cluster.Client.CoreV1().Services("default").Update(t.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.ServiceSpec{Ports: []v1.ServicePort{{Port: 80}}},
	}, metav1.UpdateOptions{})
	r.must(err)
	r.start()
	r.awaitTargets(uid, "")
}

func TestAServiceThatTurnsToAnotherControllerKeepsItsTargetsCurrent(t *testing.T) {
	r := newServiceFixture(t)
	view := r.config.View()
	view.Type.Declines = func(s *v1.Service) bool { return s.Annotations["type"] == "external" }
	r.config.View = func() sharding.View { return view }
	r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	r.patch(`{"metadata":{"annotations":{"type":"external"}}}`)
	r.awaitEventOf("Service", "web", "SyncLoadBalancerFailed", "asks for another controller")
	r.join("a")
	r.awaitTargets(uid, "[a] []")
}

func TestOrphansAreDeletedOnProofAndOtherwiseReported(t *testing.T) {
	r := newServiceFixture(t)
	var warned atomic.Bool
	r.config.Warn = func(reason, _ string) { warned.Store(reason == "UnprovenOrphan") }
	live := r.create()
	for name, l := range map[string]struct {
		service string
		uid     types.UID
		proven  bool
	}{
		"live":        {"web", live, true},
		"predecessor": {"web", "older", true},
		"late":        {"gone", "late", true},
		"unproven":    {"gone-too", "unproven", false},
	} {
		r.balancers.targets[l.uid] = "[] []"
		r.balancers.inventory = append(r.balancers.inventory, providers.LoadBalancer{
			Name: name, Service: types.NamespacedName{Namespace: "default", Name: l.service}, UID: l.uid, Proven: l.proven,
		})
	}
	r.start()
	r.awaitTargets("older", "")
	r.awaitTargets("late", "")
	r.awaitProblems("UnprovenOrphan loadbalancer/unproven")
	r.awaitTargets("unproven", "[] []")
	if got := r.balancers.count("delete"); got != 2 || !warned.Load() {
		t.Errorf("got %d deletions, and the Warning: %t", got, warned.Load())
	}
}

func TestAShardWithAServiceReportsThatItCannotLookForOrphans(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.listFailure = errors.New("access denied")
	r.createAsStock(map[string]string{"multiccm.io/shard": "sky"})
	r.start()
	r.awaitProblems("OrphanCleanupFailed loadbalancers")
}
