package loadbalancer

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

func (f *fixture) newTaggedGroup(name string) string {
	id := f.newGroup(name)
	must(f.EC2.CreateTags(f.t.Context(), &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: aws.String(f.ClusterTag()), Value: aws.String("owned")}}}))(f.t)
	return id
}

func TestTargetsAndRulesFollowTheNodesOfAFaultyService(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		service := newService(1, "type", kind)
		service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"}
		f.just(f.ensuring(service))
		rules := map[string][]string{
			"classic": {"all from k8s-elb-" + nameOf(service)},
			"nlb": {
				"tcp 30001-30001 from 10.1.0.0/16 kubernetes.io/rule/nlb/client=" + nameOf(service), "icmp 3-4 from 10.1.0.0/16 kubernetes.io/rule/nlb/mtu",
				"tcp 30001-30001 from 10.0.128.0/24 kubernetes.io/rule/nlb/health=" + nameOf(service), "tcp 30001-30001 from 10.0.129.0/24 kubernetes.io/rule/nlb/health=" + nameOf(service),
			},
		}[kind]

		annotate(service, "healthcheck-interval", "often", "target-node-labels", "pool=web")
		service.Spec.LoadBalancerSourceRanges, service.Spec.Ports[0].NodePort = nil, 31000
		joined := f.launch(1, f.newTaggedGroup("web"))
		untagged := must(f.Launch(t.Context(), moto.InstanceOptions{Untagged: true}))(t)
		others := []providers.Target{{Node: untagged.Node(), ID: untagged.ID}, {Node: untagged.Node(), ID: "fargate-10.0.0.9"}}
		for _, node := range slices.Concat(joined, others) {
			node.Node.Labels = map[string]string{"pool": "web"}
		}
		f.nodes.Owned = slices.Concat(f.nodes.Owned, joined, others)

		f.do(f.retargeting(service))
		f.expectTargets(service, joined...)
		f.expectRules("security-group/web", rules...)
		f.expectRules(nodeGroup, operatorRule)
	})
}

func TestDoubtRemovesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		service, nodes := newService(1, "type", kind), f.nodes.Owned
		f.just(f.ensuring(service))

		f.nodes = providers.Targets{Undecided: slices.Concat(nodes, f.launch(1, f.newTaggedGroup("strangers")))}
		expect(t, "writes while Nodes are undecided", nil, f.do(f.ensuring(service)))
		annotate(service, "healthcheck-interval", "20") // Replaces a target group.
		f.do(f.ensuring(service))
		f.expectTargets(service, nodes...)

		f.nodes = providers.Targets{Owned: nodes}
		f.clock.Step(2 * time.Minute)
		rule := f.Proxy.Add(faultproxy.Rule{Operation: "DescribeInstances", Fault: faultproxy.Reply(http.StatusOK, "text/xml", "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>")})
		expect(t, "writes while EC2 shows no instance", nil, f.do(f.ensuring(service)))
		rule.Remove()

		f.clock.Step(2 * time.Minute)
		f.Proxy.Add(faultproxy.Rule{Operation: "DescribeInstances", Fault: moto.Failure()})
		expectError(t, f.ensuring(service)(forReal), "InjectedFailure")
		expectError(t, f.retargeting(service)(forReal), "InjectedFailure")
		expect(t, "writes while lookups fail", nil, f.written())

		f.nodes.Owned = nodes[:1]
		expectError(t, f.retargeting(service)(forReal), "InjectedFailure")
		expect(t, "number of writes for a Node that left", 1, len(f.written()))
		f.expectTargets(service, nodes[0])
	})
}

func TestAnInstanceThatEC2DoesNotShowIsAwaitedForAWhile(t *testing.T) {
	f := newFixture(t)
	service, seen := newService(1), f.nodes.Owned
	f.nodes.Owned = append(slices.Clone(seen), providers.Target{Node: seen[0].Node, ID: "i-0123456789abcdef0"})
	status, err := f.balancers.Ensure(t.Context(), service, f.nodes, forReal)
	expectRetry(t, err)
	expect(t, "ingresses", 1, len(status.Ingress))
	f.expectTargets(service, seen...)
	f.clock.Step(6 * time.Minute)
	f.just(f.ensuring(service))
}

