package doctor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

// scenario is a cluster, and what doctor must find in it.
type scenario struct {
	// shards defaults to a healthy "acme".
	shards      []snapshot.Shard
	otherLeases []*coordinationv1.Lease
	nodes       []*v1.Node
	// input holds whatever else has been gathered.
	input doctor.Input

	// want has a "SEVERITY CHECK OBJECT..." for each finding, in order.
	want []string
	// cause is part of the first finding's cause.
	cause string
}

func (s scenario) diagnose() doctor.Report {
	if s.shards == nil {
		s.shards = []snapshot.Shard{{Name: "acme"}}
	}
	leases := snapshot.Leases(s.shards...)
	input := s.input
	input.Cluster = inspect.NewCluster(inspect.Snapshot{Now: snapshot.Now(), Namespace: snapshot.Namespace, Leases: leases, Nodes: s.nodes}, snapshot.Types())
	input.AllLeases = append(snapshot.Leases(s.shards...), s.otherLeases...)
	input.Patience = 2 * time.Minute
	return doctor.Diagnose(input)
}

func run(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			report := s.diagnose()
			var got []string
			for _, f := range report.Findings {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s", f.Severity, f.Check, strings.Join(f.Objects, " "))))
				if f.Cause == "" || f.Fix == "" {
					t.Errorf("a finding lacks its cause or its fix: %+v", f)
				}
			}
			if diff := cmp.Diff(s.want, got); diff != "" {
				t.Fatalf("findings (-want +got):\n%s\n%s", diff, report.Text(true))
			}
			if s.cause != "" && !strings.Contains(report.Findings[0].Cause, s.cause) {
				t.Errorf("the cause is %q, want it to hold %q", report.Findings[0].Cause, s.cause)
			}
		})
	}
}

// machine returns an initialised Node with a providerID of the type "acme".
func machine(name string, edits ...func(*v1.Node)) *v1.Node {
	return snapshot.Node(cluster.NodeSpec{Name: name, ProviderID: "acme://" + name}, edits...)
}

// tainted returns a Node that waits to be initialised.
func tainted(name, providerID string, edits ...func(*v1.Node)) *v1.Node {
	return snapshot.Node(cluster.NodeSpec{Name: name, ProviderID: providerID, Uninitialized: true}, edits...)
}

// selfAddressed returns a Node whose kubelet has set its own address, as one does without a CCM.
func selfAddressed(name string, edits ...func(*v1.Node)) *v1.Node {
	return snapshot.Node(cluster.NodeSpec{Name: name, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}}, edits...)
}

func labelled(key, value string) func(*v1.Node) {
	return func(node *v1.Node) { node.Labels[key] = value }
}

// stockCCM returns the Lease of a stock CCM of another cloud.
func stockCCM() []*coordinationv1.Lease {
	return renewedBy("other-cloud-controller-manager", snapshot.HeldLease(snapshot.Namespace, "cloud-controller-manager", "stock"))
}

func renewedBy(program string, lease *coordinationv1.Lease) []*coordinationv1.Lease {
	lease.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: program, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:renewTime":{}}}`)}}
	return []*coordinationv1.Lease{lease}
}
