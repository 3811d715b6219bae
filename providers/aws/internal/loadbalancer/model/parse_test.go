package model

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// input is a Service with the ports "http" and "https", and its shard's settings.
type input struct {
	// annotations is "suffix=value", separated by semicolons.
	annotations string
	edit        func(*v1.Service)
	settings    config.LoadBalancers
}

func (in input) parse() (*LoadBalancer, error) {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "ingress-nginx", UID: "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9", Annotations: map[string]string{}},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{
			{Name: "http", Port: 80, NodePort: 30080, Protocol: v1.ProtocolTCP},
			{Name: "https", Port: 443, NodePort: 30443, Protocol: v1.ProtocolTCP},
		}},
	}
	for annotation := range strings.SplitSeq(in.annotations, ";") {
		suffix, value, _ := strings.Cut(annotation, "=")
		service.Annotations[Prefix+suffix] = value
	}
	if in.edit != nil {
		in.edit(service)
	}
	return Parse(service, Settings{LoadBalancers: in.settings, ClusterName: "kubernetes"})
}

func (in input) valid(t *testing.T) *LoadBalancer {
	t.Helper()
	lb, err := in.parse()
	if err != nil {
		t.Fatalf("%s: %v", in.annotations, err)
	}
	return lb
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func local(s *v1.Service) {
	s.Spec.ExternalTrafficPolicy, s.Spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, 32000
}

func overUDP(s *v1.Service) { s.Spec.Ports[0].Protocol, s.Spec.Ports[1].Protocol = UDP, UDP }

func withoutNodePorts(s *v1.Service) { s.Spec.Ports[0].NodePort, s.Spec.Ports[1].NodePort = 0, 0 }

func from(ranges ...string) func(*v1.Service) {
	return func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }
}

func TestNames(t *testing.T) {
	lb := input{annotations: "type=nlb"}.valid(t)
	expect(t, "load balancer", "a0a1b2c3d4e5f60718293a4b5c6d7e8f", lb.Name)
	spec := lb.TargetGroupSpec(lb.Listeners[1])
	const group = "k8s-kubesyst-ingressn-34770b1636"
	expect(t, "target group", group, lb.TargetGroupName("demo", 443, spec))
	expect(t, "named for the Service", true, lb.NamedTargetGroup("demo", group, spec))
	expect(t, "named for it in another cluster", false, lb.NamedTargetGroup("other", group, spec))
	sibling := lb.Identity
	sibling.Service.Name += "-internal"
	expect(t, "named for a Service with the same prefix", false, sibling.NamedTargetGroup("demo", group, spec))

	name, description := lb.SecurityGroup(Classic)
	expect(t, "Classic group", "k8s-elb-"+lb.Name+": Security group for Kubernetes ELB "+lb.Name+" (kube-system/ingress-nginx)", name+": "+description)
	name, description = lb.SecurityGroup(Network)
	expect(t, "Network group", "k8s-kubesyst-ingressn-41923d61e6: [k8s] Managed SecurityGroup for LoadBalancer", name+": "+description)
}

