package loadbalancer

import (
	"testing"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

func TestTheSchemeAnnotationMakesALoadBalancerInternal(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		f.just(f.ensuring(newService(1, "type", kind, "scheme", "internal")))
		expect(t, "scheme", "internal", f.Proxy.Calls("CreateLoadBalancer")[0].Form.Get("Scheme"))

		// One that faces the internet stays, and takes other changes, but gets no further port.
		public := newService(2, "type", kind)
		f.just(f.ensuring(public))
		annotate(public, "scheme", "internal")
		expect(t, "writes", nil, f.warned(public, "is internet-facing", model.AnnotationScheme))
		public.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"}
		f.warned(public, "is internet-facing")
		expect(t, "rules for the new range", 2, len(f.rulesWith("10.1.0.0/16")))
		public.Spec.Ports[0].Port = 8080
		expect(t, "writes for a new port", nil, f.warned(public, "port 8080 is not opened"))
	})
}

func TestGivenGroupsRestrictANetworkLoadBalancer(t *testing.T) {
	f := newFixture(t)
	given := f.newGroup("given")
	empty := f.snapshot()
	service := newService(1, "type", "nlb", "security-groups", given)
	f.do(f.ensuring(service))
	expect(t, "groups", []string{given}, f.theNLB().SecurityGroups)
	health := " kubernetes.io/rule/nlb/health=" + nameOf(service)
	f.expectRules(nodeGroup, operatorRule, "tcp 30001-30001 from given kubernetes.io/rule/nlb/client="+nameOf(service),
		"tcp 30001-30001 from 10.0.128.0/24"+health, "tcp 30001-30001 from 10.0.129.0/24"+health)
	f.do(f.deleting(newService(1)))
	expect(t, "account after deletion", empty, f.snapshot())

	f.just(f.ensuring(newService(1, "type", "nlb")))
	expect(t, "writes for one made without groups", nil, f.warned(service, "security-groups does not restrict", "create the Service anew"))
}

func TestGivenGroupsMustKeepToTheSourceRangesOfAClassicLoadBalancer(t *testing.T) {
	f := newFixture(t)
	narrow, wide := f.newGroup("narrow"), f.newGroup("wide")
	f.admit(narrow, 80, "", "10.1.2.0/24")
	f.admit(narrow, 22, "", "0.0.0.0/0")
	f.admit(wide, 80, "", "10.0.0.0/8")
	service := newService(1, "security-groups", wide)
	service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"}
	expectFailure(t, f.ensuring(service)(forReal), wide+" admits tcp 80 from 10.0.0.0/8")
	expect(t, "writes", nil, f.written())

	annotate(service, "security-groups", narrow)
	f.just(f.ensuring(service))
	annotate(service, "security-groups", wide)
	expect(t, "writes for a change to the wide group", nil, f.warned(service, wide+" admits"))

	annotate(service, "security-groups", narrow, "connection-idle-timeout", "90")
	f.admit(narrow, 80, "", "0.0.0.0/0")
	expect(t, "writes once its group is wide", []string{"ModifyLoadBalancerAttributes"}, f.warned(service, narrow+" admits tcp 80 from 0.0.0.0/0"))
}

func TestANetworkLoadBalancerGetsAGroupWhereTheNodesCannotEnforceItsRanges(t *testing.T) {
	for name, test := range map[string]struct{ global, attributes string }{
		"their groups are left alone":  {global: "DisableSecurityGroupIngress = true"},
		"they see no client's address": {attributes: "preserve_client_ip.enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.global)
			f.allow("DescribeTargetGroupAttributes", "ModifyTargetGroupAttributes")
			service, older := newService(1, "type", "nlb", "target-group-attributes", test.attributes), newService(2, "type", "nlb", "target-group-attributes", test.attributes)
			service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"}
			f.just(f.ensuring(service))
			expect(t, "number of groups", 1, len(f.theNLB().SecurityGroups))
			expect(t, "rules of its group", []string{"tcp 80-80 from 10.1.0.0/16"}, f.rulesWith("tcp 80-80"))

			service.Spec.LoadBalancerSourceRanges = nil
			f.just(f.ensuring(service))
			expect(t, "rules without ranges", []string{"tcp 80-80 from 0.0.0.0/0"}, f.rulesWith("tcp 80-80"))

			f.just(f.ensuring(older))
			older.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"}
			f.warned(older, "the source ranges do not restrict")
		})
	}
}

func TestPrefixListsAreNotIgnored(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb", "security-group-prefix-lists", "pl-1")
	expectFailure(t, f.ensuring(service)(forReal), "security-group-prefix-lists is not supported")
	expect(t, "writes", nil, f.written())
	f.just(f.ensuring(newService(1, "type", "nlb")))
	f.warned(service, "security-group-prefix-lists is not supported")
}

func TestAnAnnotationThatIsNotAppliedIsReportedAndFreezesNothing(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb", "extra-security-groups", "sg-1", "target-group-attributes", "stickiness.enabled=true,proxy_protocol_v2.enabled=true")
	f.warned(service, "extra-security-groups has no effect", "target-group-attributes is", "AccessDenied")
	f.expectTargets(service, f.nodes.Owned...)

	edited := newService(1, "type", "nlb", "subnets", "public-us-east-1a", "eip-allocations", "eipalloc-1", "private-ipv4-addresses", "10.0.128.9")
	expect(t, "writes", nil, f.warned(edited, "subnets has no effect", "eip-allocations has no effect", "private-ipv4-addresses has no effect"))
}

// The stock CCM makes a Classic load balancer for "NLB".
func TestAClassicLoadBalancerOfAnotherSpellingOfNLBIsStillServed(t *testing.T) {
	f := newFixture(t)
	f.just(f.ensuring(newService(1)))
	writes := f.warned(newService(1, "type", "NLB", "connection-idle-timeout", "90"), "is a Classic load balancer")
	expect(t, "writes", []string{"ModifyLoadBalancerAttributes"}, writes)
}
