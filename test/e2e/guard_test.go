package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

const (
	// guardedUser is no other test's, as a policy outlives its deletion for a moment.
	guardedUser = "guarded-ccm"

	// A stock CCM with --use-service-account-credentials writes to Nodes as these.
	routeUser  = "system:serviceaccount:kube-system:route-controller"
	sharedUser = "system:serviceaccount:kube-system:node-controller"
)

func (w *world) nodesAs(user string) coreclient.NodeInterface {
	w.t.Helper()
	config, err := w.ConfigFor(cluster.User{Name: user, Admin: true})
	w.must(err)
	return kubernetes.NewForConfigOrDie(config).CoreV1().Nodes()
}

// installGuard installs the chart with no shard, and returns once the policy is in force.
func (w *world) installGuard() release {
	w.t.Helper()
	r := w.newRelease("multiccm-guard", metav1.NamespaceSystem)
	w.must(r.apply("install", fmt.Sprintf("guard: {enabled: true, stockCCMs: {aws: {users: [%s, %q, %q]}}}", guardedUser, sharedUser, routeUser)))
	probe := w.join(cluster.NodeSpec{Name: "probe", ProviderID: "kubemark://probe"})
	nodes := w.nodesAs(guardedUser)
	w.eventually("the guard denies a deletion", func(ctx context.Context) error {
		if err := nodes.Delete(ctx, probe, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsForbidden(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	w.removeNode(probe)
	return r
}

func TestTheGuardKeepsTheStockAWSCCMToItsOwnNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	otherAccount := w.addEC2("aws-other", "us-east-1")
	w.start()
	owned := w.addNode(otherAccount).Name
	w.installGuard()

	stocksAccount := w.addMoto("aws")
	stock := w.startWith(ccm.Options{StockAWS: true, User: guardedUser, Env: w.env, Args: []string{
		"--cloud-config=" + w.configPath("aws"), "--leader-elect=false", "--configure-cloud-routes=false", "--node-monitor-period=500ms",
	}})
	own := stocksAccount.launch()
	w.awaitNode(w.join(own.NodeSpec), hasAddresses)
	own.terminate()
	w.setReady(false, owned, own.Name)

	w.awaitDeleted(own.Name)
	w.awaitCount("denied deletions", 1, func() int {
		return len(w.AuditForTest(t, cluster.AuditQuery{User: stock.User, Verb: "delete", Name: owned, Forbidden: true}))
	})
	w.awaitNode(owned, initializedBy("aws-other"))
}

func TestTheGuardAloneDeniesOnlyAStockCCMsReachBeyondItsScheme(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.installGuard()
	if _, err := w.Client.AppsV1().Deployments(r.namespace).Get(t.Context(), r.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("looking for a Deployment: %v", err)
	}
	for _, path := range []string{"docs/guides/install.md", "charts/multiccm/examples/guard-only.yaml"} {
		if !containsAll(string(contentOf(t, must(process.ModuleRoot()), path)), sharedUser, routeUser) {
			t.Errorf("%s does not list every user of a stock CCM", path)
		}
	}
	w.join(cluster.NodeSpec{Name: "kubemark", ProviderID: "kubemark://hollow-node-6bnrf", Uninitialized: true})
	w.join(cluster.NodeSpec{Name: "own", ProviderID: "aws:///us-east-1a/i-0123456789abcdef0"})
	w.join(cluster.NodeSpec{Name: "bare", ProviderID: "i-0123456789abcdef1"})
	w.join(cluster.NodeSpec{Name: "owned", ProviderID: "aws:///us-east-1a/i-0123456789abcdef2", Labels: map[string]string{shardLabel: "aws"}})
	w.join(cluster.NodeSpec{Name: "joining", Uninitialized: true})

	const (
		deletion  = ""
		label     = `{"metadata":{"labels":{"a":"b"}}}`
		addresses = `{"status":{"addresses":[{"type":"InternalIP","address":"10.0.0.1"}]}}`
		unrouted  = `{"status":{"conditions":[{"type":"NetworkUnavailable","status":"True"}]}}`
		notReady  = `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`
	)
	for _, tc := range []struct {
		user, node, patch string
		allowed           bool
	}{
		{guardedUser, "kubemark", deletion, false},
		{guardedUser, "kubemark", label, false},
		{guardedUser, "kubemark", addresses, false},
		{guardedUser, "owned", deletion, false},
		{guardedUser, "owned", `{"metadata":{"labels":null}}`, false},
		{guardedUser, "joining", deletion, false},
		{guardedUser, "joining", `{"spec":{"providerID":"aws:///us-east-1a/i-0123456789abcdef3"}}`, true},
		{guardedUser, "own", addresses, true},
		{guardedUser, "own", deletion, true},
		{guardedUser, "bare", deletion, true},
		{sharedUser, "kubemark", notReady, true},
		{sharedUser, "owned", label, true},
		{sharedUser, "kubemark", `{"spec":{"taints":null}}`, false},
		{sharedUser, "kubemark", addresses, false},
		{sharedUser, "kubemark", deletion, false},
		{routeUser, "owned", unrouted, false},
		{routeUser, "own", unrouted, true},
		{"operator", "owned", deletion, true},
		{"system:serviceaccount:kube-system:cluster-autoscaler", "kubemark", deletion, true},
		{"system:node:owned", "owned", notReady, true},
	} {
		nodes, dryRun := w.nodesAs(tc.user), []string{metav1.DryRunAll}
		var err error
		switch {
		case tc.patch == deletion:
			err = nodes.Delete(t.Context(), tc.node, metav1.DeleteOptions{DryRun: dryRun})
		case strings.HasPrefix(tc.patch, `{"status"`):
			_, err = nodes.Patch(t.Context(), tc.node, types.MergePatchType, []byte(tc.patch), metav1.PatchOptions{DryRun: dryRun}, "status")
		default:
			_, err = nodes.Patch(t.Context(), tc.node, types.MergePatchType, []byte(tc.patch), metav1.PatchOptions{DryRun: dryRun})
		}
		if tc.allowed && err != nil || !tc.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}
