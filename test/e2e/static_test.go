package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
)

// listMachines writes the static shard's file. Each entry is in YAML's flow style, without its braces.
func (w *world) listMachines(entries ...string) {
	w.t.Helper()
	w.configure("static", "machines:\n- {"+strings.Join(entries, "}\n- {")+"}\nschemes: [metal3]\n")
}

// server returns what a kubelet with --node-ip and without --provider-id registers.
func server(name string) cluster.NodeSpec {
	return cluster.NodeSpec{Name: name, Uninitialized: true, Annotations: map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: "192.0.2.7"}}
}

func withLabel(key, want string) condition {
	return func(node *v1.Node) error {
		if got := node.Labels[key]; got != want {
			return fmt.Errorf("label %s is %q, want %q", key, got, want)
		}
		return nil
	}
}

func withPodCIDRs(node *v1.Node) error {
	if len(node.Spec.PodCIDRs) == 0 {
		return fmt.Errorf("%s has no podCIDRs", node.Name)
	}
	return nil
}

func TestAServerIsPoweredOffAndOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bmc, stuck := redfishdouble.NewForTest(t), redfishdouble.NewForTest(t)
	system, fenced, unreadable := bmc.AddSystem(), bmc.AddSystem(), stuck.AddSystem()
	unreadable.SetPower(redfishdouble.Off)
	stuck.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang()})
	w.listMachines("systemUUID: "+system.UUID+", bmc: "+system.BMC(), "name: fenced, bmc: "+fenced.BMC(), "name: unreadable, bmc: "+unreadable.BMC())
	w.enable("static")
	replica := w.start("--out-of-service-taint=static")

	spec := server("gpu-1")
	spec.SystemUUID = system.UUID
	for _, name := range []string{w.join(spec), w.join(server("fenced")), w.join(server("unreadable"))} {
		w.awaitNode(name, initializedBy("static"))
	}
	w.mergeIntoNode("fenced", `{"spec":{"taints":[{"key":"node.kubernetes.io/out-of-service","value":"nodeshutdown","effect":"NoExecute"}]}}`)

	system.SetPower(redfishdouble.Off)
	fenced.SetPower(redfishdouble.Off)
	w.setReady(false, "unreadable", "fenced", "gpu-1")
	w.awaitNode("fenced", tainted(cloudapi.TaintNodeShutdown, true))
	w.awaitNode("gpu-1", tainted(cloudapi.TaintNodeShutdown, true), tainted(v1.TaintNodeOutOfService, true))
	w.awaitEvent("Node", "gpu-1", "OutOfService", "powered off")
	w.awaitOutput("explain node/gpu-1", "static://"+system.UUID, "goes once the machine runs again", "never deletes a Node")
	w.awaitEvent("Node", "unreadable", "MachineLookupFailed", "machines[2] (line 4)", "has not answered in time")
	w.awaitOutput("status", "static/static", "1 of 3 BMCs cannot be read")

	// The out-of-service taint goes before the Node is Ready, as it keeps the network plugin's pod away.
	system.SetPower(redfishdouble.On)
	fenced.SetPower(redfishdouble.On)
	w.awaitNode("gpu-1", tainted(v1.TaintNodeOutOfService, false), tainted(cloudapi.TaintNodeShutdown, true))
	w.setReady(true, "fenced", "gpu-1")
	w.awaitNode("gpu-1", tainted(cloudapi.TaintNodeShutdown, false))
	w.awaitNode("fenced", tainted(cloudapi.TaintNodeShutdown, false), tainted(v1.TaintNodeOutOfService, true))
	w.awaitNode("unreadable", tainted(cloudapi.TaintNodeShutdown, false), tainted(v1.TaintNodeOutOfService, false))
	w.expectSecretsKept(replica, redfishdouble.Password)
}

func TestAGlobTakesNoNodeThatACloudMayOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addEC2("aws", "us-east-1")
	cloud := w.startAs("cloud", quickRenewals)
	w.addNode(ec2)

	// The static shard is of another installation, and the cloud fails only the lookups by name.
	w.listMachines("name: exact", "name: '*'")
	w.enableOnly("static")
	metal := w.startAs("metal")
	outage := ec2.proxy.Add(faultproxy.Rule{
		Match: func(call faultproxy.Call) bool { return strings.Contains(string(call.Body), "private-dns-name") },
		Fault: faultproxy.EC2Throttle(),
	})
	instance := ec2.Launch(ec2double.Instance{})
	w.join(cluster.NodeSpec{Name: instance.PrivateDNSName, Uninitialized: true})
	w.awaitNode(w.join(server("exact")), initializedBy("static"))

	// No instance can have this name, so the cloud rules it out without a call. It joined later than the instance.
	if got := w.awaitNode(w.join(server("edge-1")), initializedBy("static")); got.Spec.ProviderID != "static://edge-1" {
		t.Errorf("the providerID is %q", got.Spec.ProviderID)
	}
	w.awaitOutput("explain node/"+instance.PrivateDNSName, "shard aws has yet to rule out")
	outage.Remove()
	w.awaitNode(instance.PrivateDNSName, initializedBy("aws"))

	w.must(cloud.Stop())
	w.awaitEvent("Node", w.join(server("edge-2")), "ClaimWaiting", "shard aws, which has no holder")
	w.expectUntouched(metal, instance.PrivateDNSName, "edge-2")
	w.deleteLease("multiccm-aws")
	w.awaitNode("edge-2", initializedBy("static"))
}

func TestTheListIsReloadedAndNoNodeIsDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addEC2("aws", "us-east-1")
	const metal3 = "name: host-1, waitForProviderID: true"
	w.listMachines("name: a, zone: rack-1, labels: {node-role.kubernetes.io/gpu: ''}, taints: ['example.com/gpu:NoSchedule']", metal3)
	w.enable("static")
	replica := w.start(quickRenewals)
	w.awaitNode(w.join(server("a")), initializedBy("static"), withLabel(v1.LabelTopologyZone, "rack-1"), tainted("example.com/gpu", true))
	w.join(server("b"))
	w.awaitOutput("explain node/"+w.join(server("host-1")), "has waitForProviderID")
	w.expectUntouched(replica, "b", "host-1")
	w.mergeIntoNode("host-1", `{"spec":{"providerID":"metal3://default/host-1/machine-1"}}`)
	w.awaitNode("host-1", initializedBy("static"))

	w.listMachines("name: a, zone: rack-2", "name: b", metal3)
	w.awaitNode("a", withLabel(v1.LabelTopologyZone, "rack-2"))
	w.awaitNode("b", initializedBy("static"))

	w.listMachines("name: c", "name: d, adresses: [192.0.2.1]")
	w.awaitEvent("Lease", "multiccm-static", "ConfigInvalid", "static.conf: machines[1] (line 3)", `did you mean "addresses"`)
	w.must(w.Client.CoreV1().Nodes().Delete(t.Context(), "b", metav1.DeleteOptions{}))
	w.awaitNode(w.join(server("b")), initializedBy("static"))

	w.configure("static", "machines: []")
	w.setReady(false, "a", "host-1")
	w.awaitEvent("Node", "a", "MachineNotListed", "no longer lists it")
	w.awaitEvent("Node", "host-1", "MachineNotListed", "no longer keeps the scheme")
	w.outlastGrace(ec2)
	w.awaitNode("a", initializedBy("static"), markedMissing(false), withLabel(v1.LabelTopologyZone, "rack-2"))
	w.expectKept(replica, "a", "b", "host-1")
}

func TestEachShardGivesPodCIDRsFromItsOwnPool(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vCenter := w.addVCenter("vsphere")
	w.listMachines("name: s0", "name: s1", "name: s2", "name: s3")
	w.enable("static")
	args := append(briefLeases(), "--pod-cidr=vsphere=10.244.0.0/17", "--pod-cidr=static=10.244.128.0/22,fd00:1::/48")
	w.join(cluster.NodeSpec{Name: "foreign", ProviderID: "kind://foreign", PodCIDRs: []string{"10.244.128.0/24"}})
	leader := w.startAs("first", args...)
	if got := w.awaitNode(w.addNode(vCenter).Name, withPodCIDRs).Spec.PodCIDRs; !slices.Equal(got, []string{"10.244.0.0/24"}) {
		t.Errorf("the VM's Node has %q", got)
	}

	successor := leader
	for i := range 3 {
		if i == 1 {
			successor = w.startAs("second", args...)
			leader.Kill()
		}
		want := []string{fmt.Sprintf("10.244.%d.0/24", 129+i), strings.Replace(fmt.Sprintf("fd00:1:0:%d::/64", i), ":0:0:", ":", 1)}
		if got := w.awaitNode(w.join(server(fmt.Sprint("s", i))), withPodCIDRs).Spec.PodCIDRs; !slices.Equal(got, want) {
			t.Errorf("Node %d has %q, want %q", i, got, want)
		}
	}

	w.awaitEvent("Node", w.join(server("s3")), "CIDRNotAvailable", "10.244.128.0/22 has no free /24")
	if free, err := successor.Metric(t.Context(), "multiccm_pod_cidrs_free", map[string]string{"pool": "10.244.128.0/22"}); free != 0 || err != nil {
		t.Errorf("the metric is %v, %v", free, err)
	}
	w.must(w.Client.CoreV1().Nodes().Delete(t.Context(), "foreign", metav1.DeleteOptions{}))
	if got := w.awaitNode("s3", withPodCIDRs).Spec.PodCIDR; got != "10.244.128.0/24" {
		t.Errorf("the last Node has %q", got)
	}
	w.awaitOutput("status", "10.244.128.0/22,fd00:1::/48")

	// This is the mirror pod of kubeadm's kube-controller-manager.
	_, err := w.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(t.Context(), &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-controller-manager-cp", Annotations: map[string]string{v1.MirrorPodAnnotationKey: "1"}},
		Spec: v1.PodSpec{NodeName: "s0", Containers: []v1.Container{{
			Name: "kcm", Image: "kube-controller-manager", Command: []string{"kube-controller-manager", "--allocate-node-cidrs=true"},
		}}},
	}, metav1.CreateOptions{})
	w.must(err)
	doctor := w.command("doctor")
	w.must(w.Client.CoreV1().Pods(metav1.NamespaceSystem).Delete(t.Context(), "kube-controller-manager-cp", *metav1.NewDeleteOptions(0)))
	if !strings.Contains(doctor.Stdout(), "ERROR OtherAllocator pod/kube-system/kube-controller-manager-cp\n") {
		t.Errorf("doctor says:\n%s", doctor.Output())
	}
}
