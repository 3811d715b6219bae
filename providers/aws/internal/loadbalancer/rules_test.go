package loadbalancer

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	v2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// admit adds a TCP rule to a group for each source, a CIDR or a group, as an operator would.
func (f *fixture) admit(group string, port int32, description string, sources ...string) {
	f.t.Helper()
	permission := types.IpPermission{IpProtocol: aws.String("tcp"), FromPort: &port, ToPort: &port}
	for _, source := range sources {
		switch {
		case strings.HasPrefix(source, "sg-"):
			permission.UserIdGroupPairs = append(permission.UserIdGroupPairs, types.UserIdGroupPair{GroupId: &source})
		case strings.Contains(source, ":"):
			permission.Ipv6Ranges = append(permission.Ipv6Ranges, types.Ipv6Range{CidrIpv6: &source, Description: &description})
		default:
			permission.IpRanges = append(permission.IpRanges, types.IpRange{CidrIp: &source, Description: &description})
		}
	}
	must(f.EC2.AuthorizeSecurityGroupIngress(f.t.Context(), &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: []types.IpPermission{permission}}))(f.t)
}

func (f *fixture) theNLB() v2types.LoadBalancer {
	f.t.Helper()
	return must(f.Network.DescribeLoadBalancers(f.t.Context(), &elbv2.DescribeLoadBalancersInput{}))(f.t).LoadBalancers[0]
}

// rulesWith returns the rules of all groups that contain a text.
func (f *fixture) rulesWith(text string) (rules []string) {
	f.t.Helper()
	for _, lines := range f.snapshot() {
		for _, line := range lines {
			rule, ok := strings.CutPrefix(line, "ingress=")
			if ok && strings.Contains(rule, text) {
				rules = append(rules, rule)
			}
		}
	}
	slices.Sort(rules)
	return rules
}

func TestALoadBalancerThatAWSWillNotDeleteKeepsServing(t *testing.T) {
	f := newFixture(t)
	nlb, classic := newService(1, "type", "nlb"), newService(2)
	f.just(f.ensuring(nlb))
	f.just(f.ensuring(classic))
	must(f.Network.ModifyLoadBalancerAttributes(t.Context(), &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: f.theNLB().LoadBalancerArn,
		Attributes:      []v2types.LoadBalancerAttribute{{Key: aws.String("deletion_protection.enabled"), Value: aws.String("true")}},
	}))(t)
	before := f.snapshot()

	expectFailure(t, f.deleting(nlb)(forReal), "OperationNotPermitted")
	f.Proxy.Add(faultproxy.Rule{Operation: "DeleteLoadBalancer", Fault: faultproxy.ELBError(http.StatusBadRequest, "ResourceInUse", "An endpoint service uses it")})
	expectFailure(t, f.deleting(nlb)(forReal), "An endpoint service uses it")
	expectFailure(t, f.deleting(classic)(forReal), "ResourceInUse")
	expect(t, "account", before, f.snapshot())
}

func TestDeletionWaitsForAWSToLetGoOfTheGroups(t *testing.T) {
	f := newFixture(t, managedMode)
	empty := f.snapshot()
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	f.SetLimits(moto.Limits{Clock: f.clock, Lag: time.Hour})
	expectRetry(t, f.deleting(service)(forReal))
	f.expectRules(nodeGroup, operatorRule)
	f.clock.Step(time.Hour)
	f.restart()
	f.just(f.deleting(service))
	expect(t, "account after deletion", empty, f.snapshot())
}

func TestTheRuleForAGivenGroupGoesThoughItsLoadBalancerWentFirst(t *testing.T) {
	f := newFixture(t)
	given := f.newGroup("given")
	for _, restart := range []bool{false, true} {
		service := newService(1, "security-groups", given)
		service.Status.LoadBalancer = *must(f.balancers.Ensure(t.Context(), service, f.nodes, forReal))(t)
		f.Proxy.Add(faultproxy.Rule{Operation: revoke, Count: 1, Fault: moto.Failure()})
		expectFailure(t, f.deleting(service)(forReal), "InjectedFailure")
		if restart {
			f.restart()
		} else {
			service = newService(1)
		}
		f.just(f.deleting(service))
		f.expectRules(nodeGroup, operatorRule)
	}
}

func TestANarrowRuleForAClassicLoadBalancerIsEnough(t *testing.T) {
	f := newFixture(t)
	given := f.newGroup("given")
	f.admit(f.NodeGroup, 30001, "", given)
	service := newService(1, "security-groups", given)
	f.just(f.ensuring(service))
	f.expectRules(nodeGroup, operatorRule, "tcp 30001-30001 from given")
	f.just(f.deleting(service))
	f.expectRules(nodeGroup, operatorRule, "tcp 30001-30001 from given")
}

