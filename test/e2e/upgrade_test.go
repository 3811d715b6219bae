package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
	"github.com/multiccm/multiccm/test/harness/released"
)

// Each version takes over from a running replica of the other, as in a rolling
// update. It must first change nothing, and then remove whole what the other made.
func TestAnUpgradeAndARollbackRecreateNothing(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		old, current := versionsOf(t, release)
		u := newUpgrade(newWorld(t))
		emptyAccount := u.aws.snapshot()

		// Later replicas get the default shard only from the Lease on which this one records it.
		u.leader = u.startVersion(old, "before-upgrade", append(u.args, "--default-load-balancer=aws")...)
		first := u.populate(1)

		u.handOverTo(current, "upgraded", first)
		second := u.populate(2)
		u.remove(first, second)

		u.handOverTo(old, "rolled-back", second)
		u.remove(second)
		u.aws.expectState("after every Service was deleted", emptyAccount)
	})
}

// upgrade is a cluster with a shard of each built-in type, and every controller at work.
type upgrade struct {
	*world
	aws        *balancerCloud
	routed     *routedCloud
	routeTable string
	vsphere    *vSphereCloud
	nsx        *nsxdouble.Server
	oci        ociCloud

	args   []string
	leader *ccm.CCM
}

func newUpgrade(w *world) *upgrade {
	u := &upgrade{world: w, routed: w.addRoutedMoto(), oci: w.addOCI()}
	u.vsphere, u.nsx = w.addVSphereWithNSX()
	u.aws = &balancerCloud{Balancing: must(u.routed.ForLoadBalancers(w.t.Context())), w: w, shard: "aws"}
	u.routeTable = u.routed.newTable(true)
	u.args = routeArgs("--controllers=*,tagging", "--resources=instance", "--tags="+blueTags)
	return u
}

// workload is the Nodes and Services that one version has set up.
type workload struct {
	instance        awsaccess.Host
	vm, ociInstance machine
	awsCIDR, vmCIDR string
	vmAddress       string
	onAWS           []*v1.Service
	onNSX           *v1.Service
}

// populate adds a Node to each cloud, and Services with and without a class. It
// returns when the leader has done all that they call for. n tells workloads apart.
func (u *upgrade) populate(n int32) workload {
	u.t.Helper()
	load := workload{
		instance:    must(u.aws.LaunchNodes(u.t.Context(), 1))[0],
		vm:          u.vsphere.launch(),
		ociInstance: u.addNode(u.oci),
		awsCIDR:     fmt.Sprintf("10.244.%d.0/24", n),
		vmCIDR:      fmt.Sprintf("10.244.%d.0/24", 100+n),
	}
	routed := networkCondition(v1.ConditionFalse, "RouteCreated")
	awsNode := hostNode(load.instance)
	awsNode.PodCIDRs = []string{load.awsCIDR}
	u.awaitNode(u.join(awsNode), initializedBy("aws"), routed, hasReceipt(blueReceipt))
	load.vm.PodCIDRs = []string{load.vmCIDR}
	vmNode := u.awaitNode(u.join(load.vm.NodeSpec), initializedBy("vsphere"), routed)
	isInternal := func(address v1.NodeAddress) bool { return address.Type == v1.NodeInternalIP }
	load.vmAddress = vmNode.Status.Addresses[slices.IndexFunc(vmNode.Status.Addresses, isInternal)].Address

	load.ociInstance.stop()
	u.setReady(false, load.ociInstance.Name)
	u.awaitNode(load.ociInstance.Name, tainted(cloudapi.TaintNodeShutdown, true))

	port := 30000 + 100*n
	load.onAWS = u.serve(
		newService(fmt.Sprint("classic-", n), port, settings{"additional-resource-tags": "team=shop"}),
		newService(fmt.Sprint("network-", n), port+10, settings{"type": "nlb"}, withClass("multiccm.io/aws")))
	load.onNSX = u.createServices(newService(fmt.Sprint("nsx-", n), port+20, nil, withClass("multiccm.io/vsphere")))[0]
	u.awaitVIP(load.onNSX.Name)
	u.awaitServiceEvents(load.services(), reasonEnsured)
	return load
}

func (load workload) services() []*v1.Service { return append(slices.Clone(load.onAWS), load.onNSX) }

// addsOCIMetadata matches a patch that adds only what release 0.1.0 left out of an OCI Node.
var addsOCIMetadata = regexp.MustCompile(`^{"metadata":{"resourceVersion":"\d+",` +
	`("annotations":{"oci.oraclecloud.com/compartment-id"|"labels":{"multiccm.io/oci-tags"):"[^"]+"}}}$`)

