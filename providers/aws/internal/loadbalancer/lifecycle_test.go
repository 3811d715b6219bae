package loadbalancer

import (
	"strings"
	"testing"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

const (
	authorize = "AuthorizeSecurityGroupIngress"
	revoke    = "RevokeSecurityGroupIngress"
)

// step changes a Service, and names the writes that follow.
type step struct {
	name   string
	change func()
	writes string
}

func (f *fixture) walk(service *v1.Service, steps []step) {
	f.t.Helper()
	for _, s := range steps {
		s.change()
		expect(f.t, "writes to "+s.name, strings.Fields(s.writes), f.do(f.ensuring(service)))
	}
}

func TestLifeOfAClassicLoadBalancer(t *testing.T) {
	f := newFixture(t)
	certificate, given := must(f.NewCertificate(t.Context(), "web"))(t), f.newGroup("given")
	empty := f.snapshot()
	service := newService(1, "additional-resource-tags", "team=shop")
	balancer, own := "classic/"+nameOf(service), "k8s-elb-"+nameOf(service)
	set := func(pairs ...string) func() { return func() { annotate(service, pairs...) } }

	expect(t, "exists", false, must(f.balancers.Exists(t.Context(), service))(t))
	expect(t, "writes for targets without a load balancer", nil, f.do(f.retargeting(service)))
	f.do(f.ensuring(service))
	expect(t, "exists", true, must(f.balancers.Exists(t.Context(), service))(t))
	status := must(f.balancers.Ensure(t.Context(), service, f.nodes, forReal))(t)
	f.expectSettings(balancer, "DNSName="+status.Ingress[0].Hostname, "Target=TCP:30001", "UnhealthyThreshold=6", "IdleTimeout=60",
		"Key=kubernetes.io/service-name Value=shop/web1", "Key=kubernetes.io/cluster/demo Value=owned", "Key=team Value=shop",
		f.PublicSubnets["us-east-1a"], f.PublicSubnets["us-east-1b"])
	f.expectTargets(service, f.nodes.Owned...)
	f.expectRules("security-group/"+own, "tcp 80-80 from 0.0.0.0/0", "icmp 3-4 from 0.0.0.0/0")
	f.expectRules(nodeGroup, operatorRule, "all from "+own)

	f.walk(service, []step{
		{"narrow the sources", func() { service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"} }, authorize + " " + revoke},
		{"add a tag", set("additional-resource-tags", "team=shop,tier=1"), "AddTags"},
		{"set attributes", set("connection-idle-timeout", "90", "connection-draining-enabled", "true", "connection-draining-timeout", "20",
			"cross-zone-load-balancing-enabled", "true", "access-log-enabled", "true", "access-log-s3-bucket-name", "logs", "access-log-emit-interval", "5"),
			"ModifyLoadBalancerAttributes"},
		{"check over HTTP", set("healthcheck-protocol", "http", "healthcheck-path", "/up"), "ConfigureHealthCheck"},
		{"speak PROXY", set("proxy-protocol", "*"), "CreateLoadBalancerPolicy SetLoadBalancerPoliciesForBackendServer"},
		{"stop speaking it", set("proxy-protocol", ""), "SetLoadBalancerPoliciesForBackendServer"},
		{"speak it again", set("proxy-protocol", "*"), "SetLoadBalancerPoliciesForBackendServer"},
		{"terminate TLS", set("ssl-cert", certificate, "ssl-negotiation-policy", "ELBSecurityPolicy-2016-08"),
			"DeleteLoadBalancerListeners CreateLoadBalancerListeners CreateLoadBalancerPolicy SetLoadBalancerPoliciesOfListener"},
		{"leave a zone", set("subnets", "public-us-east-1a"), "DetachLoadBalancerFromSubnets"},
		{"take a given group", set("security-groups", given), authorize + " ApplySecurityGroupsToLoadBalancer " + revoke + " DeleteSecurityGroup"},
		{"give it up", set("security-groups", ""), "CreateSecurityGroup " + authorize + " " + authorize + " ApplySecurityGroupsToLoadBalancer " + revoke},
	})
	f.expectSettings(balancer, "Target=HTTP:30001/up", "IdleTimeout=90", "Timeout=20", "S3BucketName=logs", "Key=tier", certificate,
		"k8s-proxyprotocol-enabled", "k8s-SSLNegotiationPolicy-ELBSecurityPolicy-2016-08")
	f.expectRules("security-group/"+own, "tcp 80-80 from 10.1.0.0/16", "icmp 3-4 from 10.1.0.0/16")

	service.Spec = v1.ServiceSpec{Type: v1.ServiceTypeClusterIP}
	annotate(service, "type", "nlb")
	f.do(f.deleting(service))
	expect(t, "account after deletion", empty, f.snapshot())
}

func TestLifeOfANetworkLoadBalancer(t *testing.T) {
	f := newFixture(t, managedMode)
	certificate, given := must(f.NewCertificate(t.Context(), "web"))(t), f.newGroup("given")
	empty := f.snapshot()
	service := newService(1, "type", "nlb", "internal", "true")
	name := nameOf(service)
	set := func(pairs ...string) func() { return func() { annotate(service, pairs...) } }

	f.do(f.ensuring(service))
	status := must(f.balancers.Ensure(t.Context(), service, f.nodes, forReal))(t)
	f.expectSettings("network/", "DNSName="+status.Ingress[0].Hostname, "Scheme=internal", f.Subnets["us-east-1a"], "SecurityGroups=k8s-shop-web1-")
	f.expectSettings("target-group/k8s-shop-web1-", "Port=30001", "HealthCheckPort=traffic-port", "HealthCheckIntervalSeconds=30", "Value=shop/web1")
	f.expectTargets(service, f.nodes.Owned...)
	f.expectRules(nodeGroup, operatorRule, "tcp 30001-30001 from 0.0.0.0/0 kubernetes.io/rule/nlb/client="+name, "icmp 3-4 from 0.0.0.0/0 kubernetes.io/rule/nlb/mtu")

	const rules, newGroup = authorize + " " + revoke + " ", "CreateTargetGroup RegisterTargets "
	// The Nodes admit the new port before a listener sends to it, and the old one until none does.
	switching := func(listeners string) string {
		return newGroup + authorize + " " + listeners + " " + revoke + " DeleteTargetGroup"
	}
	f.walk(service, []step{
		{"narrow the sources", func() { service.Spec.LoadBalancerSourceRanges = []string{"10.1.0.0/16"} }, rules + rules},
		{"set attributes", set("cross-zone-load-balancing-enabled", "true", "access-log-enabled", "true", "access-log-s3-bucket-name", "logs"), "ModifyLoadBalancerAttributes"},
		{"add a tag", set("additional-resource-tags", "team=shop"), "AddTags"},
		{"change one threshold", set("healthcheck-unhealthy-threshold", "5"), "ModifyTargetGroup"},
		{"terminate TLS on the same port", set("ssl-cert", certificate), "ModifyListener"},
		{"choose a policy", set("ssl-negotiation-policy", "ELBSecurityPolicy-TLS-1-2-2017-01"), "ModifyListener"},
		{"leave the policy as it is", set("ssl-negotiation-policy", ""), ""},
		{"stop terminating it", set("ssl-cert", ""), "ModifyListener"},
		{"keep traffic local", func() {
			service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, 32000
		}, switching("ModifyListener")},
		{"move the port", func() { service.Spec.Ports[0].Port, service.Spec.Ports[0].NodePort = 53, 30053 }, rules + switching("CreateListener DeleteListener")},
		{"switch to UDP", func() { service.Spec.Ports[0].Protocol = v1.ProtocolUDP }, rules + switching("DeleteListener CreateListener")},
		{"take a given group", set("security-groups", given), "SetSecurityGroups DeleteSecurityGroup"},
		{"allow target group attributes", func() {
			f.allow("DescribeTargetGroupAttributes", "ModifyTargetGroupAttributes")
			annotate(service, "target-group-attributes", "proxy_protocol_v2.enabled=true")
		}, "ModifyTargetGroupAttributes"},
	})
	f.expectRules(nodeGroup, operatorRule,
		"udp 30053-30053 from 10.1.0.0/16 kubernetes.io/rule/nlb/client="+name, "icmp 3-4 from 10.1.0.0/16 kubernetes.io/rule/nlb/mtu",
		"tcp 32000-32000 from 10.0.0.0/20 kubernetes.io/rule/nlb/health="+name, "tcp 32000-32000 from 10.0.16.0/20 kubernetes.io/rule/nlb/health="+name)

	service.Spec = v1.ServiceSpec{Type: v1.ServiceTypeClusterIP}
	delete(service.Annotations, model.AnnotationType)
	f.do(f.deleting(service))
	expect(t, "account after deletion", empty, f.snapshot())
}

func TestRefusalsComeBeforeAnyChange(t *testing.T) {
	f := newFixture(t, managedMode)
	for _, test := range []struct {
		name        string
		annotations []string
		want        string
	}{
		{"a bad value", []string{"proxy-protocol", "yes"}, `proxy-protocol is "yes": want *`},
		{"an unknown subnet", []string{"subnets", "public-us-east-1a,nowhere"}, `no subnet "nowhere"`},
		{"an unknown group", []string{"extra-security-groups", "sg-0123456789abcdef0"}, "no security group sg-0123456789abcdef0"},
		{"too few addresses", []string{"type", "nlb", "eip-allocations", "eipalloc-1"}, "eip-allocations has 1 entries: want 2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			expectError(t, f.ensuring(newService(1, test.annotations...))(forReal), test.want)
			expect(t, "writes", nil, f.written())
		})
	}
}

func TestWhatAWSCannotChangeIsRefusedWhileTargetsFollow(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		service := newService(1, "type", kind)
		service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}} // Left by another controller.
		f.just(f.ensuring(service))
		f.written()

		f.nodes.Owned = f.nodes.Owned[:1]
		other := map[string]string{"classic": "nlb", "nlb": "classic"}[kind]
		expectError(t, f.ensuring(newService(1, "type", other))(forReal), model.AnnotationType, "cannot change")
		expectError(t, f.ensuring(newService(1, "type", kind, "internal", "true"))(forReal), model.AnnotationInternal, "is internet-facing")
		expect(t, "number of writes", 1, len(f.written()))
		f.expectTargets(service, f.nodes.Owned...)
	})
}

