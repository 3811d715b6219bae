package e2e

import (
	"net/http"
	"testing"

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

func TestAReplicaKeepsItsLeases(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name  string
		fault faultproxy.Rule
		state string
	}{
		{"when yielding would free a stock CCM's Lease", refuseKeys(), "rejected"},
		{"when the cloud cannot be reached", faultproxy.Rule{Fault: faultproxy.CutBefore()}, "failing"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			aws := w.addEC2("aws", "us-east-1")
			args, lease := []string{quickRenewals}, "multiccm-aws"
			if tc.state == "rejected" {
				args, lease = append(args, "--replace-lease=aws="+stockLease), stockLease
			}
			replica := w.start(args...)
			w.addNode(aws)

			rule := aws.proxy.Add(tc.fault)
			waiting := w.join(aws.launch().NodeSpec)
			w.awaitPublished("aws", healthAnnotation, `"state":"`+tc.state+`"`)
			w.awaitLeaseRequests(replica, "update", lease, 3)

			rule.Remove()
			w.awaitNode(waiting, initializedBy("aws"))
			w.awaitMetric(replica, termsMetric, "aws", 1)
		})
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
