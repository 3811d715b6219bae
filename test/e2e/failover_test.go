package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// The standby never polls its Lease or the cloud, so it acts on the release, or on
// the moment at which the leader's Lease runs out, or not at all.
func TestAStandbyTakesOverWithoutPolling(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		leases []string
		end    func(*world, *ccm.CCM)
	}{
		{"at the release after SIGTERM", glacialLeases(), func(w *world, leader *ccm.CCM) { w.must(leader.Stop()) }},
		{"at the expiry after SIGKILL", briefLeases(), func(_ *world, leader *ccm.CCM) { leader.Kill() }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			aws := w.addEC2("aws", "us-east-1")
			leader := w.startAs("leader", tc.leases...)
			w.addNode(aws)
			standby := w.startAs("standby", append(glacialLeases(), "--node-monitor-period=1h")...)
			w.awaitLog(standby, "aws", "Endpoint is healthy")

			// The standby's term can begin before the leader's process has exited.
			ending := time.Now()
			tc.end(w, leader)
			if joined := w.addNode(aws); len(w.nodeWrites(standby, joined.Name)) == 0 {
				t.Error("the standby did not write to the new Node")
			}
			w.expectOneWriter("multiccm-aws")
			var listings []cluster.AuditEntry
			for _, read := range w.AuditForTest(t, cluster.AuditQuery{User: standby.User, Resource: "nodes", Reads: true}) {
				if read.Received.After(ending) && (read.Verb == "list" || strings.Contains(read.URI, "sendInitialEvents=true")) {
					listings = append(listings, read)
				}
			}
			// A term begins with one list of the Nodes' metadata, which proves that the cache is current.
			if len(listings) != 1 || listings[0].Verb != "list" {
				t.Errorf("the standby's cache was not warm: %v", listings)
			}
		})
	}
}

// holdAnswersAbout holds EC2's answers about a machine, whose Node it registers.
// It returns once one is held.
func (c *ec2Cloud) holdAnswersAbout(m machine) (release func()) {
	id := []byte(path.Base(m.ProviderID))
	rule := c.proxy.Add(faultproxy.Rule{
		Operation: "DescribeInstances",
		Match:     func(call faultproxy.Call) bool { return bytes.Contains(call.Body, id) },
		Fault:     faultproxy.HangAfter(),
	})
	c.w.join(m.NodeSpec)
	c.w.awaitCount("held answers", 1, rule.Hits)
	return rule.Remove
}

func TestADeposedReplicaStartsNoWriteAndStandsBy(t *testing.T) {
	t.Parallel()
	for name, isolate := range map[string]func(*world, *ccm.CCM, *faultproxy.Relay) (end func()){
		"frozen in the middle of a cloud call": func(w *world, leader *ccm.CCM, _ *faultproxy.Relay) func() {
			w.must(leader.Freeze())
			return func() { w.must(leader.Thaw()) }
		},
		"cut off from the API server alone": func(_ *world, _ *ccm.CCM, relay *faultproxy.Relay) func() {
			relay.BlackHole()
			return relay.Heal
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			aws, relay := w.addEC2("aws", "us-east-1"), faultproxy.NewRelayForTest(t, w.Addr())
			options := w.options(briefLeases()...)
			options.User, options.Via = "deposed", relay.Addr()
			deposed := w.startWith(options)

			// The successor leaves this Node alone, so that a late write would be due, and would succeed.
			waiting := aws.launch()
			waiting.Labels = map[string]string{"waiting": "true"}
			release := aws.holdAnswersAbout(waiting)
			end := isolate(w, deposed, relay)
			successor := w.startAs("successor", "--node-selector=aws=!waiting")
			w.addNode(aws)

			release()
			returned := time.Now()
			end()
			w.awaitMetric(deposed, leadingMetric, "aws", 0)
			w.addNode(aws)
			w.expectSilenceSince(deposed, returned)

			w.must(successor.Stop())
			w.awaitNode(waiting.Name, initializedBy("aws"))
			w.expectOneWriter("multiccm-aws")
		})
	}
}

// expectSilenceSince allows what any standby may send: Events about the shard
// itself, and a bid for the Lease that fails.
func (w *world) expectSilenceSince(replica *ccm.CCM, since time.Time) {
	w.t.Helper()
	for _, write := range w.AuditForTest(w.t, cluster.AuditQuery{User: replica.User}) {
		aboutShard := write.Resource == "events" && write.Namespace == "kube-system"
		failedBid := write.Resource == "leases" && write.Code == http.StatusConflict
		if write.Received.After(since) && !aboutShard && !failedBid {
			w.t.Errorf("a write after the term: %v", write)
		}
	}
}

func TestAHundredTermsLeakNoVCenterSessionOrCollector(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	w.configure("vsphere", vcenter.ConfigWithZones(vsphere.Server))
	vm := vsphere.create(vcenter.VM{Zone: "zone-a"})
	replica := w.start(glacialLeases()...)
	w.awaitNode(w.join(vmNode(vm)), initializedBy("vsphere"))
	awaitCollectors := func(want int) {
		t.Helper()
		w.eventually(fmt.Sprintf("vCenter has %d collectors", want), func(context.Context) error {
			if got := vsphere.Watches(); got != want {
				return fmt.Errorf("it has %d", got)
			}
			return nil
		})
	}
	awaitCollectors(1)
	first, err := replica.Metric(t.Context(), "go_goroutines", nil)
	w.must(err)

	for range 100 {
		w.setHolder("multiccm-vsphere", "rival", time.Now())
		awaitCollectors(0)
		w.setHolder("multiccm-vsphere", "", time.Now())
		awaitCollectors(1)
	}

	w.awaitMetric(replica, termsMetric, "vsphere", 101)
	if logins, _ := vsphere.Logins(); logins != 2 || vsphere.Sessions() != 2 {
		t.Errorf("%d logins and %d sessions, want one for SOAP and one for REST", logins, vsphere.Sessions())
	}
	// The margin is for idle connections. A leak would add one for each term.
	w.eventually("the goroutines are as many as in the first term", func(ctx context.Context) error {
		last, err := replica.Metric(ctx, "go_goroutines", nil)
		if err == nil && last > first+25 {
			err = fmt.Errorf("there were %v and are %v", first, last)
		}
		return err
	})
}
