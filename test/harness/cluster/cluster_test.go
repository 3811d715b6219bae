package cluster_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestCluster(t *testing.T) {
	var pool cluster.Pool
	t.Cleanup(func() { check(t, pool.Close()) })
	addresses := map[string]bool{}
	for _, test := range []struct {
		name string
		run  func(*testing.T, *cluster.Cluster)
	}{
		{"the audit log shows a write, its user and its body", auditShowsWrite},
		{"a service account has no rights until it is given some", serviceAccountIsForbidden},
		{"a cut relay partitions one user", relayPartitions},
		{"kubelet stand-ins register and update a node", kubeletStandIns},
		{"reset removes what finalizers hold and frees node ports", resetEmpties},
		{"a restart keeps objects, credentials and the audit log", restartKeepsState},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := pool.Get(t)
			addresses[c.Addr()] = true
			test.run(t, c)
		})
	}
	if len(addresses) > 1 {
		t.Errorf("successive tests used %d clusters, want one", len(addresses))
	}
}

func auditShowsWrite(t *testing.T, c *cluster.Cluster) {
	must(c.RegisterNode(t.Context(), cluster.NodeSpec{Name: "n"}))(t)
	nodes := clientFor(t, must(c.Kubeconfig(cluster.User{Name: "writer", Admin: true}))(t)).CoreV1().Nodes()
	const patch = `{"metadata":{"labels":{"a":"b"}}}`
	must(nodes.Patch(t.Context(), "n", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status"))(t)
	must(nodes.List(t.Context(), metav1.ListOptions{}))(t)

	writes := c.AuditForTest(t, cluster.AuditQuery{User: "writer"})
	if len(writes) != 1 {
		t.Fatalf("writes = %v, want one", writes)
	}
	got := writes[0]
	want := cluster.AuditEntry{
		User: "writer", UserAgent: "test", Verb: "patch", Resource: "nodes", Subresource: "status", Name: "n",
		URI: "/api/v1/nodes/n/status", Code: http.StatusOK, Body: []byte(patch),
		Received: got.Received, Completed: got.Completed,
	}
	if diff := cmp.Diff(want, got); diff != "" || got.Received.IsZero() || got.Completed.Before(got.Received) {
		t.Errorf("entry from %v to %v (-want +got):\n%s", got.Received, got.Completed, diff)
	}
	if all := c.AuditForTest(t, cluster.AuditQuery{User: "writer", Reads: true}); len(all) != 2 {
		t.Errorf("with reads = %v, want the patch and the list", all)
	}
	if created := c.AuditForTest(t, cluster.AuditQuery{Verb: "create", Name: "n"}); len(created) != 1 {
		t.Errorf("creates = %v, want one", created)
	}
}

func serviceAccountIsForbidden(t *testing.T, c *cluster.Cluster) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "robot"}}
	must(c.Client.CoreV1().ServiceAccounts("default").Create(t.Context(), account, metav1.CreateOptions{}))(t)
	client := clientFor(t, must(c.ServiceAccountKubeconfig(t.Context(), "default", "robot"))(t))
	if _, err := client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("listing Secrets gave %v, want forbidden", err)
	}
	got := c.AuditForTest(t, cluster.AuditQuery{Forbidden: true})
	if len(got) != 1 || got[0].User != "system:serviceaccount:default:robot" || got[0].Resource != "secrets" {
		t.Errorf("forbidden = %v, want the robot's list", got)
	}
}

func relayPartitions(t *testing.T, c *cluster.Cluster) {
	relay := faultproxy.NewRelayForTest(t, c.Addr())
	client := clientFor(t, must(c.Kubeconfig(cluster.User{Name: "far", Admin: true, Via: relay.Addr()}))(t))
	create := func(ctx context.Context) error {
		_, err := client.CoreV1().Nodes().Create(ctx, cluster.NodeSpec{Name: "n"}.Node(), metav1.CreateOptions{})
		return err
	}
	relay.Cut()
	if create(t.Context()) == nil {
		t.Fatal("a write crossed a cut relay")
	}
	relay.Heal()
	cluster.Eventually(t, "a write crosses the healed relay", create)
}

