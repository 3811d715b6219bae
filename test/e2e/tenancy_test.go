package e2e

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestAQuietClusterGetsNoWriteButRenewals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	replica := w.start("--node-status-update-frequency=100ms")
	names := []string{w.addNode(aws).Name, w.addNode(vsphere).Name}
	for _, name := range names {
		w.awaitEvent("Node", name, "Synced")
	}
	writes := func() int {
		all := w.AuditForTest(t, cluster.AuditQuery{User: replica.User})
		return len(slices.DeleteFunc(all, func(e cluster.AuditEntry) bool { return e.Resource == "leases" }))
	}

	before := writes()
	for range 5 {
		for _, name := range names {
			w.must(w.Heartbeat(t.Context(), name))
		}
		for proxy, read := range map[*faultproxy.Proxy]string{aws.proxy: "DescribeInstances", vsphere.Proxy: "RetrievePropertiesEx"} {
			w.awaitCount("refreshes", proxy.Count(read)+2, func() int { return proxy.Count(read) })
		}
	}
	if after := writes(); after != before {
		t.Errorf("heartbeats and refreshes cost %d writes", after-before)
	}
}

// limitNodeWrites has the API server's own flow control refuse all but a few of the user's writes at a time.
func (w *world) limitNodeWrites(user string) {
	w.t.Helper()
	ctx, meta, flowControl := w.t.Context(), metav1.ObjectMeta{Name: user}, w.Client.FlowcontrolV1()
	must(w.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{}))
	must(flowControl.PriorityLevelConfigurations().Create(ctx, &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: meta,
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{Type: "Limited", Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(1)), BorrowingLimitPercent: new(int32(0)), LimitResponse: flowcontrolv1.LimitResponse{Type: "Reject"},
		}},
	}, metav1.CreateOptions{}))
	must(flowControl.FlowSchemas().Create(ctx, &flowcontrolv1.FlowSchema{ObjectMeta: meta, Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: user},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:      []flowcontrolv1.Subject{{Kind: "User", User: &flowcontrolv1.UserSubject{Name: user}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{Verbs: []string{"patch"}, APIGroups: []string{""}, Resources: []string{"*"}, ClusterScope: true}},
		}},
	}}, metav1.CreateOptions{}))
	w.eventually("the flow schema is in force", func(ctx context.Context) error {
		schema, err := flowControl.FlowSchemas().Get(ctx, user, metav1.GetOptions{})
		if err == nil && len(schema.Status.Conditions) == 0 {
			err = errors.New("it has no condition")
		}
		return err
	})
}

func TestNoNodeIsDroppedWhileEC2AndTheAPIServerThrottle(t *testing.T) {
	t.Parallel()
	const user, count = "throttled", 60
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	w.limitNodeWrites(user)
	instances := aws.LaunchMany(count, ec2double.Instance{})
	for _, instance := range instances {
		w.join(hostNode(instance.Host))
	}
	throttle := aws.proxy.Add(faultproxy.Rule{Operation: "DescribeInstances", Count: 8, Fault: faultproxy.EC2Throttle()})
	options := w.options()
	options.User, options.Restricted = user, true
	w.startWith(options)

	for _, instance := range instances {
		w.awaitNode(instance.PrivateDNSName, initializedBy("aws"))
	}
	writes := w.AuditForTest(t, cluster.AuditQuery{User: user, Resource: "nodes"})
	refused := slices.DeleteFunc(slices.Clone(writes), func(e cluster.AuditEntry) bool { return e.Code != http.StatusTooManyRequests })
	if throttle.Hits() != 8 || len(refused) == 0 || len(writes)-len(refused) != 2*count {
		t.Errorf("EC2 refused %d calls, and the API server %d of %d writes; want 8, some, and two more for each Node", throttle.Hits(), len(refused), len(writes))
	}
}
