package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// awaitFindings waits until doctor finds exactly what is wanted. Each is
// "SEVERITY CHECK OBJECTS", and then perhaps ": " and a part of the cause.
func (w *world) awaitFindings(args []string, wanted ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("doctor finds %q", wanted), func(context.Context) error {
		run := w.command("doctor", append([]string{"-o=json", "--patience=0"}, args...)...)
		var report struct {
			Findings []struct {
				Severity string   `json:"severity"`
				Check    string   `json:"check"`
				Objects  []string `json:"objects"`
				Cause    string   `json:"cause"`
				Fix      string   `json:"fix"`
			} `json:"findings"`
		}
		mismatch := fmt.Errorf("it exits with %d and prints:\n%s", run.ExitCode(), run.Output())
		if json.Unmarshal([]byte(run.Stdout()), &report) != nil || len(report.Findings) != len(wanted) {
			return mismatch
		}
		open, code := slices.Clone(wanted), 0
		for _, f := range report.Findings {
			i := slices.IndexFunc(open, func(want string) bool {
				title, cause, _ := strings.Cut(want, ": ")
				return title == strings.Join(append([]string{f.Severity, f.Check}, f.Objects...), " ") && strings.Contains(f.Cause, cause)
			})
			if i < 0 || f.Cause == "" || f.Fix == "" {
				return mismatch
			}
			if open = slices.Delete(open, i, i+1); f.Severity == "error" {
				code = 1
			}
		}
		if run.ExitCode() != code {
			return mismatch
		}
		return nil
	})
}

func withoutExternalFlag(name string) cluster.NodeSpec {
	return cluster.NodeSpec{Name: name, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}}
}

func TestDoctorFindsNothingInAHealthyClusterAndThenEachFaultOfNodesAndServices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addBalancing("aws"), w.addVCenter("vsphere")
	w.start("--default-load-balancer=none")
	aws.addNodes(1)
	vm := w.addNode(vsphere)
	metal := withoutExternalFlag("metal")
	metal.Labels = map[string]string{"multiccm.io/ignore": "true"}
	w.join(metal)
	w.join(cluster.NodeSpec{Name: "hollow", ProviderID: "kubemark://hollow", NotReady: true})
	w.serve(newService("served", 30010, nil, withClass("multiccm.io/aws")))
	w.awaitFindings(nil)
	w.awaitFindings(w.options().Args)
	w.awaitOutput("doctor", "No findings.")

	w.join(cluster.NodeSpec{Name: "azure", ProviderID: "azure:///vm", Uninitialized: true})
	w.join(cluster.NodeSpec{Name: "nameless", Uninitialized: true})
	w.join(withoutExternalFlag("in-tree"))
	w.join(cluster.NodeSpec{Name: "z-twin", ProviderID: "vsphere://" + strings.ToUpper(strings.TrimPrefix(vm.ProviderID, "vsphere://"))})
	blocked := vsphere.launch()
	blocked.Annotations = map[string]string{"alpha.kubernetes.io/provided-node-ip": "192.0.2.1"}
	w.join(blocked.NodeSpec)
	w.createServices(
		newService("classless", 30020, nil), newService("typo", 30030, nil, withClass("multiccm.io/asw")),
		newService("no-nsx", 30040, nil, withClass("multiccm.io/vsphere")), newService("other", 30050, nil, withClass("example.com/other")),
		newService("invalid", 30060, nil, withClass("multiccm.io/aws"), withUDP))
	certain := []string{
		"error UnclaimedNode node/azure: no shard will claim it",
		"warning KubeletNotExternal node/in-tree: probably",
		"error DuplicateProviderID node/" + vm.Name + " node/z-twin",
		"error UnservedService service/default/typo: asw, which does not exist",
		"error UnservedService service/default/no-nsx: vsphere, which has no load balancers",
	}
	w.awaitFindings([]string{"--patience=1h"}, certain...)
	w.awaitFindings(nil, append(certain,
		"error UnclaimedNode node/nameless: looked for by aws and vsphere",
		"error NodeWaiting node/"+blocked.Name,
		"error UnservedService service/default/classless: no shard is the default",
		"warning UnservedService service/default/other: probably",
		"error ControllerProblem service/default/invalid: cannot be served as it is written",
		"warning ServiceWaiting service/default/invalid")...)
	w.awaitOutput("doctor", "ERROR UnclaimedNode node/azure Cause:", "Fix: Enable a shard", "Errors: 4. Warnings: 1.")
}

func TestDoctorFindsEachFaultOfShards(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.awaitFindings(nil, "warning NoShard")
	// This cloud refuses every call about load balancers, which is no fault in a shard without Services.
	aws := w.addEC2("aws", "us-east-1")
	w.configure("aws-twin", aws.config())
	w.enable("aws-twin")
	replica := w.start()
	w.awaitFindings(nil, "warning ScopeOverlap shard/aws shard/aws-twin")
	w.awaitFindings([]string{"--leader-elect-resource-namespace=default"}, "warning NoShard",
		"error LeaseNamespace lease/kube-system/multiccm-aws lease/kube-system/multiccm-aws-twin")

	replica = w.restart(replica, "--node-selector=aws=pool!=twin", "--node-selector=aws-twin=pool=twin", "--not-found-limit=0", "--node-status-update-frequency=1s")
	w.awaitFindings(nil)
	lost := aws.Launch(ec2double.Instance{})
	node := w.join(hostNode(lost.Host))
	w.awaitNode(node, initializedBy("aws"))
	aws.Purge(lost.ID)
	w.configure("aws-twin", "[Global")
	w.awaitFindings(nil, "error DeletionBrake shard/aws", "error ConfigInvalid shard/aws-twin")
	w.awaitOutput("explain node/"+node, "keeps the Node for as long as it is Ready")
	w.awaitOutput("status", "1 0 0 1 on", "Ready though their machines are missing", "Shard aws-twin keeps its previous configuration")

	w.must(replica.Stop())
	w.deleteLease("multiccm-aws")
	w.awaitFindings(nil, "warning NoHolder shard/aws: no Lease", "error NoHolder shard/aws-twin", "error ConfigInvalid shard/aws-twin")
}