func TestHealthChecks(t *testing.T) {
	shared := config.LoadBalancers{ProbeMode: config.ProbeShared, SharedProbePort: 10256, SharedProbePath: "/healthz"}
	const custom = "healthcheck-protocol=https;healthcheck-port=8443;healthcheck-path=/up"
	for name, test := range map[string]struct {
		input
		want HealthCheck
	}{
		"Classic":                          {input{}, HealthCheck{TCP, "30080", "", 10, 5, 2, 6}},
		"Classic over TLS":                 {input{annotations: "backend-protocol=HTTPS"}, HealthCheck{SSL, "30080", "", 10, 5, 2, 6}},
		"Classic over HTTP":                {input{annotations: "healthcheck-protocol=HTTP"}, HealthCheck{HTTP, "30080", "/", 10, 5, 2, 6}},
		"Classic, local":                   {input{edit: local, settings: shared}, HealthCheck{HTTP, "32000", "/healthz", 10, 5, 2, 6}},
		"Classic, local, on traffic-port":  {input{annotations: "healthcheck-port=traffic-port", edit: local}, HealthCheck{HTTP, "30080", "/healthz", 10, 5, 2, 6}},
		"Classic, shared":                  {input{settings: shared}, HealthCheck{HTTP, "10256", "/healthz", 10, 5, 2, 6}},
		"Classic annotations beat sharing": {input{annotations: custom, settings: shared}, HealthCheck{HTTPS, "8443", "/up", 10, 5, 2, 6}},
		"Network":                          {input{annotations: "type=nlb;healthcheck-timeout=99"}, HealthCheck{TCP, TrafficPort, "", 30, 0, 3, 3}},
		"Network over HTTP":                {input{annotations: "type=nlb;healthcheck-protocol=http"}, HealthCheck{HTTP, TrafficPort, "/", 30, 0, 3, 3}},
		"Network, annotated":               {input{annotations: "type=nlb;" + custom}, HealthCheck{HTTPS, "8443", "/up", 30, 0, 3, 3}},
		"Network, local":                   {input{annotations: "type=nlb", edit: local, settings: shared}, HealthCheck{HTTP, "32000", "/healthz", 10, 0, 2, 2}},
		"Network sharing beats annotations": {input{annotations: "type=nlb;healthcheck-interval=15;" + custom, settings: shared},
			HealthCheck{HTTP, "10256", "/healthz", 15, 0, 3, 3}},
	} {
		expect(t, name, test.want, test.valid(t).Health)
	}
}

func TestProtocols(t *testing.T) {
	for annotations, want := range map[string]string{
		"":                                  "TCP/TCP TCP/TCP",
		"backend-protocol=http":             "HTTP/HTTP HTTP/HTTP",
		"backend-protocol=unheard-of":       "TCP/TCP TCP/TCP",
		"ssl-cert=c":                        "SSL/TCP SSL/TCP",
		"ssl-cert=c;backend-protocol=ssl":   "SSL/SSL SSL/SSL",
		"ssl-cert=c;backend-protocol=https": "HTTPS/HTTPS HTTPS/HTTPS",
		"ssl-cert=c;ssl-ports=80, 443":      "SSL/TCP SSL/TCP",
		"ssl-cert=c;ssl-ports=https;backend-protocol=http":       "HTTP/HTTP HTTPS/HTTP",
		"type=nlb;ssl-cert=c;backend-protocol=unheard-of":        "TLS/TCP TLS/TCP",
		"type=nlb;ssl-cert=c;ssl-ports=443;backend-protocol=ssl": "TCP/TCP TLS/TLS",
	} {
		var got []string
		for _, l := range (input{annotations: annotations}).valid(t).Listeners {
			got = append(got, l.Protocol+"/"+l.NodeProtocol)
		}
		expect(t, annotations, want, strings.Join(got, " "))
	}
}

func TestOddValuesKeepTheirStockMeaning(t *testing.T) {
	for value, internal := range map[string]bool{"": false, "false": false, "False": false, "no": true, "0.0.0.0/0": true} {
		expect(t, "internal="+value, internal, input{annotations: "internal=" + value}.valid(t).Internal)
	}
	lb := input{
		annotations: "type=alb;additional-resource-tags= a=1=2 ,b,=c,d= e,kubernetes.io/service-name=x;target-node-labels=pool=web,gpu;connection-idle-timeout=",
		edit:        from("10.9.8.7/8", "2001:db8::/32"),
	}.valid(t)
	expect(t, "kind", Classic, lb.Kind)
	expect(t, "tags", map[string]string{"a": "1", "b": "cluster", "d": " e", ServiceTag: "kube-system/ingress-nginx"}, lb.ListenerTags(map[string]string{"b": "cluster"}))
	expect(t, "attributes", Attributes{IdleTimeout: 60, LogInterval: 60, DrainingTimeout: 300}, lb.Attributes)
	expect(t, "source ranges", []string{"10.0.0.0/8"}, lb.SourceRanges)
	expect(t, "selects a match", true, lb.Selects(map[string]string{"pool": "web", "gpu": "any"}))
	expect(t, "selects without a key", false, lb.Selects(map[string]string{"pool": "web"}))
	expect(t, "selects another value", false, lb.Selects(map[string]string{"pool": "db", "gpu": ""}))

	for _, accepted := range []input{
		{annotations: "type=nlb;proxy-protocol=yes;connection-idle-timeout=long;access-log-emit-interval=x"},
		{annotations: "type=nlb;ssl-cert=c", edit: overUDP},
		{annotations: "type=nlb", edit: withoutNodePorts},
		{annotations: "eip-allocations=,;healthcheck-path=unused;access-log-emit-interval=7"},
		{annotations: "security-groups=sg-1", edit: from("::/0")},
		{settings: config.LoadBalancers{ProbeMode: "typo", NLBSecurityGroupMode: "typo"}},
	} {
		accepted.valid(t)
	}
}

