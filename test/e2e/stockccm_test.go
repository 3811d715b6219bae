package e2e

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestAShardIsIdleWhileAStockCCMOfItsTypeLeads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addMoto("aws"), w.addVCenter("vsphere")
	stock := w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{
		"--cloud-config=" + w.configPath("aws"), "--configure-cloud-routes=false", "--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s",
	}})
	first := w.join(aws.launch().NodeSpec)
	w.awaitNode(first, hasAddresses)

	replica := w.start()
	w.awaitEvent("Lease", "multiccm-aws", "StockCCMActive", "multiccm migrate")
	w.addNode(vsphere) // A shard of another type is not held up.
	w.awaitOutput("status", "waits for the stock CCM's Lease cloud-controller-manager")
	w.expectUntouched(replica, first)

	replica = w.restart(replica, "--beside-stock-ccm=aws")
	w.awaitNode(first, initializedBy("aws"))

	w.restart(replica)
	stock.Close()
	w.addNode(aws)
}

// addWorkload creates a DaemonSet, whose pods never run.
func (w *world) addWorkload(name string, pod v1.PodSpec) {
	w.t.Helper()
	labels := map[string]string{"app": name}
	pod.Containers[0].Name = name
	must(w.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Create(w.t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod}},
	}, metav1.CreateOptions{}))
}

func TestTheChartGuardsAgainstTheStockCCMsThatItFindsAndNoOtherUser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, container := range map[string]v1.Container{
		"found":      {Image: "vendor/cloud-controller-manager", Args: []string{"--cloud-provider", "hcloud"}},
		"kubeconfig": {Image: "vendor/cloud-controller-manager", Args: []string{"--cloud-provider=hcloud", "--kubeconfig=/etc/other"}},
		"autoscaler": {Image: "vendor/cluster-autoscaler", Args: []string{"--cloud-provider=hcloud"}},
	} {
		w.addWorkload(name, v1.PodSpec{ServiceAccountName: name, Containers: []v1.Container{container}})
	}
	w.must(w.newRelease("multiccm", "cloud").apply("install", "providers: {aws: {credentials: {ambient: true}}}"))
	w.join(cluster.NodeSpec{Name: "ours", ProviderID: "aws:///us-east-1a/i-0123456789abcdef0", Labels: map[string]string{shardLabel: "aws-east"}})
	w.join(cluster.NodeSpec{Name: "theirs", ProviderID: "hcloud://1"})
	w.join(cluster.NodeSpec{Name: "handed-back", ProviderID: "hcloud://2", Labels: map[string]string{shardLabel: "hcloud"}})

	remove := func(ctx context.Context, account, node string) error {
		return w.nodesAs("system:serviceaccount:kube-system:"+account).Delete(ctx, node, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
	w.eventually("the guard denies a deletion", func(ctx context.Context) error {
		if err := remove(ctx, "found", "ours"); !apierrors.IsForbidden(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	for _, allowed := range [][2]string{{"found", "theirs"}, {"found", "handed-back"}, {"kubeconfig", "ours"}, {"autoscaler", "ours"}} {
		if err := remove(t.Context(), allowed[0], allowed[1]); err != nil {
			t.Errorf("%v: %v", allowed, err)
		}
	}
}

func TestTheGuardLetsMulticcmWorkUnderTheStockCCMsUser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	w.installGuard()
	w.startAs(guardedUser)
	dead := w.addNode(aws)
	dead.terminate()
	w.setReady(false, dead.Name)
	w.awaitDeleted(dead.Name)
}
