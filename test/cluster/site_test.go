package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	harness "github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

// site is one test's cluster: the whole control plane, and the machines that the test adds.
type site struct {
	*harness.Cluster
	t          *testing.T
	dir        string
	kubeconfig string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir(), Cluster: harness.StartForTest(t, harness.Options{Flags: map[string]string{
		"authorization-mode":        "Node,RBAC",
		"enable-admission-plugins":  "NodeRestriction",
		"disable-admission-plugins": "",
		// The Nodes' addresses are simulated ones.
		"kubelet-preferred-address-types": "Hostname",
	}})}
	s.kubeconfig = must(s.Kubeconfig(harness.User{Name: "operator", Admin: true}))
	certificate, _ := s.ServingCert()
	s.startDaemon("kube-controller-manager",
		"--cloud-provider=external", "--use-service-account-credentials", "--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16",
		"--service-account-private-key-file="+filepath.Join(filepath.Dir(certificate), "sa-signer.key"),
		"--root-ca-file="+writeFile(t, s.dir, "ca.crt", string(s.Config.CAData)), "--flex-volume-plugin-dir="+s.dir+"/flex")
	s.startDaemon("kube-scheduler")
	t.Cleanup(s.describeIfFailed)
	return s
}

func (s *site) startDaemon(name string, args ...string) {
	s.t.Helper()
	kubeconfig := must(s.Kubeconfig(harness.User{Name: "system:" + name}))
	p := must(process.Start(process.Options{Path: name, Args: append(args, "--kubeconfig="+kubeconfig, "--secure-port=0", "--leader-elect=false")}))
	s.t.Cleanup(p.Kill)
}

func (s *site) describeIfFailed() {
	if !s.t.Failed() {
		return
	}
	for _, command := range []string{"get nodes,pods,jobs,leases -A -o wide", "get events -A", "logs -n kube-system -l app.kubernetes.io/instance --tail=30"} {
		p := must(process.Run(context.WithoutCancel(s.t.Context()), process.Options{Path: "kubectl", Args: append(strings.Fields(command), "--kubeconfig="+s.kubeconfig)}))
		s.t.Logf("kubectl %s\n%s", command, p.Output())
	}
}

// machine describes a host with a kubelet.
type machine struct {
	name, systemUUID string
	controlPlane     bool
	// networked gives it a network plugin, without which its Node is not Ready.
	networked    bool
	images       []string
	kubeletFlags []string
}

const containerdConfig = `version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "%[1]s/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = %[2]q
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "%[1]s/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
BinaryName = "%[1]s/runc"
`

// Anyone may read its logs, since only the test can reach its port.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%[1]s/containerd.sock
volumePluginDir: %[1]s/flex
address: 127.0.0.1
port: %[2]d
healthzPort: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
makeIPTablesUtilChains: false
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`

// boot starts a machine, and returns once its Node is registered.
func (s *site) boot(m machine) {
	t := s.t
	t.Helper()
	dir := must(os.MkdirTemp("", "node-"))
	writeFile(t, dir, "machine-id", m.systemUUID+"\n")
	writeFile(t, dir, "runc", fmt.Sprintf("#!/bin/sh\nexec %q --rootless=true \"$@\"\n", must(process.Find("runc"))))
	writeFile(t, dir, "containerd.toml", fmt.Sprintf(containerdConfig, dir, pauseImage))
	writeFile(t, dir, "kubelet.yaml", fmt.Sprintf(kubeletConfig, dir, must(process.FreePort())))
	if m.networked {
		writeFile(t, dir, "cni/lo.conflist", `{"cniVersion":"1.0.0","name":"lo","plugins":[{"type":"loopback"}]}`)
	}
	hosts := must(os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND, 0))
	must(fmt.Fprintln(hosts, "127.0.0.1", m.name))
	check(t, hosts.Close())

	kubeconfig := must(s.Kubeconfig(harness.User{Name: "system:node:" + m.name, Groups: []string{"system:nodes"}}))
	host := process.StartForTest(t, process.Options{
		Name: m.name, Path: "unshare",
		Args: append([]string{"--mount", "--uts", "./node.sh", dir, m.name, "--kubeconfig=" + kubeconfig}, m.kubeletFlags...),
		Env:  []string{pathWith("containerd", "kubelet", "runc"), "IMAGES=" + strings.Join(m.images, " ")},
	})
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	check(t, host.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := s.Node(ctx, m.name)
		return err
	}))
	if m.controlPlane { // A kubelet may not give itself this label.
		s.patchNode(m.name, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`)
	}
}

func (s *site) patchNode(name, patch string) {
	s.t.Helper()
	must(s.Client.CoreV1().Nodes().Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (s *site) awaitNode(name, what string, holds func(*v1.Node) bool) {
	s.t.Helper()
	harness.Eventually(s.t, "Node "+name+" "+what, func(ctx context.Context) error {
		node, err := s.Node(ctx, name)
		if err == nil && !holds(node) {
			err = fmt.Errorf("it has %v, %+v and %v", node.Labels, node.Spec, node.Status.Addresses)
		}
		return err
	})
}

func (s *site) createSecret(name string, data map[string]string) {
	s.t.Helper()
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	must(s.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(s.t.Context(), secret, metav1.CreateOptions{}))
}

// apiServerPort is where pods find the API server, on 127.0.0.1. No kube-proxy serves the Service "kubernetes".
func (s *site) apiServerPort() string {
	_, port, _ := net.SplitHostPort(s.Addr())
	return port
}

func (s *site) helmOptions(args ...string) process.Options {
	return process.Options{Path: "helm", Args: append(args, "--namespace=kube-system", "--kubeconfig="+s.kubeconfig), Env: []string{"HOME=" + s.dir}}
}

func (s *site) helm(args ...string) {
	s.t.Helper()
	run(s.t, s.helmOptions(args...))
}

// holderOf returns the holder of a Lease in kube-system, or "".
func (s *site) holderOf(name string) string {
	lease, err := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(s.t.Context(), name, metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}