func TestFaultsNameTheKeyAndTheValuesAllowed(t *testing.T) {
	for want, in := range map[string]input{
		`cross-zone-load-balancing-enabled is "yes": want true or false`: {annotations: "cross-zone-load-balancing-enabled=yes"},
		`connection-idle-timeout is "0": want 1 to 4000`:                 {annotations: "connection-idle-timeout=0"},
		`access-log-s3-bucket-name is not set`:                           {annotations: "access-log-enabled=true"},
		`access-log-emit-interval is "7": want 5 or 60`:                  {annotations: "access-log-enabled=1;access-log-s3-bucket-name=b;access-log-emit-interval=7"},
		`subnets is " , ": want one or more`:                             {annotations: "subnets= , "},
		`backend-protocol is "h2": want tcp, ssl, http or https`:         {annotations: "ssl-cert=c;backend-protocol=h2"},
		`healthcheck-interval is "": want 5 to 300`:                      {annotations: "healthcheck-interval="},
		`healthcheck-timeout is "10": want 2 to 60, and less than`:       {annotations: "healthcheck-timeout=10"},
		`healthcheck-protocol is "ssl"`:                                  {annotations: "type=nlb;healthcheck-protocol=ssl"},
		`healthcheck-port is "web": want 1 to 65535, or traffic-port`:    {annotations: "type=nlb;healthcheck-port=web"},
		`healthcheck-path is "up"`:                                       {annotations: "healthcheck-path=up", edit: local},
		`scheme is "private": want internal or internet-facing`:          {annotations: "scheme=private"},
		`target-node-labels is "pool: web": want key=value pairs`:        {annotations: "target-node-labels=pool: web"},
		`UDP always preserves the client IP`:                             {annotations: "type=nlb;target-group-attributes=preserve_client_ip.enabled=false", edit: overUDP},
		`spec.sessionAffinity is ClientIP: want None`:                    {edit: func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP }},
		`spec.loadBalancerIP is set`:                                     {edit: func(s *v1.Service) { s.Spec.LoadBalancerIP = "192.0.2.1" }},
		`spec.ports is empty`:                                            {edit: func(s *v1.Service) { s.Spec.Ports = nil }},
		`spec.ports has no nodePort`:                                     {edit: withoutNodePorts},
		`port 443 is UDP: want TCP`:                                      {edit: func(s *v1.Service) { s.Spec.Ports[1].Protocol = UDP }},
		`port 443 is SCTP`:                                               {annotations: "type=nlb", edit: func(s *v1.Service) { s.Spec.Ports[1].Protocol = v1.ProtocolSCTP }},
		`spec.ports mixes protocols`:                                     {annotations: "type=nlb", edit: func(s *v1.Service) { s.Spec.Ports[1].Protocol = UDP }},
		`spec.loadBalancerSourceRanges cannot be read`:                   {edit: from("office")},
		`holds only IPv6 ranges`:                                         {edit: from("::/0")},
		`NLBSecurityGroupMode in the shard's configuration is "on"`:      {annotations: "type=nlb", settings: config.LoadBalancers{NLBSecurityGroupMode: "on"}},
		`ProbeMode in the shard's configuration is "on"`:                 {annotations: "type=nlb", settings: config.LoadBalancers{ProbeMode: "on"}},
	} {
		if _, err := in.parse(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error is %v, want one fault that says %s", err, want)
		}
	}
	_, err := input{annotations: "proxy-protocol=on;access-log-enabled=on", edit: overUDP}.parse()
	expect(t, "number of faults reported together", 4, len(strings.Split(err.Error(), "\n")))
}

