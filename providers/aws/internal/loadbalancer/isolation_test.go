package loadbalancer

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// hold starts an operation and returns once its first call of an action hangs. release
// lets the call through, and returns the operation's error.
func (f *fixture) hold(action string, op operation) (release func() error) {
	f.t.Helper()
	reached, done := make(chan struct{}), make(chan error, 1)
	rule := f.Proxy.Add(faultproxy.Rule{Operation: action, Count: 1, Fault: func(e faultproxy.Exchange) (*http.Response, error) {
		close(reached)
		response, err := faultproxy.Hang()(e)
		if e.Request.Context().Err() != nil {
			f.t.Errorf("%s hung until it timed out, so the test had to wait for it", action)
		}
		return response, err
	}})
	go func() { done <- op(forReal) }()
	select {
	case <-reached:
	case err := <-done:
		f.t.Fatalf("the operation ended with %v before it called %s", err, action)
	}
	release = sync.OnceValue(func() error {
		rule.Remove()
		return <-done
	})
	f.t.Cleanup(func() { _ = release() })
	return release
}

func TestAHangingCallHoldsUpNoOtherService(t *testing.T) {
	f := newFixture(t)
	serving := newService(1)
	f.just(f.ensuring(serving))
	given := f.newGroup("given")
	for _, test := range []struct {
		action string
		op     operation
	}{
		{"DescribeInstances", f.ensuring(newService(2))},
		{"ApplySecurityGroupsToLoadBalancer", f.ensuring(newService(2, "security-groups", given))},
		{"DeleteLoadBalancer", f.deleting(newService(2, "security-groups", given))},
		{authorize, f.ensuring(newService(3, "type", "nlb"))},
		{"DescribeSecurityGroups", f.retargeting(newService(3, "type", "nlb"))},
		{revoke, f.deleting(newService(3))},
	} {
		f.clock.Step(2 * time.Minute)
		release := f.hold(test.action, test.op)
		f.nodes.Owned = append(f.nodes.Owned[:2:2], f.launch(1)...)
		f.just(f.retargeting(serving))
		f.expectTargets(serving, f.nodes.Owned...)
		f.just(f.ensuring(newService(4)))
		f.just(f.deleting(newService(4)))
		if err := release(); err != nil {
			t.Fatalf("after %s hung: %v", test.action, err)
		}
	}
	f.expectRules(nodeGroup, operatorRule, "all from k8s-elb-"+nameOf(serving))
}

// Both load balancers need the same rules for the shared probe and for ICMP.
func TestConcurrentSyncsKeepSharedRulesRight(t *testing.T) {
	leaving, other := newService(1, "type", "nlb"), newService(2, "type", "nlb")
	f := newFixture(t, sharedProbe)
	complete := func() {
		t.Helper()
		expect(t, "writes for rules that are missing", nil, f.do(f.ensuring(other)))
	}

	t.Log("One comes while the revocation of the other's rules is on its way.")
	f.just(f.ensuring(leaving))
	release := f.hold(revoke, f.deleting(leaving))
	expectRetry(t, f.ensuring(other)(forReal))
	f.succeeds(release())
	f.just(f.ensuring(other))
	complete()
	f.just(f.deleting(other))

	t.Log("One goes after the other has seen the shared rules, and before it has its own.")
	f.just(f.ensuring(leaving))
	release = f.hold(authorize, f.ensuring(other))
	f.just(f.deleting(leaving))
	f.succeeds(release())
	complete()

	t.Log("Both go, and each sees the other's clients.")
	f.just(f.ensuring(leaving))
	release = f.hold(revoke, f.deleting(leaving))
	f.just(f.deleting(other))
	f.succeeds(release())
	f.expectRules(nodeGroup, operatorRule)
}

func TestARestartStaysWithinTheELBBuckets(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	f.restart()
	f.SetLimits(moto.Limits{Clock: f.clock, Throttle: true})
	f.Proxy.ResetCalls()
	for range 12 {
		f.just(f.ensuring(service))
	}
	f.expectNoThrottling()
}

func TestReadsAndWritesTogetherStayWithinTheELBBuckets(t *testing.T) {
	f := newFixture(t)
	f.SetLimits(moto.Limits{Clock: f.clock, Throttle: true})
	f.serve(8, "nlb")
	f.expectNoThrottling()
}

// expectNoThrottling checks that the API of NLBs got more calls than its bucket holds, and throttled none.
func (f *fixture) expectNoThrottling() {
	f.t.Helper()
	calls := slices.DeleteFunc(f.Proxy.Calls(), func(call faultproxy.Call) bool { return !isNetworkAPI(call) })
	if len(calls) <= 40 {
		f.t.Fatalf("%d calls do not empty the bucket", len(calls))
	}
	expect(f.t, "throttled calls", 0, f.Throttled())
}

// An annotation may be removed while no replica leads. Nothing but the load balancer's
// attributes then shows that it was there, so a restart must read them too.
func TestARestartAppliesTheRemovalOfAnAnnotationAtOnce(t *testing.T) {
	const crossZone = "cross-zone-load-balancing-enabled"
	f := newFixture(t)
	services := f.serve(2, "nlb")
	annotate(services[1], crossZone, "true")
	f.just(f.ensuring(services[1]))

	delete(services[1].Annotations, model.Prefix+crossZone)
	f.restart()
	f.Proxy.ResetCalls()
	for _, service := range services {
		f.just(f.ensuring(service))
	}
	expect(t, "writes", []string{"ModifyLoadBalancerAttributes"}, f.written())
}

// serve returns Services that have a load balancer, and show it in their status.
func (f *fixture) serve(count int, kind string) (services []*v1.Service) {
	for i := range count {
		service := newService(i+1, "type", kind)
		service.Status.LoadBalancer = *must(f.balancers.Ensure(f.t.Context(), service, f.nodes, forReal))(f.t)
		services = append(services, service)
	}
	return services
}

