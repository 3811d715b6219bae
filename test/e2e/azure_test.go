package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/armdouble"
)

// newAzure writes the file of the shard azure.
func (w *world) newAzure() *armdouble.Server {
	arm := armdouble.NewForTest(w.t)
	arm.Hasten(32) // As much as the tests' replicas poll faster.
	w.env = append(w.env, arm.Env()...)
	w.configure("azure", arm.Config())
	return arm
}

func hasPodCIDRs(want ...string) condition {
	return func(node *v1.Node) error {
		if !slices.Equal(node.Spec.PodCIDRs, want) {
			return fmt.Errorf("its podCIDRs are %v, want %v", node.Spec.PodCIDRs, want)
		}
		return nil
	}
}

// awaitNames waits until read gives just these, in any order.
func (w *world) awaitNames(read func() []string, want ...string) {
	w.t.Helper()
	slices.Sort(want)
	w.eventually(fmt.Sprint("the cloud has ", want), func(context.Context) error {
		if got := slices.Sorted(slices.Values(read())); !slices.Equal(got, want) {
			return fmt.Errorf("it has %v", got)
		}
		return nil
	})
}

func TestAzureUnderTheFlagsOfItsStockCCM(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	arm := w.newAzure()
	routes := func() (names []string) {
		for _, r := range arm.Routes() {
			names = append(names, r.Name)
		}
		return names
	}
	taint := func(name string, taints ...string) {
		patch := fmt.Appendf(nil, `{"spec":{"taints":[%s]}}`, strings.Join(taints, ","))
		must(w.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))
	}
	const (
		shutdown     = `{"key":"node.cloudprovider.kubernetes.io/shutdown","effect":"NoSchedule"}`
		outOfService = `{"key":"node.kubernetes.io/out-of-service","effect":"NoExecute"}`
	)

	t.Log("The stock CCM has left a stopped VM's Node with its taints, and a route for a Node that is gone. An operator has tainted another Node.")
	stopped, drained := arm.AddVM(armdouble.VM{}), arm.AddVM(armdouble.VM{})
	arm.SetPower(stopped, "deallocated")
	for _, vm := range []armdouble.VM{stopped, drained} {
		spec := vm.NodeSpec()
		spec.NotReady = vm == stopped
		spec.PodCIDRs = map[bool][]string{true: {"10.244.0.0/24"}, false: {"10.244.1.0/24"}}[vm == stopped]
		spec.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: vm.IP}}
		w.join(spec)
	}
	taint(stopped.Name, shutdown, outOfService)
	taint(drained.Name, outOfService)
	arm.AddRoute(armdouble.Route{Name: stopped.Name + "____102440024", Prefix: "10.244.0.0/24", NextHop: stopped.IP})
	arm.AddRoute(armdouble.Route{Name: "gone____1024420024", Prefix: "10.244.20.0/24", NextHop: "10.64.200.1"})
	arm.AddRoute(armdouble.Route{Name: "theirs____1024421024", Prefix: "10.244.21.0/24", NextHop: arm.AddVM(armdouble.VM{Group: "another-cluster"}).IP})
	arm.AddRoute(armdouble.Route{Name: "by-hand", Prefix: "10.244.22.0/24", NextHop: drained.IP})
	kept := []string{stopped.Name + "____102440024", drained.Name + "____102441024", "theirs____1024421024", "by-hand"}

	w.start("--cloud-provider=azure", "--cloud-config="+w.configPath("azure"), "--cluster-cidr=10.244.0.0/16", "--controllers=*,node-ipam",
		"--allocate-node-cidrs", "--cidr-allocator-type=CloudAllocator", "--enable-dynamic-reloading")
	w.awaitNames(routes, kept...)

	t.Log("A new Node is claimed, and gets a podCIDR of its scale set's size, and a route.")
	vm := arm.AddVM(armdouble.VM{Set: "pool", SetTags: `"kubernetesNodeCIDRMaskIPV4":"26"`})
	spec := vm.NodeSpec()
	spec.ProviderID = ""
	node := w.awaitNode(w.join(spec), initializedBy("azure"), networkCondition(v1.ConditionFalse, "RouteCreated"))
	network, _ := strings.CutSuffix(node.Spec.PodCIDR, "/26")
	w.awaitNames(routes, append(slices.Clone(kept), spec.Name+"____"+strings.ReplaceAll(network, ".", "")+"26")...)

	t.Log("It is out of service while its VM is off, and goes with its VM, as does its route.")
	arm.SetPower(vm, "stopped")
	w.setReady(false, spec.Name)
	w.awaitNode(spec.Name, tainted(cloudapi.TaintNodeShutdown, true), tainted(v1.TaintNodeOutOfService, true))
	arm.Remove(vm.ID)
	w.awaitDeleted(spec.Name)
	w.awaitNames(routes, kept...)

	t.Log("The stock CCM's taint is lifted when its VM is back. The operator's stays.")
	arm.SetPower(stopped, "running")
	w.awaitNode(stopped.Name, tainted(v1.TaintNodeOutOfService, false))
	w.awaitNode(drained.Name, tainted(v1.TaintNodeOutOfService, true))
}