func TestInstancesAreLookedUpByIDInBatches(t *testing.T) {
	f := newFixture(t)
	for i := range 399 {
		f.nodes.Undecided = append(f.nodes.Undecided, providers.Target{Node: f.nodes.Owned[0].Node, ID: fmt.Sprintf("i-%017x", i)})
	}
	f.just(f.ensuring(newService(1)))
	calls := f.Proxy.Calls("DescribeInstances")
	expect(t, "lookups of 401 instances", 3, len(calls))
	for _, call := range calls {
		expect(t, "filter", "instance-id", call.Form.Get("Filter.1.Name"))
	}
}

func TestAStoppedInstanceKeepsNoOtherOut(t *testing.T) {
	f := newFixture(t)
	f.nodes.Owned = append(f.nodes.Owned, f.launch(2)...)
	first, second := newService(1, "type", "nlb"), newService(2, "type", "nlb")
	f.just(f.ensuring(first))
	if err := f.Stop(t.Context(), f.nodes.Owned[0].ID); err != nil {
		t.Fatal(err)
	}

	// The cache still has it running.
	f.just(f.ensuring(second))
	f.expectTargets(second, f.nodes.Owned[1:]...)

	f.clock.Step(time.Minute)
	expect(t, "writes where it is no target", nil, f.do(f.ensuring(second)))
	expect(t, "writes where it is one", nil, f.do(f.ensuring(first)))
}

func TestAnInstanceWithTwoTaggedGroupsKeepsNoOtherOut(t *testing.T) {
	f := newFixture(t)
	unclear := f.launch(1, f.newTaggedGroup("one"), f.newTaggedGroup("two"))
	f.nodes.Owned = append(f.nodes.Owned, unclear...)
	service := newService(1)
	expectError(t, f.ensuring(service)(forReal), "cannot tell which security group of "+unclear[0].ID)
	f.expectRules(nodeGroup, operatorRule, "all from k8s-elb-"+nameOf(service))
}

func TestSharedRulesStayUntilTheirLastUserGoes(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t, sharedProbe)
		f.global = append(f.global, "ElbSecurityGroup = "+f.newGroup("shared"))
		f.restart()
		empty := f.snapshot()
		together := func(ops ...operation) {
			var running sync.WaitGroup
			for _, op := range ops {
				running.Go(func() {
					if err := op(forReal); err != nil {
						t.Error(err)
					}
				})
			}
			running.Wait()
		}
		a, b, c, d := newService(1, "type", kind), newService(2, "type", kind), newService(3, "type", kind), newService(4, "type", kind)
		f.just(f.ensuring(a))
		f.Proxy.ResetCalls()
		together(f.ensuring(b), f.ensuring(c), f.ensuring(d))
		expect(t, "further lookups of instances", 0, f.Proxy.Count("DescribeInstances"))

		f.do(f.deleting(a))
		f.do(f.deleting(b))
		expect(t, "writes for a Service that stays", nil, f.do(f.ensuring(c)))
		together(f.deleting(c), f.deleting(d))
		expect(t, "account after deletion", empty, f.snapshot())
	})
}

func TestARuleThatInstancesRelyOnStays(t *testing.T) {
	f := newFixture(t)
	admins := f.newGroup("admins")
	f.launch(1, admins)
	service := newService(1, "security-groups", admins)
	f.just(f.ensuring(service))
	f.do(f.deleting(service))
	f.expectRules(nodeGroup, operatorRule, "all from admins")
}

func TestNodeGroupsCanBeLeftAlone(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t, "DisableSecurityGroupIngress = true")
		service := newService(1, "type", kind)
		f.just(f.ensuring(service))
		f.expectTargets(service, f.nodes.Owned...)
		f.expectRules(nodeGroup, operatorRule)
	})
}