func TestALoadBalancerStaysOursWhenItsServiceAsksForAnotherController(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		empty := f.snapshot()
		external := newService(1, "type", "external")
		expect(t, "declines", true, model.Declines(external))
		expect(t, "exists at first", false, must(f.balancers.Exists(t.Context(), external))(t))

		f.just(f.ensuring(newService(1, "type", kind)))
		expect(t, "exists", true, must(f.balancers.Exists(t.Context(), external))(t))
		expectError(t, f.balancers.Validate(external), `is "external"`, "put the annotation back")
		f.nodes.Owned = f.launch(1)
		f.just(f.retargeting(external))
		f.expectTargets(external, f.nodes.Owned...)
		f.just(f.deleting(external))
		expect(t, "account after deletion", empty, f.snapshot())
	})
}

func TestAClassicCertificateChangesInPlaceWhereThePolicyAllows(t *testing.T) {
	f := newFixture(t)
	first, second := must(f.NewCertificate(t.Context(), "first"))(t), must(f.NewCertificate(t.Context(), "second"))(t)
	f.just(f.ensuring(newService(1, "ssl-cert", first)))
	f.just(f.ensuring(newService(1, "ssl-cert", second)))
	f.expectSettings("classic/", second)

	const inPlace = "SetLoadBalancerListenerSSLCertificate"
	f.allow(inPlace)
	expect(t, "writes", []string{inPlace}, f.do(f.ensuring(newService(1, "ssl-cert", first))))
}