// handOverTo starts a standby of another version and stops the leader. Once the
// standby has been through everything, it must have changed no Node, Service or cloud.
func (u *upgrade) handOverTo(next version, user string, load workload) {
	u.t.Helper()
	u.aws.awaitTargets(load.onAWS, load.instance.ID)
	standby := u.startVersion(next, user, u.args...)
	for _, shard := range []string{"aws", "oci", "vsphere"} {
		u.awaitMetric(standby, leadingMetric, shard, 0)
	}
	services := must(u.services().List(u.t.Context(), metav1.ListOptions{})).Items
	u.forgetEvents()
	u.routed.Proxy.ResetCalls()
	nsxBefore := nsxSettings(u.nsx)

	u.must(u.leader.Stop())
	u.leader = standby
	u.awaitServiceEvents(load.services(), reasonEnsured)
	for _, shard := range []string{"aws", "vsphere"} {
		u.awaitAtLeast(standby, "route_controller_route_sync_total", map[string]string{"shard": shard}, 2)
		u.awaitAtLeast(standby, "multiccm_nodes", map[string]string{"shard": shard, "state": "running"}, 1)
	}
	u.awaitAtLeast(standby, "multiccm_nodes", map[string]string{"shard": "oci", "state": "stopped"}, 1)

	u.aws.expectNoWrites(next.name + " took over")
	if diff := cmp.Diff(nsxBefore, nsxSettings(u.nsx)); diff != "" {
		u.t.Errorf("%s took over, and changed more in NSX than its own tags (-before +after):\n%s", next.name, diff)
	}
	for _, write := range u.AuditForTest(u.t, cluster.AuditQuery{User: user, Resource: "nodes"}) {
		if !addsOCIMetadata.Match(write.Body) {
			u.t.Errorf("%s took over, and wrote: %v %s", next.name, write, write.Body)
		}
	}
	// Requests are not counted here, since a release may send a status that is stored already.
	// The one thing that a version adds is its own kind of owner record: a condition, or in 0.1.0 an annotation.
	ownerRecord := cmp.Options{
		cmpopts.IgnoreMapEntries(func(key, value string) bool { return key == "multiccm.io/shard" && value == "aws" }),
		cmpopts.IgnoreFields(metav1.ObjectMeta{}, "ResourceVersion", "ManagedFields"),
		cmpopts.IgnoreFields(v1.ServiceStatus{}, "Conditions"),
	}
	if diff := cmp.Diff(services, must(u.services().List(u.t.Context(), metav1.ListOptions{})).Items, ownerRecord); diff != "" {
		u.t.Errorf("%s took over, and changed Services (-before +after):\n%s", next.name, diff)
	}
}

// remove deletes a workload's Services and machines, and waits until the leader has
// left in the clouds only what belongs to the kept workloads.
func (u *upgrade) remove(load workload, kept ...workload) {
	u.t.Helper()
	u.deleteServices(load.services()...)
	load.vm.terminate()
	u.setReady(false, load.vm.Name)
	load.ociInstance.terminate()
	u.awaitDeleted(load.vm.Name)
	u.awaitDeleted(load.ociInstance.Name)
	// The instance lives on, which shows whether its tags are taken off.
	u.removeNode(load.instance.PrivateDNSName)
	u.routed.awaitTags(load.instance, "")

	awsRoutes := routeTargets{}
	var routes, pools, addresses []string
	for _, other := range kept {
		awsRoutes[other.awsCIDR] = other.instance.ID
		routes = append(routes, fmt.Sprintf("%s [%s]", other.vmCIDR, other.vmAddress))
		pools = append(pools, fmt.Sprintf("default/%s [%s]", other.onNSX.Name, other.vmAddress))
		addresses = append(addresses, fmt.Sprintf("default/%s []", other.onNSX.Name))
	}
	u.routed.awaitRoutes(u.routeTable, awsRoutes)
	u.awaitNSX(u.nsx, nsxRoutes, routes...)
	u.awaitNSX(u.nsx, nsxPools, pools...)
	u.awaitNSX(u.nsx, "/infra/ip-pools/"+nsxdouble.PublicPool+"/ip-allocations", addresses...)
}

func TestTwoVersionsRespectEachOthersNodesAndScopes(t *testing.T) {
	t.Parallel()
	inBothOrders(t, func(w *world, first, second version) {
		aws := w.addEC2("aws", "us-east-1")
		owner := w.startVersion(first, "owner", "--not-found-grace=1h")
		running := w.addNode(aws)
		lost := aws.Launch(ec2double.Instance{})
		missing := w.join(hostNode(lost.Host))
		w.awaitNode(missing, initializedBy("aws"))
		aws.Purge(lost.ID)
		w.setReady(false, missing)
		w.awaitNode(missing, markedMissing(true))

		w.t.Log("Another shard on the same account is noticed by both, and leaves the first one's Nodes alone.")
		w.enableOnly()
		twin := aws.withShard("aws-twin")
		neighbour := w.startVersion(second, "neighbour")
		w.awaitMetric(owner, "multiccm_shard_overlaps", "aws", 1)
		w.awaitMetric(neighbour, "multiccm_shard_overlaps", "aws-twin", 1)
		w.must(owner.Stop())
		w.addNode(twin)
		w.expectUntouched(neighbour, running.Name, missing)
		w.must(neighbour.Stop())

		w.t.Log("A successor with another account's keys is held to the scope that the Lease records.")
		w.enableOnly("aws")
		aws.useKeysOf(aws.server.Account("222222222222"))
		options := w.options()
		options.Program, options.User = second.program, "successor"
		successor := w.startWith(options) // It need not become ready with these keys.
		w.awaitEvent("Lease", "multiccm-aws", "ScopeMismatch", "111111111111", "222222222222")

		w.t.Log("With the right keys, it deletes the missing Node on the strength of the first version's record.")
		aws.useKeysOf(aws.Account)
		w.awaitDeleted(missing)
		w.expectUntouched(successor, running.Name)
		for _, write := range w.nodeWrites(successor, missing) {
			if write.Verb != "delete" {
				w.t.Errorf("the successor wrote the record anew: %v %s", write, write.Body)
			}
		}
	})
}