func kubeletStandIns(t *testing.T, c *cluster.Cluster) {
	ctx := t.Context()
	node := must(c.RegisterNode(ctx, cluster.NodeSpec{
		Name: "n", SystemUUID: "uuid", Uninitialized: true, RealSize: true, PodCIDRs: []string{"10.0.0.0/24"},
	}))(t)
	if len(node.Spec.Taints) != 1 || len(node.Status.Images) != 25 || node.Status.NodeInfo.SystemUUID != "uuid" {
		t.Errorf("registered %v, want one taint, 25 images and the UUID", node)
	}
	check(t, c.Heartbeat(ctx, "n"))
	if must(c.Node(ctx, "n"))(t).ResourceVersion == node.ResourceVersion {
		t.Error("a heartbeat changed nothing")
	}
	check(t, c.SetReady(ctx, "n", false))
	if ready := must(c.Node(ctx, "n"))(t).Status.Conditions[3]; ready.Status != corev1.ConditionUnknown {
		t.Errorf("condition = %v, want Ready=Unknown", ready)
	}
	for _, name := range []string{"n", "other"} {
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: name},
		}
		must(c.Client.CoreV1().Events("default").Create(ctx, event, metav1.CreateOptions{}))(t)
	}
	if events := must(c.Events(ctx, "Node", "n"))(t); len(events) != 1 || events[0].Name != "n" {
		t.Errorf("events = %v, want only the node's own", events)
	}
}

func resetEmpties(t *testing.T, c *cluster.Cluster) {
	ctx, core, create := t.Context(), c.Client.CoreV1(), metav1.CreateOptions{}
	held := metav1.ObjectMeta{Name: "held", Finalizers: []string{"example.com/hold"}}
	for range 2 { // The second round collides with whatever is left of the first.
		must(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: held}, create))(t)
		must(core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: held}, create))(t)
		must(c.Client.CoordinationV1().Leases("kube-system").Create(ctx, &coordinationv1.Lease{ObjectMeta: held}, create))(t)
		must(core.Services("held").Create(ctx, &corev1.Service{ObjectMeta: held, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: 30080}},
		}}, create))(t)
		check(t, c.Reset(ctx))
	}
	if entries := c.AuditForTest(t, cluster.AuditQuery{}); len(entries) > 0 {
		t.Errorf("audit log after a reset = %v, want nothing", entries)
	}
	must(c.Client.RbacV1().ClusterRoles().Get(ctx, "cluster-admin", metav1.GetOptions{}))(t)
}

func restartKeepsState(t *testing.T, c *cluster.Cluster) {
	must(c.RegisterNode(t.Context(), cluster.NodeSpec{Name: "before"}))(t)
	check(t, c.StopAPIServer())
	if _, err := c.RegisterNode(t.Context(), cluster.NodeSpec{Name: "during"}); err == nil {
		t.Error("a stopped API server took a write")
	}
	check(t, c.RestartAPIServer(t.Context()))
	must(c.Node(t.Context(), "before"))(t)
	must(c.RegisterNode(t.Context(), cluster.NodeSpec{Name: "after"}))(t)
	if got := c.AuditForTest(t, cluster.AuditQuery{Resource: "nodes"}); len(got) != 2 {
		t.Errorf("writes = %v, want one before and one after", got)
	}
}

func TestPollReportsTheLastReason(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reasons := []string{"first", "second", "interrupted"}
	err := cluster.Poll(ctx, func(context.Context) error {
		reason := reasons[0]
		if len(reasons) == 1 {
			cancel()
		} else {
			reasons = reasons[1:]
		}
		return errors.New(reason)
	})
	if !errors.Is(err, context.Canceled) || !strings.HasPrefix(err.Error(), "second") {
		t.Errorf("error = %v, want the second reason and the cancellation", err)
	}
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))(t)
	config.UserAgent = "test"
	return must(kubernetes.NewForConfig(config))(t)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
