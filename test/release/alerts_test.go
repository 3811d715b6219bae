package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Series are in promtool's notation, with one sample a minute, and are evaluated at minute 20.
const (
	on      = "1x20"
	off     = "0x20"
	nowOn   = "0x17 1x2"
	nowOff  = "1x17 0x2"
	stopped = "1x5 stale"
)

// series maps a metric and its labels to its values.
type series map[string]string

func of(replica, metric string, labels ...string) string {
	return fmt.Sprintf(`multiccm_%s{namespace=%q,job=%q,instance=%q,%s}`, metric, namespace, fullName, replica, strings.Join(labels, ","))
}

func ofOtherRelease(metric, shard string) string {
	return fmt.Sprintf(`multiccm_%s{namespace="other",job=%q,%s}`, metric, fullName, shard)
}

const (
	aws, vsphere = `shard="aws"`, `shard="vsphere"`
	east, west   = `endpoint="east"`, `endpoint="west"`
	waiting      = `state="waiting"`
	services     = `controller="service"`
	routes       = `feature="routes"`
)

// healthy has two shards, which replica a leads while b stands by.
func healthy() series {
	all := series{}
	for _, shard := range []string{aws, vsphere} {
		maps.Copy(all, series{
			of("a", "shard_leading", shard):            on,
			of("b", "shard_leading", shard):            off,
			of("a", "nodes", shard, waiting):           off,
			of("a", "nodes", shard, `state="running"`): "50x20",
		})
		for _, replica := range []string{"a", "b"} {
			maps.Copy(all, series{
				of(replica, "deletion_brake", shard):     off,
				of(replica, "shard_config_valid", shard): on,
				of(replica, "endpoint_up", shard, east):  on,
				of(replica, "endpoint_up", shard, west):  on,
			})
		}
	}
	return all
}

func everyReplicaGone() series {
	gone := series{ofOtherRelease("shard_leading", `shard="oci"`): on}
	for name := range healthy() {
		gone[name] = stopped
	}
	return gone
}

// scenario changes the healthy series. Its alert, if any, is then the only one to fire.
type scenario struct {
	changes series
	alert   string
	labels  []string
}

func scenarios() map[string]scenario {
	return map[string]scenario{
		"all is well":           {},
		"every replica is gone": {everyReplicaGone(), "MulticcmAbsent", nil},
		"another release is in trouble": {changes: series{
			ofOtherRelease("shard_leading", `shard="oci"`):           off,
			ofOtherRelease("deletion_brake", aws):                    on,
			ofOtherRelease("nodes", aws+","+waiting):                 on,
			ofOtherRelease("endpoint_up", aws+","+east):              off,
			ofOtherRelease("shard_config_valid", aws):                off,
			ofOtherRelease("shard_feature_disabled", aws+","+routes): on,
		}},

		"one shard has only standbys": {series{of("a", "shard_leading", aws): off}, "MulticcmNoLeaseHolder", []string{aws}},
		"the holder died and nobody took over": {
			series{of("a", "shard_leading", aws): stopped}, "MulticcmNoLeaseHolder", []string{aws},
		},
		"the holder died and the standby took over": {
			changes: series{of("a", "shard_leading", aws): stopped, of("b", "shard_leading", aws): "0x6 1x13"},
		},
		"the Lease has only just been lost": {changes: series{of("a", "shard_leading", aws): nowOff}},
		"another release holds the Lease":   {changes: series{of("a", "shard_leading", aws): off, ofOtherRelease("shard_leading", aws): on}},

		"the brake holds":                 {series{of("a", "deletion_brake", aws): on}, "MulticcmDeletionBrakeEngaged", []string{aws}},
		"the brake has only just engaged": {changes: series{of("a", "deletion_brake", aws): nowOn}},
		"the brake has been released":     {changes: series{of("a", "deletion_brake", aws): nowOff}},

		"Nodes wait":             {series{of("a", "nodes", aws, waiting): "3x20"}, "MulticcmNodesWaiting", []string{aws}},
		"Nodes have just joined": {changes: series{of("a", "nodes", aws, waiting): nowOn}},
		"Nodes wait across a failover": {
			series{of("a", "nodes", aws, waiting): "3x16 stale", of("b", "nodes", aws, waiting): "_x17 3x3"}, "MulticcmNodesWaiting", []string{aws},
		},

		"one endpoint of two fails": {
			series{of("a", "endpoint_up", vsphere, west): off, of("b", "endpoint_up", vsphere, west): off},
			"MulticcmBackendFailing", []string{vsphere, west},
		},
		"only the standby is rejected":     {series{of("b", "endpoint_up", aws, east): off}, "MulticcmBackendFailing", []string{aws, east}},
		"an endpoint has only just failed": {changes: series{of("a", "endpoint_up", aws, east): nowOff}},

		"one replica has an invalid file": {series{of("b", "shard_config_valid", aws): off}, "MulticcmConfigInvalid", []string{aws}},
		"a file has only just broken":     {changes: series{of("b", "shard_config_valid", aws): nowOff}},

		"a Service keeps failing": {
			series{of("a", "problems", aws, services, `reason="SyncLoadBalancerFailed"`): on}, "MulticcmControllerFailing", []string{aws, services},
		},
		"a Service has only just failed": {changes: series{of("a", "problems", aws, services, `reason="SyncLoadBalancerFailed"`): nowOn}},
		"a load balancer is being made":  {changes: series{of("a", "problems", aws, services, `reason="Waiting"`): on}},

		"a stock CCM keeps exiting": {
			series{of("a", "stock_ccm_restarts_total", aws, `child="nodes"`): "0+1x20"}, "MulticcmStockCCMExiting", []string{aws, `child="nodes"`},
		},
		"it has exited once": {changes: series{of("a", "stock_ccm_restarts_total", aws, `child="nodes"`): nowOn}},

		"a feature is off":      {series{of("a", "shard_feature_disabled", aws, routes): on}, "MulticcmFeatureDisabled", []string{aws, routes}},
		"a feature is on again": {changes: series{of("a", "shard_feature_disabled", aws, routes): "1x15 stale"}},
	}
}

// promtoolTest returns a file for promtool test rules. It asks for all firing
// alerts at once, so that each scenario also shows the others to be silent.
func (s scenario) promtoolTest(rulesPath string) string {
	inputs := healthy()
	maps.Copy(inputs, s.changes)
	var lines, want string
	for name, values := range inputs {
		lines += fmt.Sprintf("  - {series: %q, values: %q}\n", name, values)
	}
	if s.alert != "" {
		labels := fmt.Sprintf(`{alertname=%q,namespace=%q,job=%q,%s}`, s.alert, namespace, fullName, strings.Join(s.labels, ","))
		want = fmt.Sprintf("{labels: %q, value: 1}", labels)
	}
	return fmt.Sprintf(`rule_files: [%q]
tests:
- interval: 1m
  input_series:
%s  promql_expr_test:
  - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
    eval_time: 20m
    exp_samples: [%s]
`, rulesPath, lines, want)
}

func TestAlertsFireWhenTheyShouldAndOnlyThen(t *testing.T) {
	rules, path := renderRules(t)
	for name, s := range scenarios() {
		rules = slices.DeleteFunc(rules, func(r rule) bool { return r.Alert == s.alert })
		t.Run(name, func(t *testing.T) {
			run(t, "promtool", "test", "rules", writeFile(t, []byte(s.promtoolTest(path))))
		})
	}
	for _, r := range rules {
		t.Errorf("no scenario makes %s fire", r.Alert)
	}
}
