package differential

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const annotationPrefix = "service.beta.kubernetes.io/aws-load-balancer-"

// annotationValues has what a sequence may give each annotation. A name in angle
// brackets stands for an ID, which each account has its own of.
func annotationValues(network bool) map[string][]string {
	boolean := []string{"true", "false"}
	values := map[string][]string{
		"type":                              {"classic", "elb"},
		"internal":                          {"true", "false", "0.0.0.0/0"},
		"subnets":                           {"<public-a>", "<public-b>,<public-a>", "public-us-east-1a,public-us-east-1b"},
		"additional-resource-tags":          {"team=shop", "team=bank,bare", "cost=7"},
		"target-node-labels":                {"pool=front", "pool=back", "pool"},
		"cross-zone-load-balancing-enabled": boolean,
		"access-log-enabled":                boolean,
		"access-log-s3-bucket-name":         {"logs", "audit"},
		"access-log-s3-bucket-prefix":       {"shop", "bank/eu"},
		"access-log-emit-interval":          {"5", "60"},
		"connection-draining-enabled":       boolean,
		"connection-draining-timeout":       {"45", "300"},
		"connection-idle-timeout":           {"30", "120"},
		"proxy-protocol":                    {"*", ""},
		"ssl-cert":                          {"<certificate-1>", "<certificate-2>"},
		"ssl-ports":                         {"443", "secure", "*", "80,443"},
		"ssl-negotiation-policy":            {"ELBSecurityPolicy-TLS-1-2-2017-01", "ELBSecurityPolicy-2016-08"},
		"backend-protocol":                  {"tcp", "ssl", "http", "https"},
		"security-groups":                   {"<group-1>", "<group-2>", "<group-1>,<group-2>"},
		"extra-security-groups":             {"<group-3>", "<group-3>,<group-4>"},
		"healthcheck-protocol":              {"TCP", "HTTP", "HTTPS"},
		"healthcheck-port":                  {"traffic-port", "10254", "10256"},
		"healthcheck-path":                  {"/ready", "/live"},
		"healthcheck-interval":              {"10", "20", "30"},
		"healthcheck-timeout":               {"3", "7"},
		"healthcheck-healthy-threshold":     {"3", "5"},
		"healthcheck-unhealthy-threshold":   {"4", "6"},
		"eip-allocations":                   {"<address-1>,<address-2>", "<address-3>,<address-4>"},
		"private-ipv4-addresses":            {"10.0.0.10,10.0.16.10", "10.0.0.11,10.0.16.11"},
		"target-group-attributes": {
			"proxy_protocol_v2.enabled=true", "preserve_client_ip.enabled=false",
			"preserve_client_ip.enabled=true,proxy_protocol_v2.enabled=false",
		},
	}
	if network {
		values["type"] = []string{"nlb", "classic"}
	}
	return values
}

// service is one version of a Service.
type service struct {
	name string
	// network is the kind of load balancer that it was created for.
	network bool
	// annotations is by what follows annotationPrefix.
	annotations map[string]string
	// nodePorts is the first of the ten that are the Service's own.
	nodePorts int32
	// secure adds port 443, and moved gives port 80 another node port.
	secure, moved, local, udp bool
	sourceRanges              []string
}

func (s service) clone() service {
	s.annotations = maps.Clone(s.annotations)
	return s
}

func (s service) has(key string) bool {
	_, ok := s.annotations[key]
	return ok
}

func (s service) internal() bool { return s.has("internal") && s.annotations["internal"] != "false" }

func (s service) ports() []v1.ServicePort {
	ports := []v1.ServicePort{{Name: "web", Port: 80, NodePort: s.nodePorts, Protocol: v1.ProtocolTCP}}
	if s.moved {
		ports[0].NodePort += 3
	}
	if s.udp {
		ports[0].Protocol = v1.ProtocolUDP
	}
	if s.secure {
		ports = append(ports, v1.ServicePort{Name: "secure", Port: 443, NodePort: s.nodePorts + 1, Protocol: ports[0].Protocol})
	}
	return ports
}

// terminatesTLS says whether port 80 does, and port 443.
func (s service) terminatesTLS() (web, secure bool) {
	certified := s.has("ssl-cert") && !s.udp
	only443 := slices.Contains([]string{"443", "secure"}, s.annotations["ssl-ports"])
	return certified && !only443, certified
}

// valid reports whether AWS would accept the settings together.
func (s service) valid() bool {
	logsNowhere := s.annotations["access-log-enabled"] == "true" && !s.has("access-log-s3-bucket-name")
	hidesUDPClients := s.udp && s.hidesClients()
	return !logsNowhere && !hidesUDPClients
}

func (s service) hidesClients() bool {
	return strings.Contains(s.annotations["target-group-attributes"], "preserve_client_ip.enabled=false")
}

// creatable reports whether both programs make a load balancer for the Service.
func (s service) creatable() bool {
	if !s.network {
		return s.valid() && !s.has("target-group-attributes")
	}
	elastic, private := s.has("eip-allocations"), s.has("private-ipv4-addresses")
	misplaced := elastic && s.internal() || private && !s.internal() || (elastic || private) && s.has("subnets")
	return s.valid() && !misplaced && s.annotations["type"] == "nlb" && !s.has("extra-security-groups")
}

// canBecome reports whether both programs can take a load balancer from s to next.
func (s service) canBecome(next service, managedGroups bool) bool {
	fixed := []string{"target-group-attributes"}
	if s.network {
		fixed = []string{"type", "subnets", "eip-allocations", "private-ipv4-addresses", "extra-security-groups"}
		if !managedGroups {
			fixed = append(fixed, "security-groups")
		}
		web, secure := s.terminatesTLS()
		nextWeb, nextSecure := next.terminatesTLS()
		if web != nextWeb || s.secure && next.secure && secure != nextSecure {
			return false
		}
	}
	changed := func(key string) bool { return s.annotations[key] != next.annotations[key] }
	return s.internal() == next.internal() && !slices.ContainsFunc(fixed, changed)
}

// writeTo sets the fields that a user would, with an account's IDs.
func (s service) writeTo(object *v1.Service, ids *strings.Replacer) {
	object.Name = s.name
	maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, annotationPrefix) })
	for key, value := range s.annotations {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationPrefix+key, ids.Replace(value))
	}
	spec := &object.Spec
	spec.Type, spec.Ports, spec.LoadBalancerSourceRanges = v1.ServiceTypeLoadBalancer, s.ports(), s.sourceRanges
	spec.ExternalTrafficPolicy, spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyCluster, 0
	if s.local {
		spec.ExternalTrafficPolicy, spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, s.nodePorts+2
	}
}