func TestALoadBalancerInAnotherVPCIsNotThisShards(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t)
		service := newService(1, "type", kind)
		f.just(f.ensuring(service))
		f.VPC = "vpc-0123456789abcdef0"
		f.restart()
		expect(t, "exists", false, must(f.balancers.Exists(t.Context(), service))(t))
		f.written()
		expectError(t, f.ensuring(service)(forReal), "and this shard in "+f.VPC)
		f.just(f.retargeting(service))
		f.just(f.deleting(service))
		expect(t, "writes", nil, f.written())
	})
}

func TestTagsAreWrittenOnceWhereTheyCannotBeRead(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "additional-resource-tags", "team=shop")
	f.just(f.ensuring(service))

	f.restart()
	f.Proxy.ResetCalls()
	for range 3 {
		f.just(f.ensuring(service))
	}
	expect(t, "reads of tags", 1, f.Proxy.Count("DescribeTags"))
	expect(t, "writes", []string{"AddTags"}, f.written())

	f.allow("DescribeTags")
	f.restart()
	expect(t, "writes where tags can be read", nil, f.do(f.ensuring(service)))
}

func TestAddressesPairWithSubnetsInTheAnnotationsOrder(t *testing.T) {
	f := newFixture(t)
	f.just(f.ensuring(newService(1, "type", "nlb", "internal", "true", "subnets", "private-us-east-1b,"+f.Subnet, "private-ipv4-addresses", "10.0.16.9, 10.0.0.9")))
	form := f.Proxy.Calls("CreateLoadBalancer")[0].Form
	expect(t, "second mapping", []string{f.Subnet, "10.0.0.9"}, []string{form.Get("SubnetMappings.member.2.SubnetId"), form.Get("SubnetMappings.member.2.PrivateIPv4Address")})
}