func TestOrdinarySpellingsMeanTheSame(t *testing.T) {
	for clean, typed := range map[string]string{
		"type=nlb;internal=false;healthcheck-port=traffic-port":                           "type= NLB\n;internal=False;healthcheck-port=Traffic-Port",
		"ssl-cert=c;ssl-ports=80,https;backend-protocol=http":                             "ssl-cert=c\n;ssl-ports=80 , HTTPS;backend-protocol=HTTP",
		"internal=true;connection-idle-timeout=90;connection-draining-enabled=true":       "scheme=Internal;connection-idle-timeout= 90 ;connection-draining-enabled=tRUE",
		"target-node-labels=pool=web,gpu;security-groups=sg-1,sg-2;proxy-protocol=*":      "target-node-labels=pool = web, gpu;security-groups=SG-1, sg-2;proxy-protocol=* ",
		"type=nlb;target-group-attributes=proxy_protocol_v2.enabled=true;scheme=internal": "type=nlb;target-group-attributes=proxy_protocol_v2.enabled = True;internal=true",
	} {
		expect(t, typed, input{annotations: clean}.valid(t), input{annotations: typed}.valid(t))
	}
}

func TestWhatHasNoEffectIsNamedAndStopsNothing(t *testing.T) {
	for want, in := range map[string]input{
		`nlb-target-type has no effect: it is misspelt, or meant for`:                     {annotations: "type=nlb;nlb-target-type=ip"},
		`extra-security-groups has no effect: only a Classic load balancer`:               {annotations: "type=nlb;extra-security-groups=sg-1"},
		`target-group-attributes has no effect: only a Network load balancer`:             {annotations: "target-group-attributes=a=b"},
		`target-group-attributes is "a=true,b=true": want preserve_client_ip`:             {annotations: "type=nlb;target-group-attributes=a=true,b=true"},
		`ssl-ports has no effect: the Service has no port with the number or name "8443"`: {annotations: "ssl-cert=c;ssl-ports=443,8443"},
		`ssl-ports has no effect: annotation ` + Prefix + `ssl-cert is not set`:           {annotations: "ssl-ports=443"},
		`healthcheck-path has no effect: the health check is over TCP`:                    {annotations: "healthcheck-path=/up"},
		`type is "nbl": want nlb, classic`:                                                {annotations: "type=nbl"},
		`backend-protocol is "h2": want tcp`:                                              {annotations: "backend-protocol=h2"},
		`scheme has no effect: annotation ` + AnnotationInternal:                          {annotations: "internal=true;scheme=internet-facing"},
		`healthcheck-port has no effect`:                                                  {annotations: "type=nlb;healthcheck-port=1", settings: config.LoadBalancers{ProbeMode: config.ProbeShared}},
	} {
		lb := in.valid(t)
		if len(lb.Warnings) != 1 || !strings.Contains(lb.Warnings[0].Error(), want) {
			t.Errorf("warnings are %v, want one that says %s", lb.Warnings, want)
		}
		expect(t, "extra groups and target group attributes", 0, len(lb.SecurityGroups.Extra)+len(lb.TargetGroupAttributes))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("type=nlb;ssl-cert=c;ssl-ports=443,http;healthcheck-port=1;target-group-attributes=proxy_protocol_v2.enabled=true")
	f.Add("additional-resource-tags=a=b=c,,d;healthcheck-interval=99999999999;subnets=,")
	for _, a := range annotations() {
		f.Add(string(a.key) + "=\xff\n7")
	}
	f.Fuzz(func(t *testing.T, annotations string) {
		lb, err := input{annotations: annotations}.parse()
		if lb.Valid != (err == nil) {
			t.Fatalf("valid is %v with error %v", lb.Valid, err)
		}
		if err != nil {
			for fault := range strings.SplitSeq(err.Error(), "\n") {
				if !strings.HasPrefix(fault, "annotation "+Prefix) {
					t.Errorf("%q names no annotation", fault)
				}
			}
			return
		}
		check := lb.Health
		overHTTP := check.Protocol == HTTP || check.Protocol == HTTPS
		if check.Timeout >= check.Interval || check.Healthy < 2 || overHTTP != strings.HasPrefix(check.Path, "/") || HealthPort(check.Port, 1) < 1 {
			t.Errorf("accepted the health check %+v", check)
		}
	})
}
