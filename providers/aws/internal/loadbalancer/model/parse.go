package model

import (
	"errors"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

const (
	preserveClientIP = "preserve_client_ip.enabled"
	proxyProtocolV2  = "proxy_protocol_v2.enabled"

	defaultIdleTimeout = 60
)

// Settings are the parts of a shard's configuration that shape its load balancers.
type Settings struct {
	config.LoadBalancers
	ClusterName string
}

// Declines reports whether the Service asks for the AWS Load Balancer Controller.
func Declines(service *v1.Service) bool {
	kind := service.Annotations[AnnotationType]
	return kind == "external" || kind == "nlb-ip"
}

// Parse returns the load balancer that a Service asks for, and every validation
// error. The LoadBalancer is never nil, since an invalid Service's targets are still
// updated and its resources deleted.
func Parse(service *v1.Service, settings Settings) (*LoadBalancer, error) {
	kind := Classic
	if service.Annotations[AnnotationType] == "nlb" {
		kind = Network
	}
	r := newReader(kind, service.Annotations)
	r.checkSpec(&service.Spec)
	lb := &LoadBalancer{
		Identity:       identify(service, settings.ClusterName),
		Kind:           kind,
		Internal:       r.values[keyInternal] != "" && r.values[keyInternal] != "false",
		Subnets:        r.subnets(),
		ElasticIPs:     r.list(keyElasticIPs),
		PrivateIPs:     r.list(keyPrivateIPs),
		ExtraTags:      r.pairs(keyTags),
		NodeLabels:     r.pairs(keyNodeLabels),
		SecurityGroups: r.securityGroups(settings),
		UDP:            slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Protocol == v1.ProtocolUDP }),
		Listeners:      r.listeners(service.Spec.Ports),
		OpenPorts:      r.openPorts(service.Spec.Ports),
		TLSPolicy:      r.values[keyTLSPolicy],
		ProxyProtocol:  r.proxyProtocol(),
		Attributes:     r.attributes(),
	}
	lb.SourceRanges = r.sourceRanges(service, lb.enforcesRanges(settings))
	lb.TargetGroupAttributes = r.targetGroupAttributes(lb.UDP)
	if len(lb.Listeners) > 0 {
		lb.Health = r.healthCheck(service, lb.Listeners[0].NodePort, settings)
	}
	lb.Valid = len(r.errs) == 0
	return lb, errors.Join(r.errs...)
}

func (r *reader) checkSpec(spec *v1.ServiceSpec) {
	if spec.SessionAffinity != "" && spec.SessionAffinity != v1.ServiceAffinityNone {
		r.errorf("spec.sessionAffinity is %s: want None", spec.SessionAffinity)
	}
	if spec.LoadBalancerIP != "" {
		r.errorf("spec.loadBalancerIP is set: want none, as only %s and %s can choose an address", AnnotationElasticIPs, AnnotationPrivateIPs)
	}
}

func (r *reader) subnets() []string {
	subnets := r.list(keySubnets)
	if r.has(keySubnets) && len(subnets) == 0 {
		r.invalid(keySubnets)
	}
	return subnets
}

func (r *reader) securityGroups(settings Settings) SecurityGroups {
	groups := SecurityGroups{Managed: true, Given: r.list(keySecurityGroups), Extra: r.list(keyExtraSecurityGroups)}
	mode := settings.NLBSecurityGroupMode
	switch {
	case r.kind == Classic:
		if len(groups.Given) == 0 && settings.ElbSecurityGroup != "" {
			groups.Given = []string{settings.ElbSecurityGroup}
		}
	case mode == "":
		groups.Managed = false
	case mode != config.NLBSecurityGroupManaged:
		r.errorf("NLBSecurityGroupMode in the shard's configuration is %q: want %s, or no value", mode, config.NLBSecurityGroupManaged)
	}
	return groups
}

func (lb *LoadBalancer) enforcesRanges(settings Settings) bool {
	ownGroup := lb.SecurityGroups.Managed && len(lb.SecurityGroups.Given) == 0
	return ownGroup || lb.Kind == Network && !settings.DisableSecurityGroupIngress
}

// sourceRanges leaves out IPv6 ranges, from which no client of an IPv4 load balancer can come.
func (r *reader) sourceRanges(service *v1.Service, enforced bool) []string {
	field := "annotation " + v1.AnnotationLoadBalancerSourceRangesKey
	if len(service.Spec.LoadBalancerSourceRanges) > 0 {
		field = "spec.loadBalancerSourceRanges"
	}
	parsed, err := servicehelpers.GetLoadBalancerSourceRanges(service)
	if err != nil {
		r.errorf("%s cannot be read: want CIDRs, such as 10.0.0.0/24", field)
		return nil
	}
	ranges := slices.DeleteFunc(parsed.StringSlice(), func(cidr string) bool { return strings.Contains(cidr, ":") })
	if len(ranges) == 0 && enforced {
		r.errorf("%s holds only IPv6 ranges: want an IPv4 range, as the load balancer has no IPv6 address", field)
	}
	slices.Sort(ranges)
	return ranges
}

func (r *reader) proxyProtocol() bool {
	value := r.values[keyProxyProtocol]
	if value != "" && value != "*" {
		r.invalid(keyProxyProtocol)
	}
	return value == "*"
}

func (r *reader) attributes() Attributes {
	a := Attributes{
		CrossZone:       r.boolean(keyCrossZone),
		Log:             r.boolean(keyLogEnabled),
		LogBucket:       r.values[keyLogBucket],
		LogPrefix:       r.values[keyLogPrefix],
		LogInterval:     r.optionalNumber(keyLogInterval, math.MinInt32, math.MaxInt32),
		Draining:        r.boolean(keyDraining),
		DrainingTimeout: r.optionalNumber(keyDrainingTimeout, 0, 3600),
		IdleTimeout:     defaultIdleTimeout,
	}
	if timeout := r.optionalNumber(keyIdleTimeout, 1, 4000); timeout != nil {
		a.IdleTimeout = *timeout
	}
	if a.Log && a.LogBucket == "" {
		r.invalid(keyLogBucket)
	}
	if a.Log && a.LogInterval != nil && *a.LogInterval != 5 && *a.LogInterval != 60 {
		r.invalid(keyLogInterval)
	}
	return a
}

func (r *reader) targetGroupAttributes(udp bool) map[string]string {
	attributes := r.pairs(keyGroupAttributes)
	for name, value := range attributes {
		known := name == preserveClientIP || name == proxyProtocolV2
		mayBeOff := !udp || name != preserveClientIP
		allowed := value == "true" || value == "false" && mayBeOff
		if !known || !allowed {
			r.invalid(keyGroupAttributes)
		}
	}
	return attributes
}
