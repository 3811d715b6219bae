package e2e

import (
	"testing"

	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
)

func (w *world) startStockAWS(lease string) *ccm.CCM {
	w.t.Helper()
	return w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{
		"--cloud-config=" + w.configPath("aws"), "--configure-cloud-routes=false", "--leader-elect-resource-name=" + lease,
		"--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=14s", quickRenewals,
	}})
}

// expectServedBy adds a Node, and checks which of two CCMs initialises it.
func (w *world) expectServedBy(c cloud, active, idle *ccm.CCM) string {
	w.t.Helper()
	name := w.join(c.launch().NodeSpec)
	w.awaitNode(name, tainted(cloudapi.TaintExternalCloudProvider, false), hasAddresses)
	if len(w.nodeWrites(active, name)) == 0 {
		w.t.Errorf("%s did not write to Node %s", active.User, name)
	}
	w.expectUntouched(idle, name)
	return name
}

func TestTheStockAWSCCMAndMulticcmNeverActAtOnce(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, lease string
		spell       func(*world)
	}{
		{"with --cloud-provider", stockLease, func(w *world) {
			w.shardArgs = []string{"--cloud-provider=aws", "--cloud-config=" + w.configPath("aws")}
		}},
		{"with --replace-lease", "renamed-lock", func(w *world) {
			w.shardArgs = append(w.shardArgs, "--replace-lease=aws=renamed-lock")
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			aws := w.addMoto("aws")
			tc.spell(w)
			stock := w.startStockAWS(tc.lease)
			w.awaitLeaseRequests(stock, "update", tc.lease, 1)

			// The way in.
			ours := w.start()
			w.awaitPublished("aws", healthAnnotation, `"waitingForLease":"`+tc.lease+`"`)
			inherited := w.expectServedBy(aws, stock, ours)
			w.must(stock.Stop())
			w.expectServedBy(aws, ours, stock)
			w.awaitNode(inherited, initializedBy("aws"))

			// The way back.
			stock = w.startStockAWS(tc.lease)
			w.awaitLeaseRequests(stock, "get", tc.lease, 3)
			w.expectServedBy(aws, ours, stock)
			w.must(ours.Stop())
			w.expectServedBy(aws, stock, ours)

			w.expectOneWriter(tc.lease)
		})
	}
}
