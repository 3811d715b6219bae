package e2e

import (
	"net/netip"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/gcedouble"
)

func (w *world) addGCE() *gcedouble.Server {
	gce := gcedouble.NewForTest(w.t)
	w.env = append(w.env, gce.Env()...)
	w.configure("gce", gce.Config())
	w.enable("gce")
	return gce
}

func TestGCERoutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	gce := w.addGCE()
	routes := func() (destinations []string) {
		for _, r := range gce.Routes() {
			destinations = append(destinations, r.Destination)
		}
		return destinations
	}
	leave := func(name, destination string, to gcedouble.Instance) {
		gce.AddRoute(gcedouble.Route{Project: gcedouble.Project, Name: name, Description: "k8s-node-route", Destination: destination, Instance: to.Path()})
	}
	instance, theirs, gone := gce.AddInstance(gcedouble.Instance{}), gce.AddInstance(gcedouble.Instance{}), gce.AddInstance(gcedouble.Instance{})
	gce.DeleteInstance(gone)
	const uid = "0b1f3c52-0a4e-4d19-9c67-2e5d8a90f1b"
	leave("kubernetes-"+uid+"1", "10.244.200.0/24", gone)
	leave("kubernetes-"+uid+"2", "10.244.201.0/24", instance) // Of an earlier Node of this instance.
	leave("kubernetes-"+uid+"3", "10.244.202.0/24", theirs)   // Of another cluster of the same name.
	leave("kubernetes-2-"+uid+"4", "10.244.203.0/24", gone)
	kept := []string{"10.244.202.0/24", "10.244.203.0/24"}

	w.start("--cluster-cidr=10.244.0.0/16", "--allocate-node-cidrs", "--service-cluster-ip-range=10.244.0.0/17")
	node := w.awaitNode(w.join(instance.NodeSpec()), initializedBy("gce"), networkCondition(v1.ConditionFalse, "RouteCreated"))
	w.awaitNames(routes, node.Spec.PodCIDR, kept[0], kept[1])
	if netip.MustParsePrefix(node.Spec.PodCIDR).Overlaps(netip.MustParsePrefix("10.244.0.0/17")) {
		t.Errorf("the podCIDR %s is in the range of the Services", node.Spec.PodCIDR)
	}

	gce.SetStatus(instance, "TERMINATED")
	w.setReady(false, instance.Name)
	w.awaitNode(instance.Name, tainted(cloudapi.TaintNodeShutdown, true), tainted(v1.TaintNodeOutOfService, false))
	gce.DeleteInstance(instance)
	w.awaitDeleted(instance.Name)
	w.awaitNames(routes, kept...)
}

func TestGCEAliasRanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	gce := w.addGCE()
	w.start("--allocate-node-cidrs", "--cidr-allocator-type=CloudAllocator", "--configure-cloud-routes=false", "--service-cluster-ip-range=fd00:96::/112,10.96.0.0/16")
	instance := gce.AddInstance(gcedouble.Instance{AliasRange: "10.8.3.0/24", IPv6: "fd20::3:0:0"})
	w.awaitNode(w.join(instance.NodeSpec()), hasPodCIDRs("fd20::3:0:0/112", "10.8.3.0/24"), networkCondition(v1.ConditionFalse, "RouteCreated"))
	w.awaitEvent("Node", w.join(gce.AddInstance(gcedouble.Instance{IPv6: "fd20::4:0:0"}).NodeSpec()), "CIDRNotAvailable", "no IPv4 range")

	t.Log("A managed group makes the instance anew, with another range.")
	instance.AliasRange = "10.8.9.0/24"
	gce.AddInstance(instance)
	w.setReady(false, instance.Name)
	w.awaitNode(instance.Name, networkCondition(v1.ConditionTrue, "PodCIDRStale"))
}

func TestAShardOfGCEIsIdleWhileAProgramNamedLikeItsStockCCMLeads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := w.join(w.addGCE().AddInstance(gcedouble.Instance{}).NodeSpec())
	const name = "cloud-controller-manager"
	must(w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("stock"), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600))},
	}, metav1.CreateOptions{FieldManager: name}))
	replica := w.start()
	w.awaitLog(replica, "gce", "The shard is idle")
	w.expectUntouched(replica, node)
	w.deleteLease(name)
	w.awaitNode(node, initializedBy("gce"))
}
