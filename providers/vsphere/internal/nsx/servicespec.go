package nsx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

const classAnnotation = "loadbalancer.vmware.io/class"

// serviceSpec is what a Service asks for beside its ports. An empty field asks for nothing.
type serviceSpec struct {
	class, address  string
	sourceRanges    []netip.Prefix
	affinitySeconds int64
	healthCheckPort int32
}

// parse returns every reason why a Service cannot be served as it is written.
func (b *balancers) parse(service *v1.Service) (serviceSpec, error) {
	var errs []error
	spec := serviceSpec{class: cmp.Or(strings.TrimSpace(service.Annotations[classAnnotation]), defaultClass)}
	if _, known := b.classes[spec.class]; !known {
		errs = append(errs, fmt.Errorf("annotation %s: %q is none of the classes %s",
			classAnnotation, spec.class, strings.Join(slices.Sorted(maps.Keys(b.classes)), ", ")))
	}
	for i, port := range service.Spec.Ports {
		if port.Protocol != v1.ProtocolTCP && port.Protocol != v1.ProtocolUDP {
			errs = append(errs, fmt.Errorf("spec.ports[%d].protocol: NSX takes TCP and UDP, not %s", i, port.Protocol))
		}
		if port.NodePort == 0 {
			errs = append(errs, fmt.Errorf("spec.ports[%d].nodePort: NSX needs one, so allocateLoadBalancerNodePorts must be true", i))
		}
	}
	if text := strings.TrimSpace(service.Spec.LoadBalancerIP); text != "" {
		address, err := netip.ParseAddr(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("spec.loadBalancerIP: %q must be one IP address", text))
		}
		spec.address = address.String()
	}
	if service.Spec.SessionAffinity == v1.ServiceAffinityClientIP {
		spec.affinitySeconds = int64(v1.DefaultClientIPServiceAffinitySeconds)
		if config := service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
			spec.affinitySeconds = int64(ptr.Deref(config.ClientIP.TimeoutSeconds, v1.DefaultClientIPServiceAffinitySeconds))
		}
	}
	_, spec.healthCheckPort = servicehelpers.GetServiceHealthCheckPathPort(service)
	ranges, err := parseSourceRanges(service)
	spec.sourceRanges = ranges
	return spec, errors.Join(append(errs, err)...)
}

// parseSourceRanges returns none for a Service that is open to all. As in Kubernetes,
// the field beats the annotation.
func parseSourceRanges(service *v1.Service) (ranges []netip.Prefix, err error) {
	key, texts := "spec.loadBalancerSourceRanges", service.Spec.LoadBalancerSourceRanges
	if annotated := strings.TrimSpace(service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]); len(texts) == 0 && annotated != "" {
		key, texts = "annotation "+v1.AnnotationLoadBalancerSourceRangesKey, strings.Split(annotated, ",")
	}
	for _, text := range texts {
		_, network, err := netutils.ParseCIDRSloppy(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %q must be a CIDR, such as 192.0.2.0/24", key, text)
		}
		ranges = append(ranges, netip.MustParsePrefix(network.String()))
	}
	// Kubernetes takes this for "all", whatever the family.
	if len(ranges) == 1 && ranges[0].String() == "0.0.0.0/0" {
		return nil, nil
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return slices.Compact(ranges), nil
}