func TestAClassicLoadBalancerAndAnNLBMayHaveTheSameGivenGroup(t *testing.T) {
	f := newFixture(t)
	given := f.newGroup("given")
	nlb, classic := newService(1, "type", "nlb", "security-groups", given), newService(2, "security-groups", given)
	f.just(f.ensuring(nlb))
	withNLB := f.snapshot()
	f.just(f.ensuring(classic))
	f.expectSettings(nodeGroup, "-1 - from given")
	f.just(f.deleting(classic))
	expect(t, "account after the Classic one has gone", withNLB, f.snapshot())
}

func TestTheRuleForAGivenGroupGoesWhenTheNextOneTakesItsPlace(t *testing.T) {
	f := newFixture(t)
	first, second := f.newGroup("first"), f.newGroup("second")
	service := newService(1, "security-groups", first+","+second)
	f.just(f.ensuring(service))
	f.expectRules(nodeGroup, operatorRule, "all from first")
	annotate(service, "security-groups", second)
	f.just(f.ensuring(service))
	f.expectRules(nodeGroup, operatorRule, "all from second")
}

func TestADualStackLoadBalancerKeepsItsIPv6Clients(t *testing.T) {
	f := newFixture(t, managedMode)
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	client := "kubernetes.io/rule/nlb/client=" + nameOf(service)
	f.rewrite("DescribeLoadBalancers", ">ipv4<", ">dualstack<")
	expect(t, "writes while it has no IPv6 rule", nil, f.do(f.ensuring(service)))
	f.admit(f.theNLB().SecurityGroups[0], 80, "", "::/0")
	f.admit(f.NodeGroup, 30001, client, "::/0")
	expect(t, "writes to adopt it", nil, f.do(f.ensuring(service)))

	service.Spec.Ports[0].Port = 81
	f.do(f.ensuring(service))
	expect(t, "IPv6 rules for another port", []string{"tcp 30001-30001 from ::/0 " + client, "tcp 81-81 from ::/0"}, f.rulesWith("::"))
	service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16", "2001:db8::/32"}
	f.do(f.ensuring(service))
	expect(t, "IPv6 rules for source ranges", []string{"tcp 30001-30001 from 2001:db8::/32 " + client, "tcp 81-81 from 2001:db8::/32"}, f.rulesWith("::"))
}

func TestAnotherClustersGroupIsNotEdited(t *testing.T) {
	f := newFixture(t, sharedProbe)
	theirs := f.newGroup("theirs")
	must(f.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{theirs}, Tags: []types.Tag{{Key: aws.String("kubernetes.io/cluster/other"), Value: aws.String("owned")}}}))(t)
	f.admit(theirs, 10256, "kubernetes.io/rule/nlb/health="+nameOf(newService(9)), "10.0.128.0/24")
	before := f.snapshot()
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	f.just(f.deleting(service))
	expect(t, "account", before, f.snapshot())
}

func TestSourceRangesChangeInANearlyFullGroup(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb")
	service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16", "10.2.0.0/16"}
	f.just(f.ensuring(service))
	var filler []string
	for i := range 50 {
		filler = append(filler, fmt.Sprintf("198.51.100.%d/32", i))
	}
	f.admit(f.NodeGroup, 22, "", filler...)

	// Of 57 rules, 4 go and 6 come.
	service.Spec.LoadBalancerSourceRanges = []string{"10.3.0.0/16", "10.4.0.0/16", "10.5.0.0/16"}
	f.just(f.ensuring(service))
	expect(t, "rules for clients", 3, len(f.rulesWith("client=")))
	expect(t, "rules for a withdrawn range", nil, f.rulesWith("10.1.0.0"))

	// These do not all fit. The withdrawn range is closed, and the widened ones stay open.
	service.Spec.LoadBalancerSourceRanges = []string{"10.4.0.0/15", "10.6.0.0/16", "10.7.0.0/16", "10.8.0.0/16"}
	expectFailure(t, f.ensuring(service)(forReal), "RulesPerSecurityGroupLimitExceeded")
	expect(t, "rules for clients", []string{"tcp 30001-30001 from 10.4.0.0/15 kubernetes.io/rule/nlb/client=" + nameOf(service)}, f.rulesWith("client="))
}

func TestAReusedNodePortGetsItsOwnRuleOnceTheOldOneIsGone(t *testing.T) {
	f := newFixture(t)
	old, successor := newService(1, "type", "nlb"), newService(2, "type", "nlb")
	successor.Spec.Ports = old.Spec.Ports
	f.just(f.ensuring(old))
	expectRetry(t, f.ensuring(successor)(forReal))
	f.just(f.deleting(old))
	f.just(f.ensuring(successor))
	expect(t, "rules for clients", []string{"tcp 30001-30001 from 0.0.0.0/0 kubernetes.io/rule/nlb/client=" + nameOf(successor)}, f.rulesWith("client="))
}