func TestStatusFollowsTheStateOfANetworkLoadBalancer(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	for state, ingresses := range map[string]int{"provisioning": 1, "active_impaired": 1, "failed": 0} {
		rule := f.rewrite("DescribeLoadBalancers", ">active<", ">"+state+"<")
		status, err := f.balancers.Ensure(t.Context(), service, f.nodes, forReal)
		expect(t, "ingresses while "+state, ingresses, len(status.Ingress))
		expect(t, "error while "+state, ingresses == 0, err != nil)
		rule.Remove()
	}
}

func TestARefusedClassicListenerIsPutBack(t *testing.T) {
	f := newFixture(t)
	f.just(f.ensuring(newService(1)))
	before := f.snapshot()
	f.Proxy.Add(faultproxy.Rule{Operation: "CreateLoadBalancerListeners", Count: 1, Fault: moto.Failure()})
	expectError(t, f.ensuring(newService(1, "ssl-cert", "arn:aws:acm:us-east-1:1:certificate/typo"))(forReal), "InjectedFailure")
	expect(t, "account", before, f.snapshot())
}

func TestATargetGroupOfAnEarlierNameIsAdoptedAndNotLeaked(t *testing.T) {
	for _, foundBy := range []string{"memory", "tags"} {
		t.Run(foundBy, func(t *testing.T) {
			f := newFixture(t)
			service := newService(1, "type", "nlb")
			f.Proxy.Add(faultproxy.Rule{Operation: "CreateTargetGroup", Fault: setField("Name", "k8s-tg-0123456789")})
			f.just(f.ensuring(service))
			f.allow("DescribeTags")
			if foundBy == "memory" {
				f.allow()
			}
			expect(t, "writes", nil, f.do(f.ensuring(service)))

			f.Proxy.Add(faultproxy.Rule{Operation: "DeleteTargetGroup", Count: 1, Fault: faultproxy.ELBError(400, "ResourceInUse", "in use")})
			expectRetry(t, f.deleting(service)(forReal))
			if foundBy == "tags" {
				f.restart()
			}
			expect(t, "writes", []string{"DeleteTargetGroup"}, f.do(f.deleting(service)))
			expect(t, "target groups", 0, len(must(f.Network.DescribeTargetGroups(t.Context(), &elbv2.DescribeTargetGroupsInput{}))(t).TargetGroups))
		})
	}
}

func TestAGroupNamedUnderAnotherClusterNameIsKeptAndNotLeaked(t *testing.T) {
	f := newFixture(t, managedMode)
	empty := f.snapshot()
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	f.clusterName = "renamed"
	f.restart()
	expect(t, "writes", nil, f.do(f.ensuring(service)))

	f.Proxy.Add(faultproxy.Rule{Operation: "DeleteSecurityGroup", Count: 1, Fault: faultproxy.EC2Error(400, "DependencyViolation", "in use")})
	expectRetry(t, f.deleting(service)(forReal))
	f.restart()
	f.do(f.deleting(service))
	expect(t, "account after deletion", empty, f.snapshot())
}

func TestANetworkLoadBalancerWithoutGroupsNeverGetsOne(t *testing.T) {
	f := newFixture(t)
	service := newService(1, "type", "nlb")
	f.just(f.ensuring(service))
	f.global = []string{managedMode}
	f.restart()
	expect(t, "writes", nil, f.do(f.ensuring(service)))
}
