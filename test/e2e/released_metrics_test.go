package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/released"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestReleasedMetricsAreServedWithTheirTypesAndLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Some metrics have no series until there is a disabled feature, a pass over the routes or a deletion.
	vsphere, nsx := w.addVSphereWithNSX()
	w.configure("vsphere", vcenter.Config(vsphere.Server)+strings.Replace(nsx.Config(), "SMALL", "TINY", 1))
	replica := w.start(routeArgs()...)
	vm := w.addNode(vsphere)
	vm.terminate()
	w.setReady(false, vm.Name)
	w.awaitDeleted(vm.Name)

	released.ForEach(t, func(t *testing.T, release released.Release) {
		rows := released.Rows(t, release.File(t, "docs/reference/metrics.md"))
		cluster.Eventually(t, "every documented metric is served", func(ctx context.Context) error {
			served, err := replica.MetricFamilies(ctx)
			for _, row := range rows {
				name := row[0]
				want := ccm.MetricFamily{Type: row[1], Labels: slices.Sorted(strings.SplitSeq(row[2], ", "))}
				if got := served[name]; got.Type != want.Type || !slices.Equal(got.Labels, want.Labels) {
					err = errors.Join(err, fmt.Errorf("%s is %+v, want %+v", name, got, want))
				}
			}
			// The page names these groups of the Kubernetes libraries' metrics in its text.
			for _, name := range []string{"workqueue_depth", "rest_client_requests_total", "leader_election_master_status"} {
				if served[name].Type == "" {
					err = errors.Join(err, fmt.Errorf("%s is missing", name))
				}
			}
			return err
		})
	})
}
