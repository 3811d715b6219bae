package metrics

import (
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/golden"
)

func TestTheMetricReferenceIsCurrent(t *testing.T) {
	page := "# Metrics\n\n" + golden.Note + "\n\n" +
		"Names that do not begin with `multiccm_` are the stock controllers', with the same meaning and a `shard` label added.\n" +
		"The process also serves the Kubernetes libraries' metrics, such as `workqueue_*`, `rest_client_*` and\n" +
		"`leader_election_master_status`. [Monitoring](../guides/monitoring.md) says how to scrape them.\n\n" +
		golden.Head("Name", "Type", "Labels", "Meaning")
	for _, metric := range Describe() {
		page += golden.Row("`"+metric.Name+"`", metric.Type, strings.Join(metric.Labels, ", "), metric.Help)
	}
	golden.Expect(t, "docs/reference/metrics.md", page)
}

func TestNoLabelGrowsWithTheCluster(t *testing.T) {
	bounded := []string{"shard", "result", "feature", "endpoint", "operation", "state", "reason", "trigger", "outcome", "controller", "child", "pool"}
	for _, metric := range Describe() {
		for _, label := range metric.Labels {
			if !slices.Contains(bounded, label) {
				t.Errorf("%s has the label %s", metric.Name, label)
			}
		}
	}
}