func TestNodesThatLostTheirProviderIDKeepTheirTargets(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		hosts := must(f.LaunchNodes(t.Context(), 4))(t)
		var nodes []providers.Target
		for _, host := range hosts {
			nodes = append(nodes, providers.Target{Node: host.Node(), ID: host.ID})
		}
		f.nodes.Owned = nodes
		service := newService(1, "type", kind)
		f.just(f.ensuring(service))
		unidentified := func(name string, addresses ...v1.NodeAddress) providers.Target {
			return providers.Target{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1.NodeStatus{Addresses: addresses}}}
		}

		f.nodes = providers.Targets{Undecided: []providers.Target{unidentified("worker-1")}}
		expect(t, "writes while no Node can be recognised", nil, f.warned(service, "without a providerID, such as worker-1"))

		shortName, _, _ := strings.Cut(hosts[1].PrivateDNSName, ".")
		f.nodes.Undecided = []providers.Target{
			unidentified("worker-1", v1.NodeAddress{Type: v1.NodeInternalIP, Address: hosts[0].PrivateIP}), unidentified(shortName), unidentified(hosts[2].ID + ".corp.example"),
		}
		f.do(f.retargeting(service))
		f.expectTargets(service, nodes[:3]...)
		expect(t, "writes of a full sync", nil, f.do(f.ensuring(service)))

		f.nodes.Undecided = nil
		f.do(f.retargeting(service))
		f.expectTargets(service)
	})
}

func TestATargetStaysThoughItsInstanceLosesItsTagOrTheSelectorIsMistyped(t *testing.T) {
	f := newFixture(t)
	service, nodes := newService(1), f.nodes.Owned
	f.just(f.ensuring(service))
	mistyped := newService(1, "target-node-labels", "pool: web")
	expect(t, "writes for a mistyped selector", nil, f.do(f.retargeting(mistyped)))

	must(f.EC2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{nodes[0].ID, nodes[1].ID}, Tags: []types.Tag{{Key: aws.String(f.ClusterTag())}}}))(t)
	f.clock.Step(2 * time.Minute)
	expect(t, "writes without the tag", nil, f.warned(service, "cannot be registered", f.ClusterTag()))
}

func TestARefusedTargetThatRunsIsAFailure(t *testing.T) {
	f := newFixture(t)
	f.Proxy.Add(faultproxy.Rule{Operation: "RegisterTargets", Fault: faultproxy.ELBError(http.StatusBadRequest, "InvalidTarget", "The instance type is not supported")})
	f.warned(newService(1, "type", "nlb"), f.nodes.Owned[0].ID, "The instance type is not supported")
}

func TestANodeBecomesATargetWhileAnotherZoneIsDown(t *testing.T) {
	f := newFixture(t)
	impaired := must(f.Launch(t.Context(), moto.InstanceOptions{Zone: "us-east-1b"}))(t)
	f.nodes.Owned = append(f.nodes.Owned, providers.Target{Node: impaired.Node(), ID: impaired.ID})
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))

	f.clock.Step(2 * time.Minute)
	f.Proxy.Add(faultproxy.Rule{
		Operation: "DescribeInstances",
		Match: func(call faultproxy.Call) bool {
			return !call.Form.Has("InstanceId.1") || strings.Contains(string(call.Body), impaired.ID)
		},
		Fault: faultproxy.EC2Error(http.StatusServiceUnavailable, "Unavailable", "A zone does not answer."),
	})
	for _, sync := range []operation{f.retargeting(service), f.ensuring(service)} {
		f.nodes.Owned = append(f.nodes.Owned, f.launch(1)...)
		expectError(t, sync(forReal), "A zone does not answer")
		f.expectTargets(service, f.nodes.Owned...)
	}
}

func TestOnlyTheSelectorsLabelsMatter(t *testing.T) {
	user := New(nil, config.LoadBalancers{}, providers.Options{}).(providers.NodeLabelUser)
	expect(t, "labels without a selector", nil, user.NodeLabels(newService(1)))
	expect(t, "labels of an invalid Service", []string{"gpu", "pool"}, user.NodeLabels(newService(1, "target-node-labels", "pool=web, gpu", "subnets", "")))
}

func TestANodeThatReturnsWhileItDrainsIsRegisteredAgain(t *testing.T) {
	f := newFixture(t)
	f.SetLimits(moto.Limits{Clock: f.clock, Lag: time.Hour})
	service, nodes := newService(1, "type", "nlb"), f.nodes.Owned
	f.just(f.ensuring(service))
	f.nodes.Owned = nodes[:1]
	expect(t, "writes", []string{"DeregisterTargets"}, f.do(f.retargeting(service)))
	f.expectTargets(service, nodes...) // It is still listed.
	f.nodes.Owned = nodes
	expect(t, "writes", []string{"RegisterTargets"}, f.do(f.retargeting(service)))
}