func TestARestartAfterAChangeOfNodesSharesItsListings(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		services := f.serve(5, kind)
		f.nodes.Owned = append(f.nodes.Owned[1:], f.launch(1)...)
		f.restart()
		f.Proxy.ResetCalls()
		for _, service := range services {
			f.just(f.ensuring(service))
		}
		expect(t, "listings of the subnets", 1, f.Proxy.Count("DescribeSubnets"))
		for _, service := range services {
			f.expectTargets(service, f.nodes.Owned...)
		}
	})
}

func TestARestartListsOnceForTheSearchForOrphansAndAllServices(t *testing.T) {
	f := newFixture(t)
	f.allow("DescribeTags")
	services := f.serve(3, "nlb")
	f.restart()
	f.Proxy.ResetCalls()
	expect(t, "load balancers", 3, len(must(f.balancers.(providers.Inventory).List(t.Context()))(t)))
	for _, service := range services {
		f.just(f.ensuring(service))
	}
	calls := map[string]int{}
	for _, call := range f.Proxy.Calls() {
		if isNetworkAPI(call) {
			calls[call.Operation]++
		}
	}
	expect(t, "calls", map[string]int{
		"DescribeLoadBalancers": 1, "DescribeTargetGroups": 1, "DescribeTags": 1,
		"DescribeTargetHealth": 3, "DescribeListeners": 3, "DescribeLoadBalancerAttributes": 3,
	}, calls)
}

func TestARestartReadsTheTagsOfTwentyLoadBalancersAtOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		f.allow("DescribeTags")
		services := f.serve(21, kind)
		f.restart()
		f.Proxy.ResetCalls()
		for _, service := range services {
			f.just(f.retargeting(service))
		}
		expect(t, "reads of tags", 2, f.Proxy.Count("DescribeTags"))
	})
}

func TestTagsThatAreReadTogetherSpeakOnlyForTheirOwnLoadBalancer(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		f.allow("DescribeTags")
		theirs := f.serve(1, kind)[0]
		f.clusterID = "a-copy"
		f.restart()
		ours := newService(2, "type", kind)
		f.just(f.ensuring(ours))

		f.restart()
		f.Proxy.ResetCalls()
		f.just(f.retargeting(ours))
		expectFailure(t, f.retargeting(theirs)(forReal), "another cluster")
		expect(t, "reads of tags", 1, f.Proxy.Count("DescribeTags"))
	})
}

func TestANewNodeCostsEachListingOnceForAllServices(t *testing.T) {
	f := newFixture(t)
	var services []*v1.Service
	for i := range 4 {
		service := newService(i + 1)
		if i%2 == 1 {
			annotate(service, "type", "nlb")
		}
		f.just(f.ensuring(service))
		services = append(services, service)
	}
	f.nodes.Owned = append(f.nodes.Owned, f.launch(1)...)
	f.Proxy.ResetCalls()
	for _, service := range services {
		f.just(f.retargeting(service))
		f.expectTargets(service, f.nodes.Owned...)
	}
	expect(t, "calls", map[string]int{
		"DescribeInstances": 1, "DescribeLoadBalancers": 2, "DescribeTargetGroups": 1, "DescribeSubnets": 1, "DescribeSecurityGroups": 1,
		"DescribeTargetHealth": 2, "RegisterTargets": 2, "RegisterInstancesWithLoadBalancer": 2,
	}, f.Proxy.Counts())
}

func isNetworkAPI(call faultproxy.Call) bool { return call.Form.Get("Version") == "2015-12-01" }

func TestClassicNeedsNoOtherELBAPI(t *testing.T) {
	for name, limit := range map[string]func(*fixture){
		"with only its endpoint in reach": func(f *fixture) {
			f.config, _, _ = strings.Cut(f.Config(), `[ServiceOverride "4"]`)
			f.Proxy.Add(faultproxy.Rule{Match: isNetworkAPI, Fault: faultproxy.CutBefore()})
			f.restart()
		},
		"with a policy cut down to it": func(f *fixture) {
			f.Proxy.Add(faultproxy.Rule{Operation: "DescribeTargetGroups", Fault: faultproxy.ELBError(http.StatusForbidden, "AccessDenied", "no")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			empty := f.snapshot()
			limit(f)
			f.SetLimits(moto.Limits{Clock: f.clock, Lag: time.Hour})
			service := newService(1)
			f.just(f.ensuring(service))
			expect(t, "inventory", 1, len(f.inventory()))
			expectRetry(t, f.deleting(service)(forReal))
			f.clock.Step(time.Hour)
			f.just(f.deleting(service))
			expect(t, "account after deletion", empty, f.snapshot())

			// A Service that is known to have an NLB is not taken for deleted.
			service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{Hostname: nameOf(service) + "-1.elb.us-east-1.amazonaws.com"}}
			expectError(t, f.deleting(service)(forReal), "Describe")
			expectError(t, f.deleting(newService(2, "type", "nlb"))(forReal), "Describe")
		})
	}
}

func TestAnOutageOfTheOtherAPIIsNoAbsence(t *testing.T) {
	f := newFixture(t)
	f.just(f.ensuring(newService(1, "type", "nlb")))
	f.restart()
	f.Proxy.Add(faultproxy.Rule{Match: isNetworkAPI, Fault: faultproxy.CutBefore()})
	service := newService(1, "type", "nlb")
	delete(service.Annotations, model.AnnotationType)
	expectError(t, f.ensuring(service)(forReal), "DescribeLoadBalancers")
	expectError(t, f.deleting(service)(forReal), "DescribeLoadBalancers")
}
