package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

const (
	preserveClientIP = "preserve_client_ip.enabled"
	proxyProtocolV2  = "proxy_protocol_v2.enabled"

	// These are AWS's own defaults. It applies them whenever the stock CCM writes the
	// attributes of a Service that lacks the annotation.
	defaultIdleTimeout     = 60
	defaultLogInterval     = 60
	defaultDrainingTimeout = 300
)

// Settings are the parts of a shard's configuration that shape its load balancers.
type Settings struct {
	config.LoadBalancers
	ClusterName string
}

// typeOf returns the annotation "type" as the reader would.
func typeOf(service *v1.Service) string {
	return strings.ToLower(strings.TrimSpace(service.Annotations[AnnotationType]))
}

// Declines reports whether the Service asks for the AWS Load Balancer Controller.
func Declines(service *v1.Service) bool {
	return typeOf(service) == "external" || typeOf(service) == "nlb-ip"
}

// Parse returns the load balancer that a Service asks for, and every validation
// error. The LoadBalancer is never nil, since an invalid Service's targets are still
// updated and its resources deleted.
func Parse(service *v1.Service, settings Settings) (*LoadBalancer, error) {
	if typeOf(service) == "nlb" {
		return parse(service, settings, Network)
	}
	lb, err := parse(service, settings, Classic)
	if Declines(service) {
		lb.Valid = false
		err = fmt.Errorf("annotation %s is %q, which asks for the AWS Load Balancer Controller, but load balancer %s is not that controller's: "+
			"put the annotation back, or create the Service anew to replace it", AnnotationType, typeOf(service), lb.Name)
	}
	return lb, err
}

// ParseAsClassic is Parse for a Service that has a Classic load balancer, though its
// type is "nlb" in another spelling. The stock CCM makes one for it. It returns false
// for any other Service.
func ParseAsClassic(service *v1.Service, settings Settings) (*LoadBalancer, bool) {
	if typeOf(service) != "nlb" || service.Annotations[AnnotationType] == "nlb" {
		return nil, false
	}
	lb, _ := parse(service, settings, Classic)
	return lb, lb.Valid
}

func parse(service *v1.Service, settings Settings, kind Kind) (*LoadBalancer, error) {
	r := newReader(kind, service.Annotations)
	if !slices.Contains([]string{"", "nlb", "classic", "clb", "elb"}, r.values[keyType]) {
		r.doubtful(keyType)
	}
	r.checkSpec(&service.Spec)
	lb := &LoadBalancer{
		Identity:       identify(service, settings.ClusterName),
		Kind:           kind,
		Internal:       r.internal(),
		Subnets:        r.subnets(),
		ElasticIPs:     r.list(keyElasticIPs),
		PrivateIPs:     r.list(keyPrivateIPs),
		ExtraTags:      r.pairs(keyTags),
		SecurityGroups: r.securityGroups(settings),
		UDP:            slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Protocol == v1.ProtocolUDP }),
		Listeners:      r.listeners(service.Spec.Ports),
		OpenPorts:      r.openPorts(service.Spec.Ports),
		TLSPolicy:      r.values[keyTLSPolicy],
		ProxyProtocol:  r.proxyProtocol(),
		Attributes:     r.attributes(),
	}
	lb.NodeLabels, lb.BadNodeLabels = r.nodeLabels()
	lb.TargetGroupAttributes = r.targetGroupAttributes(lb.UDP)
	r.readAccess(lb, service, settings)
	if len(lb.Listeners) > 0 {
		lb.Health = r.healthCheck(service, lb.Listeners[0].NodePort, settings)
	}
	lb.Valid = len(r.errs) == 0
	lb.Warnings = r.warnings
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

// nodeLabels also reports whether the selector is one that no Node can ever match.
func (r *reader) nodeLabels() (labels map[string]string, bad bool) {
	labels = r.trimmedPairs(keyNodeLabels)
	for name, value := range labels {
		if len(validation.IsQualifiedName(name)) > 0 || len(validation.IsValidLabelValue(value)) > 0 {
			r.invalid(keyNodeLabels)
			return labels, true
		}
	}
	return labels, false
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
		LogInterval:     r.optionalNumber(keyLogInterval, math.MinInt32, math.MaxInt32, defaultLogInterval),
		Draining:        r.boolean(keyDraining),
		DrainingTimeout: r.optionalNumber(keyDrainingTimeout, 0, 3600, defaultDrainingTimeout),
		IdleTimeout:     r.optionalNumber(keyIdleTimeout, 1, 4000, defaultIdleTimeout),
	}
	if a.Log && a.LogBucket == "" {
		r.invalid(keyLogBucket)
	}
	if a.Log && a.LogInterval != 5 && a.LogInterval != 60 {
		r.invalid(keyLogInterval)
	}
	return a
}

func (r *reader) targetGroupAttributes(udp bool) map[string]string {
	attributes := r.trimmedPairs(keyGroupAttributes)
	for name, value := range attributes {
		mayBeOff := !udp || name != preserveClientIP
		switch {
		case name != preserveClientIP && name != proxyProtocolV2:
			r.doubtful(keyGroupAttributes)
			delete(attributes, name)
		case value != "true" && (value != "false" || !mayBeOff):
			r.invalid(keyGroupAttributes)
		}
	}
	return attributes
}
