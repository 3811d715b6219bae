package e2e

import (
	"net/http"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestOfTwoInstallationsWithDifferentLeaseNamespacesOneActs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	// "default" sorts first, so that installation wins even if both Leases are made within a second.
	elsewhere := "--leader-elect-resource-namespace=default"
	older := w.startAs("older", quickRenewals, elsewhere)
	w.addNode(aws)
	younger := w.startAs("younger", briefLeases()...)
	w.awaitEvent("Lease", "multiccm-aws", "ShardPassive", "default/multiccm-aws")
	w.awaitOutput("status", "Shard aws yields to the installation that has its Lease in default")
	w.expectUntouched(younger, w.addNode(aws).Name)

	w.must(older.Stop())
	w.addNode(aws)

	t.Log("When the older one is back, the younger one stops before it starts.")
	older = w.startAs("older", quickRenewals, elsewhere)
	w.awaitMetric(older, leadingMetric, "aws", 1)
	if leading := must(younger.Metric(t.Context(), leadingMetric, map[string]string{"shard": "aws"})); leading != 0 {
		t.Error("both act")
	}
	w.expectUntouched(younger, w.addNode(aws).Name)
}

func TestAReplicaThatFindsItsShardsLeaseDeletedWaitsForTheOldHolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	// It renews so rarely that it does not create the Lease again by itself.
	holder := w.startAs("holder", glacialLeases()...)
	w.addNode(aws)
	w.deleteLease("multiccm-aws")

	control := w.addEC2("aws-control", "eu-west-1")
	newcomer := w.startAs("newcomer", glacialLeases()...)
	w.outlastGrace(control)
	w.expectUntouched(newcomer, w.addNode(aws).Name)
	w.awaitMetric(newcomer, termsMetric, "aws", 0)
	w.awaitMetric(holder, termsMetric, "aws", 1)
}

func TestALeaderThatCannotWatchNodesSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	everything := rbacv1.PolicyRule{APIGroups: []string{"*"}, Verbs: []string{"*"}, Resources: []string{
		"leases", "events", "services", "services/status", "tokenreviews", "subjectaccessreviews", "configmaps",
	}}
	nodes := rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{"nodes", "nodes/status"}}
	roles := w.Client.RbacV1().ClusterRoles()
	role := must(roles.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "blinded"}, Rules: []rbacv1.PolicyRule{everything, nodes}}, metav1.CreateOptions{}))
	must(w.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "blinded"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "blinded"}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "blinded"},
	}, metav1.CreateOptions{}))
	relay := faultproxy.NewRelayForTest(t, w.Addr())
	options := w.options(quickRenewals)
	options.User = "blinded"
	options.Restricted = true
	options.Via = relay.Addr()
	replica := w.startWith(options)
	w.addNode(aws)

	role.Rules = []rbacv1.PolicyRule{everything}
	must(roles.Update(t.Context(), role, metav1.UpdateOptions{}))
	relay.Cut()
	relay.Heal()
	unseen := w.join(aws.launch().NodeSpec)
	w.awaitEvent("Lease", "multiccm-aws", "WatchFailing", "cannot watch nodes", "forbidden")
	w.awaitMetric(replica, "multiccm_problems", "aws", 1)
	w.expectProbe(replica, "/readyz", http.StatusInternalServerError)
	w.awaitOutput("status", "Shard aws cannot watch Nodes")
	w.awaitOutput("explain node/"+unseen, "Nothing while shard aws cannot watch Nodes")
}
