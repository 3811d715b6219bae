package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func planOf(dryRun *ccm.CCM) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(dryRun.Stdout()), "\n")))
}

// changesOf returns what a replica has logged as done, in the form of a plan.
func changesOf(replica *ccm.CCM) (changes []string) {
	for _, line := range replica.Grep(`"Made a change"`) {
		if strings.Contains(line, "write the load balancer's address") {
			continue // A dry run cannot know it.
		}
		field := func(key string) string {
			return must(strconv.Unquote(regexp.MustCompile(` ` + key + `=("(?:[^"\\]|\\.)*")`).FindStringSubmatch(line)[1]))
		}
		changes = append(changes, fmt.Sprintf("%s %s: would %s", field("shard"), field("for"), field("change")))
	}
	slices.Sort(changes)
	return slices.Compact(changes)
}

func TestADryRunWritesNothingAndItsPlanIsWhatARealRunDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	routed, vsphere := w.addRoutedMoto(), w.addVCenter("vsphere")
	aws := &balancerCloud{Balancing: must(routed.ForLoadBalancers(t.Context())), w: w, shard: "aws"}
	table := routed.newTable(true)

	specs := aws.launchNodes(2)
	for i := range specs {
		specs[i].PodCIDRs = []string{fmt.Sprintf("10.244.%d.0/24", i)}
		w.join(specs[i])
	}
	routed.addRoutes(table, routeTargets{"10.244.9.0/24": specs[0].Name})
	joining, stopped, dead := vsphere.launch(), vsphere.launch(), routed.launch()
	joining.ProviderID = ""
	stopped.Uninitialized, stopped.NotReady, dead.NotReady = false, true, true
	stopped.stop()
	dead.terminate()
	for _, spec := range []cluster.NodeSpec{joining.NodeSpec, stopped.NodeSpec, dead.NodeSpec, {Name: "hollow", ProviderID: "kubemark://hollow", NotReady: true}} {
		w.join(spec)
	}
	services := w.createServices(bothKinds()...)
	args := []string{"--cluster-cidr=10.244.0.0/16", "--default-load-balancer=aws", "--controllers=*,tagging", "--tags=team=a", "--resources=instance"}

	routed.Proxy.ResetCalls()
	dryRun := w.startAs("dry-run", append(args, "--dry-run")...)
	for _, line := range [][]string{
		{"vsphere node/" + joining.Name, "set providerID", "remove taint"},
		{"vsphere node/" + stopped.Name, "add taint node.cloudprovider.kubernetes.io/shutdown"},
		{"aws node/" + dead.Name, "would delete the Node"},
		{"aws route/10.244.9.0/24", "would delete"},
		{"aws node/" + specs[0].Name, "NetworkUnavailable=False"}, {"aws node/" + specs[1].Name, "NetworkUnavailable=False"},
		{"aws service/default/classic", "would create"}, {"aws service/default/network", "would create"},
	} {
		w.eventually(fmt.Sprintf("the plan has %q", line), func(context.Context) error {
			if len(dryRun.Grep(line...)) == 0 {
				return fmt.Errorf("it is:\n%s", dryRun.Stdout())
			}
			return nil
		})
	}
	w.awaitCount("load balancers planned to the end", 2, func() int { return len(dryRun.Grep("Ensured the load balancer")) })
	w.awaitCount("tagged Nodes", 2, func() int { return len(dryRun.Grep("would set label k8s.io/cloud-provider-aws")) })
	w.must(dryRun.Stop())
	for _, write := range w.AuditForTest(t, cluster.AuditQuery{User: dryRun.User}) {
		t.Errorf("the dry run wrote: %v", write)
	}
	if changes := routed.changes(); len(changes) > 0 {
		t.Errorf("the dry run changed the account: %q", changes)
	}

	replica := w.start(append(args, "--v=3")...)
	w.awaitServed(services...)
	w.eventually("the real run has done what was planned", func(context.Context) error {
		// A Node is marked as unrouted only if its route takes long, which no plan can foresee.
		done := slices.DeleteFunc(changesOf(replica), func(line string) bool { return strings.HasSuffix(line, "NetworkUnavailable=True") })
		if diff := cmp.Diff(planOf(dryRun), done); diff != "" {
			return fmt.Errorf("-planned +done:\n%s", diff)
		}
		return nil
	})
	if lines := slices.Concat(dryRun.Grep("hollow"), replica.Grep("hollow")); len(lines) > 0 {
		t.Errorf("a foreign Node is in the output: %q", lines)
	}
}
