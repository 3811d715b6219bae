package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/apiproxy"
	"github.com/multiccm/multiccm/test/harness/ccm"
)

// A successor whose caches have missed some changes would delete a new Node's
// route, take the Node out of the pool, open a narrowed Service to all again, and
// bring back a deleted load balancer.
func TestANewLeaderWithStaleCachesUndoesNothing(t *testing.T) {
	t.Parallel()
	for name, startsLate := range map[string]bool{
		"a standby's watches are held back":          false,
		"a new replica's lists are an old version's": true,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			routed := w.addRoutedMoto()
			account := &balancerCloud{Balancing: must(routed.ForLoadBalancers(t.Context())), w: w, shard: "aws"}
			table := routed.newTable(true)
			args := routeArgs(quickRenewals)
			proxy := apiproxy.NewForTest(t, w.Cluster, apiproxy.Options{})
			startSuccessor := func() *ccm.CCM {
				options := w.options(args...)
				options.User, options.Via = "successor", proxy.Addr()
				return w.startWith(options)
			}

			leader := w.startAs("leader", args...)
			first := account.addRoutedNode("10.244.1.0/24")
			services := w.serve(newService("narrowed", 30010, nil), newService("deleted", 30020, nil))
			narrowed := services[:1]
			account.awaitTargets(services, first.Name)

			var successor *ccm.CCM
			if !startsLate {
				successor = startSuccessor()
				w.must(successor.WaitReady(t.Context()))
			}
			lag := proxy.Rewind(w.lease("multiccm-aws").ResourceVersion, "nodes", "services")
			defer lag.End()

			second := account.addRoutedNode("10.244.2.0/24")
			w.patchService("narrowed", `{"spec":{"loadBalancerSourceRanges":["192.0.2.0/24"]}}`)
			w.deleteServices(services[1])
			account.awaitTargets(narrowed, first.Name, second.Name)
			w.eventually("the Service is no longer open to all", func(context.Context) error {
				return account.admitsOnly(narrowed[0], "192.0.2.0/24")
			})
			w.must(leader.Stop())
			w.forgetEvents()
			account.Proxy.ResetCalls()

			t.Log("The successor wins the Lease and renews it for a while, before its watches catch up.")
			if startsLate {
				successor = startSuccessor()
			}
			w.awaitLeaseRequests(successor, "update", "multiccm-aws", 25)
			if lag.HeldWatches() == 0 {
				t.Error("no watch was held back")
			}
			lag.End()

			w.awaitServiceEvents(narrowed, reasonEnsured)
			routed.awaitResync()
			routed.awaitRoutes(table, routeTargets{"10.244.1.0/24": first.Name, "10.244.2.0/24": second.Name})
			account.expectNoWrites("after the change of leader")
		})
	}
}

// addRoutedNode returns a new Node once a running replica has routed its podCIDR.
func (c *balancerCloud) addRoutedNode(podCIDR string) *v1.Node {
	c.w.t.Helper()
	spec := c.launchNodes(1)[0]
	spec.PodCIDRs = []string{podCIDR}
	return c.w.awaitNode(c.w.join(spec), networkCondition(v1.ConditionFalse, "RouteCreated"))
}

// admitsOnly returns an error unless every rule of a Classic load balancer's group has the source.
func (c *balancerCloud) admitsOnly(service *v1.Service, source string) error {
	c.w.t.Helper()
	rules := 0
	for _, line := range c.snapshot()["security-group/k8s-elb-"+balancerName(service)] {
		if !strings.HasPrefix(line, "ingress=") {
			continue
		}
		rules++
		if !strings.Contains(line, source) {
			return errors.New("its group has " + line)
		}
	}
	if rules == 0 {
		return errors.New("its group has no rule")
	}
	return nil
}