func TestMigrateFromAzuresCCMAndItsNodeManager(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	arm := w.newAzure()
	stock := v1.PodSpec{Containers: []v1.Container{{
		Image: "vendor/azure-cloud-controller-manager",
		Args:  []string{"--cloud-provider=azure", "--cloud-config=/etc/kubernetes/azure.json", "--controllers=*,-cloud-node", "--cluster-name=production"},
	}}}
	w.addWorkload("azure-ccm", stock)
	w.addWorkload("node-manager", v1.PodSpec{Containers: []v1.Container{{Image: "vendor/azure-cloud-node-manager"}}})
	node := w.join(arm.AddVM(armdouble.VM{}).NodeSpec())
	isStopped := func() bool {
		manager := must(w.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(t.Context(), "node-manager", metav1.GetOptions{}))
		return len(manager.Spec.Template.Spec.NodeSelector) > 0
	}

	file, values := "--cloud-config="+w.configPath("azure"), w.dir+"/values.yaml"
	plan := w.command("migrate", file, "--values-file="+values)
	if !containsAll(plan.Stdout(), "image: vendor/azure-cloud-controller-manager", "Stop cloud-node-manager", "azure node/"+node+": would") {
		t.Fatalf("the plan is:\n%s", plan.Output())
	}
	w.command("migrate", file, "--apply", "--timeout=1s") // It copies the file, and waits for the installation.
	r := w.newRelease("multiccm-azure", metav1.NamespaceSystem)
	w.must(r.apply("install", string(must(os.ReadFile(values)))+w.portValue()))
	if pod := r.pod(); len(pod.InitContainers) != 2 || !slices.Contains(pod.Containers[0].Args, "--out-of-service-taint=azure") {
		t.Errorf("the pod is %+v", pod)
	}

	t.Log("A process stands in for that pod, whose child only make test-oracles builds.")
	w.enable("azure")
	replica := w.start("--replace-lease=azure=cloud-controller-manager")
	w.awaitNode(node, initializedBy("azure"))
	if explained := w.command("explain", "node/"+node); !containsAll(explained.Stdout(), "azure/"+arm.Subscription) {
		t.Errorf("explain says:\n%s", explained.Output())
	}
	if run := w.command("migrate", file, "--apply"); run.ExitCode() != 0 || !isStopped() {
		t.Errorf("cloud-node-manager still runs after:\n%s", run.Output())
	}
	w.must(replica.Stop())
	w.command("migrate", "--back", "--apply", "--timeout=1s") // No stock CCM takes the Lease.
	if isStopped() {
		t.Error("cloud-node-manager is stopped after the way back")
	}
}
