package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	harness "github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/released"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const (
	shardLease = "multiccm-vsphere"
	stockLease = "cloud-controller-manager"

	// bootstrapTaints come on top of those that the kubelet and kube-controller-manager set.
	bootstrapTaints = "node-role.kubernetes.io/control-plane:NoSchedule,node-role.kubernetes.io/etcd:NoExecute," +
		"node.cilium.io/agent-not-ready:NoSchedule,node.cluster.x-k8s.io/uninitialized:NoSchedule,CriticalAddonsOnly=true:NoExecute"
)

// installation is a cluster on vSphere, and the values of its release.
type installation struct {
	*site
	vcenter *vcenter.Server
	values  string
}

func TestInstallUpgradeRollBackAndUninstall(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		oldImage := imageOf(t, repository+":"+release.Name, release.Binary(t), "/usr/local/bin/multiccm", "--user=65532:65532")
		images := []string{pause(t), todaysImage(t), oldImage}
		i := newInstallation(t)
		i.bootVM("control-1", machine{controlPlane: true, images: images})
		i.bootVM("worker-1", machine{})

		t.Log("The pod starts on a Node that is not Ready, has no address and has every taint, and initialises it.")
		i.helm(i.args("install", chart, todaysTag, "--set=providers.vsphere.replaceLease="+stockLease)...)
		i.awaitInitialised("control-1", "worker-1")

		i.expectBrokenUpgradesToReplaceNoPod()

		t.Log("A pod can release a Lease that its successor has no right to.")
		i.helm(i.args("upgrade", chart, todaysTag)...)
		i.expectReleased(stockLease)
		i.awaitLeader("")

		i.helm("uninstall", "multiccm", "--wait")
		i.expectReleased(shardLease)

		t.Log("The released chart is upgraded and rolled back. Each version goes on with the Nodes of the other.")
		i.helm(i.args("install", release.Dir+"/charts/multiccm", release.Name, `--set-json=tolerations=[{"operator":"Exists"}]`)...)
		old := i.awaitLeader("")
		i.helm("upgrade", "multiccm", chart, "--reuse-values", "--set=image.tag="+todaysTag, "--wait")
		current := i.awaitLeader(old)
		i.bootVM("worker-2", machine{})
		i.awaitInitialised("worker-2")
		i.helm("rollback", "multiccm", "--wait")
		i.awaitLeader(current)
		i.bootVM("worker-3", machine{})
		i.awaitInitialised("worker-3")
		i.helm("uninstall", "multiccm", "--wait")
		i.awaitInitialised("control-1", "worker-1", "worker-2", "worker-3")
	})
}

func newInstallation(t *testing.T) *installation {
	t.Helper()
	i := &installation{site: newSite(t), vcenter: vcenter.NewForTest(t)}
	for name, password := range map[string]string{"vcenter": vcenter.Password, "mistyped": "s3cret-typo"} {
		i.createSecret(name, map[string]string{"127.0.0.1.username": vcenter.User, "127.0.0.1.password": password})
	}
	i.values = writeFile(t, i.dir, "values.yaml", fmt.Sprintf(`
providers:
  vsphere:
    config: {global: {server: 127.0.0.1, port: %s, thumbprint: %q}}
    credentials: {secretName: vcenter}
image: {repository: %s, pullPolicy: Never}
apiServer: {host: 127.0.0.1, port: %s}
replicas: 1
`, i.vcenter.Port(), i.vcenter.Thumbprint(), repository, i.apiServerPort()))
	return i
}

func (i *installation) args(verb, chart, tag string, more ...string) []string {
	return append([]string{verb, "multiccm", chart, "--values=" + i.values, "--set=image.tag=" + tag, "--wait", "--timeout=3m"}, more...)
}

// bootVM starts a kubelet that has no providerID, on a new VM.
func (i *installation) bootVM(name string, m machine) {
	i.t.Helper()
	m.name, m.systemUUID = name, must(i.vcenter.CreateVM(vcenter.VM{Name: name})).UUID
	m.kubeletFlags = []string{"--register-with-taints=" + bootstrapTaints}
	i.boot(m)
}

func (i *installation) awaitInitialised(names ...string) {
	i.t.Helper()
	for _, name := range names {
		i.awaitNode(name, "is initialised", func(node *v1.Node) bool {
			tainted := slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == cloudapi.TaintExternalCloudProvider })
			addressed := slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP })
			return !tainted && addressed && strings.HasPrefix(node.Spec.ProviderID, "vsphere://") && node.Labels["multiccm.io/shard"] == "vsphere"
		})
	}
}

// awaitLeader returns the holder of the shard's Lease, once that is another than former.
func (i *installation) awaitLeader(former string) (holder string) {
	i.t.Helper()
	harness.Eventually(i.t, "a new pod holds the Lease", func(context.Context) error {
		holder = i.holderOf(shardLease)
		if holder == "" || holder == former {
			return errors.New("none does")
		}
		return nil
	})
	return holder
}

func (i *installation) expectReleased(lease string) {
	i.t.Helper()
	if holder := i.holderOf(lease); holder != "" {
		i.t.Errorf("%s has not released the Lease %s", holder, lease)
	}
}

func (i *installation) expectBrokenUpgradesToReplaceNoPod() {
	t := i.t
	t.Helper()
	leader := i.awaitLeader("")
	for flag, want := range map[string]string{
		"providers.vsphere.credentials.secretName=mistyped": "is rejected",
		"providers.vsphere.config.global.thumbprint=zz":     "thumbprint",
		"providers.metal.credentials.ambient=true":          "unknown provider",
	} {
		helm := must(process.Run(t.Context(), i.helmOptions(i.args("upgrade", chart, todaysTag, "--set="+flag)...)))
		if helm.ExitCode() == 0 || strings.Contains(helm.Output(), "s3cret") {
			t.Errorf("with %s, helm exits with %d and says:\n%s", flag, helm.ExitCode(), helm.Output())
		}
		expectMentions(t, helm.Output(), want)
	}
	events := must(i.Client.CoreV1().Events(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Lease"}))
	if holder := i.holderOf(shardLease); holder != leader || len(events.Items) > 0 {
		t.Errorf("the running pod was disturbed: the Lease went from %q to %q, and has the Events %v", leader, holder, events.Items)
	}
}
