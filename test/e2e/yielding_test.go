package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func refuseKeys() faultproxy.Rule {
	return faultproxy.Rule{Operation: "DescribeInstances", Fault: faultproxy.EC2Error(http.StatusUnauthorized, "AuthFailure", "The key is not valid.")}
}

func TestAReplicaWithRejectedCredentialsYields(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	rejected := w.startAs("rejected")
	w.addNode(aws)
	// The other replica does not go through the proxy.
	direct := w.writeFile("direct.conf", aws.Config("CredentialsFile = "+aws.useKeysOf(aws.Account)))
	w.shardArgs = []string{"--enabled-providers=aws", "--provider-config=aws=" + direct}
	accepted := w.startAs("accepted")

	rule := aws.proxy.Add(refuseKeys())
	w.expectUntouched(rejected, w.addNode(aws).Name)
	w.awaitEvent("Lease", "multiccm-aws", "CredentialsRejected", "AuthFailure")

	w.must(accepted.Stop())
	w.awaitCount("refused probes", rule.Hits()+1, rule.Hits)
	w.awaitMetric(rejected, termsMetric, "aws", 1)
	if holder := w.holder("multiccm-aws"); holder != "" {
		t.Errorf("%s has taken the Lease with rejected credentials", holder)
	}

	rule.Remove()
	w.addNode(aws)
	w.expectOneWriter("multiccm-aws")
}

func TestAReplicaKeepsItsLeaseWhileTheCloudCannotBeReached(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	replica := w.start(quickRenewals)
	w.addNode(aws)

	rule := aws.proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
	waiting := w.join(aws.launch().NodeSpec)
	w.awaitPublished("aws", healthAnnotation, `"state":"failing"`)
	w.awaitLeaseRequests(replica, "update", "multiccm-aws", 3)

	rule.Remove()
	w.awaitNode(waiting, initializedBy("aws"))
	w.awaitMetric(replica, termsMetric, "aws", 1)
}

func TestARejectedReplicaPassesTheStockLeaseOnWithoutFreeingIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	args := []string{quickRenewals, "--replace-lease=aws=" + stockLease}
	rejected := w.startAs("rejected", args...)
	w.addNode(aws)
	reject := func() (rule *faultproxy.ActiveRule, waiting string) {
		rule = aws.proxy.Add(refuseKeys())
		waiting = w.join(aws.launch().NodeSpec)
		w.awaitMetric(rejected, leadingMetric, "aws", 0)
		w.awaitLeaseRequests(rejected, "update", stockLease, 3)
		return rule, waiting
	}

	t.Log("With no standby, it keeps the stock Lease until its credentials work again.")
	rule, waiting := reject()
	rule.Remove()
	w.awaitNode(waiting, initializedBy("aws"))

	t.Log("A standby that does not go through the proxy takes over both Leases.")
	_, waiting = reject()
	direct := w.writeFile("direct.conf", aws.Config("CredentialsFile = "+aws.useKeysOf(aws.Account)))
	w.shardArgs = []string{"--enabled-providers=aws", "--provider-config=aws=" + direct}
	w.startAs("accepted", args...)
	w.awaitNode(waiting, initializedBy("aws"))
	w.expectUntouched(rejected, waiting)
	for _, write := range w.AuditForTest(t, cluster.AuditQuery{Resource: "leases", Name: stockLease}) {
		if strings.Contains(string(write.Body), `"holderIdentity":""`) {
			t.Errorf("the stock CCM could have woken up: %v", write)
		}
	}
}

func TestAReplicaCampaignsWhileTheCloudCannotBeReached(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	replica := w.start()
	w.awaitPublished("vsphere", scopesAnnotation, vsphere.Scope())
	w.must(replica.Stop())

	vsphere.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
	w.awaitMetric(w.start(), leadingMetric, "vsphere", 1)
	w.awaitPublished("vsphere", healthAnnotation, `"state":"failing"`)
	w.awaitPublished("vsphere", scopesAnnotation, vsphere.Scope())
}
