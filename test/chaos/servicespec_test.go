package chaos

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// choice is a way for a Service to get its shard.
type choice string

const (
	byDefault    choice = ""
	byClass      choice = "class"
	byAnnotation choice = "annotation"
)

// placement is where a Service asks to be served.
type placement struct {
	shard  string
	kind   objectKind
	choice choice
}

// portSets map ports to the offsets of their node ports. A change between two of
// them adds a port, removes one, or moves one to another node port.
var portSets = []map[int32]int32{{80: 0}, {80: 0, 443: 1}, {80: 2}, {443: 1}}

var sourceSets = [][]string{nil, {"192.0.2.0/24"}, {"192.0.2.0/24", "203.0.113.0/24"}, {"203.0.113.0/24"}}

// serviceSpec is what a user writes.
type serviceSpec struct {
	placement
	name          string
	firstNodePort int32
	// portSet is an index into portSets, and wraps around.
	portSet int
	sources []string
	// clusterIP asks for no load balancer.
	clusterIP bool
}

func (s serviceSpec) nodePorts() map[int32]int32 {
	nodePorts := map[int32]int32{}
	for port, offset := range portSets[s.portSet%len(portSets)] {
		nodePorts[port] = s.firstNodePort + offset
	}
	return nodePorts
}

func (s serviceSpec) service() *v1.Service {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
	s.applyTo(service)
	return service
}

// applyTo leaves the finalizers and the status as they are.
func (s serviceSpec) applyTo(service *v1.Service) {
	const shardAnnotation = "multiccm.io/shard"
	delete(service.Annotations, shardAnnotation)
	if s.choice == byAnnotation {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, shardAnnotation, s.shard)
	}
	if s.kind == networkBalancer {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, "service.beta.kubernetes.io/aws-load-balancer-type", "nlb")
	}

	service.Spec = v1.ServiceSpec{Type: v1.ServiceTypeClusterIP, ClusterIP: service.Spec.ClusterIP, ClusterIPs: service.Spec.ClusterIPs}
	nodePorts := s.nodePorts()
	for _, port := range slices.Sorted(maps.Keys(nodePorts)) {
		service.Spec.Ports = append(service.Spec.Ports, v1.ServicePort{Name: fmt.Sprint("port-", port), Port: port})
	}
	if s.clusterIP {
		return
	}
	service.Spec.Type = v1.ServiceTypeLoadBalancer
	service.Spec.LoadBalancerSourceRanges = s.sources
	for i, port := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = nodePorts[port.Port]
	}
	if s.choice == byClass {
		service.Spec.LoadBalancerClass = new("multiccm.io/" + s.shard)
	}
}
