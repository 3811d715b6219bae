package e2e

import (
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// stockCPI is the pod of the vSphere CPI's release manifest.
func stockCPI(args ...string) v1.PodSpec {
	return v1.PodSpec{
		Containers: []v1.Container{{
			Image:        "vendor/cloud-provider-vsphere",
			Args:         append([]string{"--cloud-provider=vsphere", "--v=2", "--cloud-config=/etc/cloud/vsphere.conf"}, args...),
			VolumeMounts: []v1.VolumeMount{{Name: "config", MountPath: "/etc/cloud"}},
		}},
		Volumes: []v1.Volume{{Name: "config", VolumeSource: v1.VolumeSource{
			ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "vsphere-cloud-config"}},
		}}},
	}
}

// test/cluster has the whole migration, with pods.
func TestTheValuesOfMigrateWorkOnceTheStockCPIsObjectsAreGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere, core := w.newVCenter("vsphere"), w.Client.CoreV1()
	w.createSecret(metav1.NamespaceSystem, "vsphere-cloud-secret", vCenterLogin(vcenter.Password))
	must(core.ConfigMaps(metav1.NamespaceSystem).Create(t.Context(), &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "vsphere-cloud-config"},
		Data:       map[string]string{"vsphere.conf": vCenterValues(vsphere, "secretName: vsphere-cloud-secret, secretNamespace: kube-system")},
	}, metav1.CreateOptions{}))
	w.addWorkload("vsphere-cpi", stockCPI("--cluster-name=production", "--allow-untagged-cloud"))
	node := w.join(vsphere.launch().NodeSpec)

	values := w.dir + "/values.yaml"
	plan := w.command("migrate", "--values-file="+values)
	if !containsAll(plan.Stdout(), "production", "--allow-untagged-cloud", "vsphere node/"+node+": would") || strings.Contains(plan.Output(), vcenter.Password) {
		t.Fatalf("the plan is:\n%s", plan.Output())
	}
	if waiting := w.command("migrate", "--apply", "--timeout=2s"); waiting.ExitCode() != 1 || !strings.Contains(waiting.Stderr(), "step 2 is not done: shard vsphere has no Lease") {
		t.Errorf("without an installation, it exits with %d:\n%s", waiting.ExitCode(), waiting.Output())
	}
	if stock := must(w.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(t.Context(), "vsphere-cpi", metav1.GetOptions{})); stock.Generation != 1 {
		t.Errorf("the stock CPI was changed before multiccm was ready: %v", stock.Spec.Template.Spec)
	}

	w.must(core.Secrets(metav1.NamespaceSystem).Delete(t.Context(), "vsphere-cloud-secret", metav1.DeleteOptions{}))
	w.must(core.ConfigMaps(metav1.NamespaceSystem).Delete(t.Context(), "vsphere-cloud-config", metav1.DeleteOptions{}))
	r := w.newRelease("multiccm-vsphere", metav1.NamespaceSystem)
	w.must(r.apply("install", string(must(os.ReadFile(values)))+w.portValue()))
	r.start()
	w.awaitNode(node, initializedBy("vsphere"))
}

func TestMigrateNamesWhatItLacksBeforeAnyChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	expect := func(want string, args ...string) {
		t.Helper()
		if run := w.command("migrate", args...); run.ExitCode() != 1 || !strings.Contains(run.Stderr(), want) {
			t.Errorf("with %q it exits with %d, want 1 with %q:\n%s", args, run.ExitCode(), want, run.Output())
		}
	}
	expect("no DaemonSet or Deployment runs a stock CCM", "--apply")

	w.addWorkload("no-file", stockCPI())
	expect(`"vsphere-cloud-config" not found`, "--apply")

	onHost := stockCPI()
	onHost.Volumes[0].VolumeSource = v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/etc/cloud"}}
	w.addWorkload("on-host", onHost)
	expect("daemonset/kube-system/no-file (vsphere), daemonset/kube-system/on-host (vsphere)", "--apply")
	const chosen = "--stock=daemonset/kube-system/on-host"
	expect("give --cloud-config", "--apply", chosen)
	expect("the Secret kube-system/absent", "--apply", chosen,
		"--cloud-config="+w.writeFile("copy.yaml", "global: {server: vc, secretName: absent, secretNamespace: kube-system}"))

	w.join(cluster.NodeSpec{Name: "foreign", ProviderID: "kubemark://foreign"})
	expect("would delete other providers' Nodes once they are not Ready (foreign)", "--back", "--apply", chosen)

	w.grant("reader", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}})
	kubeconfig := must(w.Kubeconfig(cluster.User{Name: "reader"}))
	w.awaitCount("refusals that name the rights", 1, func() int {
		run := must(ccm.Run(t.Context(), []string{"migrate", "--apply", chosen, "--kubeconfig=" + kubeconfig}))
		return strings.Count(run.Stderr(), "you may not update daemonsets, create secrets")
	})
	if secrets := must(w.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})).Items; len(secrets) > 0 {
		t.Errorf("it has created %v", secrets)
	}
}
