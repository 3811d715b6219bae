package loadbalancer

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	v2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

func (f *fixture) inventory() []providers.LoadBalancer {
	f.t.Helper()
	return must(f.balancers.(providers.Inventory).List(f.t.Context()))(f.t)
}

// sweep deletes what is proven, as the controller does once the Services are gone.
func (f *fixture) sweep() {
	f.t.Helper()
	for _, lb := range f.inventory() {
		if lb.Proven {
			f.just(f.deleting(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: lb.Service.Namespace, Name: lb.Service.Name, UID: lb.UID}}))
		}
	}
}

// landLate makes a call take effect after its Service was deleted and its sender replaced.
func (f *fixture) landLate(action string, service *v1.Service) {
	f.t.Helper()
	rule := f.Proxy.Add(faultproxy.Rule{Operation: action, Fault: moto.Failure()})
	f.Proxy.ResetCalls()
	expectError(f.t, f.ensuring(service)(forReal), "InjectedFailure")
	rule.Remove()
	call := f.Proxy.Calls(action)[0]
	f.restart()
	f.just(f.deleting(service))
	f.succeeds(f.Replay(f.t.Context(), call))
}

func TestWhatALateCallLeavesIsSwept(t *testing.T) {
	for _, test := range []struct{ kind, global, action string }{
		{"nlb", "", "CreateLoadBalancer"},
		{"nlb", "", "CreateTargetGroup"},
		{"nlb", managedMode, "CreateSecurityGroup"},
		{"classic", "", "CreateSecurityGroup"},
		{"classic", "ElbSecurityGroup", "CreateLoadBalancer"},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			f := newFixture(t)
			f.global = []string{test.global}
			if test.global == "ElbSecurityGroup" {
				f.global[0] += " = " + f.newGroup("shared")
			}
			f.restart()
			empty := f.snapshot()
			service := newService(1, "type", test.kind)
			service.UID = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
			f.landLate(test.action, service)

			expect(t, "proven by the process that deleted the Service", true, f.inventory()[0].Proven)

			// The stock policy can read only the tags of security groups.
			f.restart()
			found := f.inventory()
			expect(t, "number found under the stock policy", 1, len(found))
			expect(t, "proven under the stock policy", test.action == "CreateSecurityGroup", found[0].Proven)

			f.allow("DescribeTags")
			found = f.inventory()
			expect(t, "has an address", test.action == "CreateLoadBalancer", len(found[0].Addresses) == 1)
			found[0].Addresses = nil
			expect(t, "inventory", []providers.LoadBalancer{
				{Name: nameOf(service), Service: types.NamespacedName{Namespace: "shop", Name: "web1"}, UID: service.UID, Proven: true},
			}, found)
			f.sweep()
			expect(t, "account after the sweep", empty, f.snapshot())
			expect(t, "inventory after the sweep", nil, f.inventory())
		})
	}
}

func TestALateRuleIsSweptIfItsTagsCanBeRead(t *testing.T) {
	f := newFixture(t)
	empty := f.snapshot()
	service := newService(1, "type", "nlb")
	f.landLate(authorize, service)
	f.restart()
	expect(t, "inventory under the stock policy", []providers.LoadBalancer{{Name: nameOf(service)}}, f.inventory())

	f.allow("DescribeSecurityGroupRules")
	own := f.clusterID
	f.clusterID = "a-copy"
	f.restart()
	expect(t, "another cluster's inventory", []providers.LoadBalancer{{Name: nameOf(service)}}, f.inventory())

	f.clusterID = own
	f.restart()
	f.sweep()
	expect(t, "account after the sweep", empty, f.snapshot())
}