func TestDoctorFindsAStockCCMThatNoGuardRestrains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addMoto("aws")
	w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{
		"--cloud-config=" + w.configPath("aws"), "--configure-cloud-routes=false", "--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s",
	}})
	w.awaitNode(w.join(aws.launch().NodeSpec), hasAddresses)
	w.start("--replace-lease=aws=cloud-controller-manager")
	waiting := "warning WaitingForLease shard/aws"
	w.awaitFindings(nil, waiting)

	w.join(cluster.NodeSpec{Name: "hollow", ProviderID: "kubemark://hollow"})
	w.awaitFindings(nil, waiting, "error StockCCMUnguarded lease/kube-system/cloud-controller-manager: aws, kubemark")
	w.installGuard()
	w.awaitFindings(nil, waiting)
}

const infrastructures = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: infrastructures.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Infrastructure, plural: infrastructures}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func TestDoctorHoldsOpenShiftsSettingAgainstTheNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.Client.Discovery().RESTClient()
	create := func(path, object string) {
		w.eventually("an object is created in "+path, func(ctx context.Context) error {
			return api.Post().AbsPath(path).Body(must(yaml.YAMLToJSON([]byte(object)))).Do(ctx).Error()
		})
	}
	const path = "/apis/config.openshift.io/v1/infrastructures"
	setState := func(state string) {
		create(path, `{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster},
			status: {platformStatus: {type: External, external: {cloudControllerManager: {state: "`+state+`"}}}}}`)
	}
	create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", infrastructures)
	w.join(withoutExternalFlag("master-0"))
	w.join(cluster.NodeSpec{Name: "master-1", ProviderID: "oci://ocid1.instance.oc1.phx.a", Annotations: map[string]string{
		"alpha.kubernetes.io/provided-node-ip":     "192.0.2.2",
		"machineconfiguration.openshift.io/state":  "Degraded",
		"machineconfiguration.openshift.io/reason": `content mismatch for file "/etc/systemd/system/kubelet.service"`,
	}})
	w.join(cluster.NodeSpec{Name: "updating", ProviderID: "oci://ocid1.instance.oc1.phx.b", Annotations: map[string]string{
		"machineconfiguration.openshift.io/state":         "Working",
		"machineconfiguration.openshift.io/currentConfig": "a", "machineconfiguration.openshift.io/desiredConfig": "b",
	}})
	always := []string{"warning NoShard", "warning KubeletNotExternal node/master-0", "error MachineConfigDrift node/master-1: kubelet.service"}

	setState("External")
	w.awaitFindings(nil, append(always, "error OpenShiftMismatch node/master-0: is External, but the kubelet probably lacks")...)
	w.must(api.Delete().AbsPath(path, "cluster").Do(t.Context()).Error())
	setState("")
	w.awaitFindings(nil, append(always, "error OpenShiftMismatch node/master-1: is empty, but the kubelet has")...)
}

func TestDoctorTriesTheFilesCredentialsAndRightsOfTheFlags(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addRoutedMoto(), w.addVCenter("vsphere")
	aws.newTable(true)
	args := w.options("--cluster-cidr=10.244.0.0/16").Args
	aws.Proxy.ResetCalls()
	w.awaitFindings(args)
	if changes := aws.changes(); len(changes) > 0 {
		t.Errorf("doctor changed the account: %q", changes)
	}

	w.awaitFindings(append(args, "--rights-of=nobody"),
		"error KubernetesRights shard/aws: patch services/status", "error KubernetesRights shard/vsphere: update leases kube-system/multiccm-vsphere")

	aws.Proxy.Add(faultproxy.Rule{Operation: "DescribeRouteTables", Fault: faultproxy.EC2Error(403, "UnauthorizedOperation", "no")})
	w.configure("vsphere", vcenter.Config(vsphere.Server)+"\nlables: {}\n")
	vsphere.SetPassword("changed")
	w.configure("aws-broken", "[Global]\nNodeIPFamilies = ipv5\n")
	w.enable("aws-broken")
	args = append(args, w.shardArgs[len(w.shardArgs)-2:]...)
	w.awaitFindings(args, "error CloudRights shard/aws: routes", "warning ConfigWarning shard/vsphere: labels",
		"error CredentialsRejected shard/vsphere", "error ConfigInvalid shard/aws-broken: NodeIPFamilies")
	if text := w.command("doctor", args...).Output(); strings.Contains(text, vcenter.Password) {
		t.Errorf("doctor prints the password:\n%s", text)
	}
	leases, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
	if w.must(err); strings.Contains(leases.String(), "multiccm") {
		t.Errorf("doctor has left a Lease: %v", leases)
	}
}
