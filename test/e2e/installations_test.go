package e2e

import (
	"context"
	"errors"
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

// grant gives a user the rights of the rules in all namespaces.
func (w *world) grant(user string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	ctx, name := w.t.Context(), metav1.ObjectMeta{Name: user}
	role := must(w.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules}, metav1.CreateOptions{}))
	must(w.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
	}, metav1.CreateOptions{}))
	return role
}

// Oracle's manifest has such a role.
func TestARoleWithoutListOnLeasesStopsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addEC2("aws", "us-east-1")
	w.grant("unlisted",
		rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{"*"}},
		rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Verbs: []string{"get", "watch", "create", "update"}, Resources: []string{"leases"}})
	options := w.options()
	options.User = "unlisted"
	options.Restricted = true
	options.NoWait = true
	replica := w.startWith(options)
	w.eventually("the process exits", func(context.Context) error {
		if !replica.Exited() {
			return errors.New("it runs")
		}
		return nil
	})
	if replica.ExitCode() == 0 || len(replica.Grep("the role must allow", `cannot list resource`, "leases")) == 0 {
		t.Errorf("it exits with %d, and says:\n%s", replica.ExitCode(), replica.Output())
	}
}

func TestALeaderThatCannotWatchNodesSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	everything := rbacv1.PolicyRule{APIGroups: []string{"*"}, Verbs: []string{"*"}, Resources: []string{
		"leases", "events", "services", "services/status", "tokenreviews", "subjectaccessreviews", "configmaps",
	}}
	nodes := rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{"nodes", "nodes/status"}}
	role := w.grant("blinded", everything, nodes)
	relay := faultproxy.NewRelayForTest(t, w.Addr())
	options := w.options(quickRenewals)
	options.User = "blinded"
	options.Restricted = true
	options.Via = relay.Addr()
	replica := w.startWith(options)
	w.addNode(aws)

	role.Rules = []rbacv1.PolicyRule{everything}
	must(w.Client.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{}))
	relay.Cut()
	relay.Heal()
	unseen := w.join(aws.launch().NodeSpec)
	w.awaitEvent("Lease", "multiccm-aws", "WatchFailing", "cannot watch nodes", "forbidden")
	w.awaitMetric(replica, "multiccm_problems", "aws", 1)
	w.expectProbe(replica, "/readyz", http.StatusInternalServerError)
	w.awaitOutput("status", "Shard aws cannot watch Nodes")
	w.awaitOutput("explain node/"+unseen, "Nothing while shard aws cannot watch Nodes")
}