func TestAPolicyNeedNotAllowTagsOnRules(t *testing.T) {
	f := newFixture(t)
	tagged := f.Proxy.Add(faultproxy.Rule{
		Operation: authorize,
		Match:     func(call faultproxy.Call) bool { return call.Form.Has("TagSpecification.1.ResourceType") },
		Fault:     faultproxy.EC2Error(http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform ec2:CreateTags."),
	})
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	expect(t, "refused requests", 1, tagged.Hits())
	expect(t, "writes of the next sync", nil, f.do(f.ensuring(service)))
}

func TestLateCallsAreSweptUnderTheStockPolicy(t *testing.T) {
	f := newFixture(t)
	empty := f.snapshot()
	for i, action := range []string{"CreateLoadBalancer", "CreateTargetGroup", authorize} {
		f.landLate(action, newService(i, "type", "nlb"))
		expect(t, "number found after a late "+action, 1, len(f.inventory()))
		f.sweep()
		expect(t, "account after a late "+action, empty, f.snapshot())
	}

	service := newService(3, "type", "nlb")
	f.landLate(authorize, service)
	f.clock.Step(deletedTTL + time.Second)
	expect(t, "a rule that nothing proves", []providers.LoadBalancer{{Name: nameOf(service)}}, f.inventory())
}

func TestALoadBalancerThatServesIsNoLateArrival(t *testing.T) {
	f := newFixture(t)
	service, original := newService(1, "type", "nlb"), f.balancers
	f.just(f.deleting(service))
	f.clusterID = "a-copy"
	f.restart()
	f.just(f.ensuring(service))
	f.balancers = original
	expect(t, "proven", false, f.inventory()[0].Proven)
}

func TestDeletionNeedsAUID(t *testing.T) {
	service := newService(1)
	service.UID = ""
	expectFailure(t, New(nil, config.LoadBalancers{}, providers.Options{}).Delete(t.Context(), service, forReal), "no UID")
}

func TestWholeLoadBalancersAreSweptWithoutTheirAnnotations(t *testing.T) {
	f := newFixture(t, managedMode)
	// The group that the Nodes admit is the first named, and not the first in order of ID.
	a, b := f.newGroup("one"), f.newGroup("two")
	empty := f.snapshot()
	for i, annotations := range [][]string{
		{}, {"extra-security-groups", f.NodeGroup}, {"security-groups", max(a, b) + "," + min(a, b)}, {"type", "nlb", "healthcheck-port", "10254"},
	} {
		f.just(f.ensuring(newService(i+1, annotations...)))
	}
	f.clusterName = "renamed"
	f.restart()
	f.SetLimits(moto.Limits{PageSize: 2})
	expect(t, "number found under the stock policy", 4, len(f.inventory()))
	f.sweep()
	expect(t, "left under the stock policy", nameOf(newService(3)), f.inventory()[0].Name)

	f.allow("DescribeTags")
	f.sweep()
	f.SetLimits(moto.Limits{})
	expect(t, "account after the sweep", empty, f.snapshot())
}

func TestTheInventoryReadsTagsInBatches(t *testing.T) {
	f := newFixture(t)
	f.allow("DescribeTags")
	for i := range 25 {
		must(f.Network.CreateLoadBalancer(t.Context(), &elbv2.CreateLoadBalancerInput{
			Name: aws.String(nameOf(newService(i))), Type: v2types.LoadBalancerTypeEnumNetwork, Subnets: []string{f.Subnet},
			Tags: []v2types.Tag{{Key: aws.String(f.ClusterTag()), Value: aws.String("owned")}, {Key: aws.String(model.ServiceTag), Value: aws.String("shop/old")}},
		}))(t)
	}
	f.Proxy.ResetCalls()
	found := f.inventory()
	expect(t, "calls", map[string]int{"DescribeLoadBalancers": 2, "DescribeTargetGroups": 1, "DescribeSecurityGroups": 1, "DescribeTags": 2}, f.Proxy.Counts())
	expect(t, "number found", 25, len(found))
	found[0].Addresses = nil
	expect(t, "one that the stock CCM made", providers.LoadBalancer{Name: nameOf(newService(0)), Service: types.NamespacedName{Namespace: "shop", Name: "old"}}, found[0])
}

func TestAnotherClustersResourcesAreLeftAlone(t *testing.T) {
	for _, test := range []struct{ kind, canRead string }{{"classic", "security groups only"}, {"classic", "DescribeTags"}, {"nlb", "DescribeTags"}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			f := newFixture(t)
			f.allow(test.canRead)
			service := newService(1, "type", test.kind)
			f.just(f.ensuring(service))
			// Only its target group is left of this one, and a namesake would take it for its own.
			detached := newService(2, "type", "nlb")
			if test.kind == "nlb" {
				f.landLate("CreateTargetGroup", detached)
			}

			f.clusterID, f.nodes.Owned = "a-copy", f.nodes.Owned[:1]
			f.restart()
			f.written()
			expect(t, "inventory", nil, f.inventory())
			expect(t, "exists", false, must(f.balancers.Exists(t.Context(), service))(t))
			expectFailure(t, f.ensuring(service)(forReal), "another cluster", model.ClusterUIDTag)
			expectFailure(t, f.retargeting(service)(forReal), "another cluster")
			f.just(f.deleting(service))
			if test.kind == "nlb" {
				expectFailure(t, f.ensuring(detached)(forReal), "is not this load balancer's")
				f.just(f.deleting(detached))
			}
			expect(t, "writes", nil, f.written())
		})
	}
}

func TestWithoutAClusterIDNothingIsProvenAndAllIsServed(t *testing.T) {
	f := newFixture(t)
	f.just(f.ensuring(newService(1)))
	f.clusterID = ""
	f.restart()
	expect(t, "writes", nil, f.do(f.ensuring(newService(1))))
	f.just(f.ensuring(newService(2)))
	for _, lb := range f.inventory() {
		expect(t, "proven", false, lb.Proven)
	}

	f.clusterID = "this-cluster"
	f.restart()
	expect(t, "writes to adopt one without an ID", nil, f.do(f.ensuring(newService(2))))
	found := f.inventory()
	expect(t, "proven", []bool{true, false}, []bool{found[0].Proven, found[1].Proven})
}
