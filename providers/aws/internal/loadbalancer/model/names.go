package model

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	maxNameLength = 32
	hashBytes     = 5

	// ClassicGroupPrefix and the load balancer's name make that of a Classic one's security group.
	ClassicGroupPrefix = "k8s-elb-"
	// NetworkGroupDescription is that of a Network load balancer's security group.
	NetworkGroupDescription = "[k8s] Managed SecurityGroup for LoadBalancer"
)

var (
	notAlphanumeric  = regexp.MustCompile(`[^a-zA-Z0-9]`)
	loadBalancerName = regexp.MustCompile(`^a[0-9a-f]{31}$`)
	groupName        = regexp.MustCompile(`^k8s-([a-z0-9]{1,8}-[a-z0-9]{1,8}-[0-9a-f]{10}|tg-.+)$`)
)

// IsLoadBalancerName reports whether some Service's load balancer could have the name.
func IsLoadBalancerName(name string) bool { return loadBalancerName.MatchString(name) }

// IsTargetGroupName reports whether some Service's target group could have the name.
func IsTargetGroupName(name string) bool { return groupName.MatchString(name) }

// NameOf returns the name of the load balancer of the Service with a UID.
func NameOf(uid types.UID) string {
	name := "a" + strings.ReplaceAll(string(uid), "-", "")
	return name[:min(len(name), maxNameLength)]
}

// Identity is all that the names and tags of a Service's resources depend on.
type Identity struct {
	// Name is the name of the load balancer, of either kind.
	Name    string
	Service types.NamespacedName
	UID     types.UID
	// ClusterName is the value of --cluster-name, and not the cluster's ID.
	ClusterName string
	// ClusterUID is what Options.ClusterID returned, and may be empty. Unlike the ID in
	// the tag kubernetes.io/cluster, no two clusters share it. Parse does not set it.
	ClusterUID string
}

func identify(service *v1.Service, clusterName string) Identity {
	return Identity{
		Name:        NameOf(service.UID),
		Service:     types.NamespacedName{Namespace: service.Namespace, Name: service.Name},
		UID:         service.UID,
		ClusterName: clusterName,
	}
}

// NamePrefix begins the names of the Service's target groups and of its Network
// load balancer's security group. Other Services can have the same.
func (id Identity) NamePrefix() string {
	return fmt.Sprintf("k8s-%.8s-%.8s-", notAlphanumeric.ReplaceAllString(id.Service.Namespace, ""), notAlphanumeric.ReplaceAllString(id.Service.Name, ""))
}

// SecurityGroup returns the name and description of a load balancer's own group.
func (id Identity) SecurityGroup(kind Kind) (name, description string) {
	if kind == Classic {
		return ClassicGroupPrefix + id.Name, fmt.Sprintf("Security group for Kubernetes ELB %s (%s)", id.Name, id.Service)
	}
	hash := sha256.Sum256([]byte(id.ClusterName + id.Service.Name + id.Service.Namespace + string(id.UID)))
	return id.NamePrefix() + hex.EncodeToString(hash[:hashBytes]), NetworkGroupDescription
}

// TargetGroupSpec holds the settings of a target group that its name depends on. A
// change to one replaces the group.
type TargetGroupSpec struct {
	NodePort                 int32
	Protocol, HealthProtocol string
	HealthInterval           int32
}

// TargetGroupSpec returns the spec of a listener's target group.
func (lb *LoadBalancer) TargetGroupSpec(l Listener) TargetGroupSpec {
	return TargetGroupSpec{NodePort: l.NodePort, Protocol: l.NodeProtocol, HealthProtocol: lb.Health.Protocol, HealthInterval: lb.Health.Interval}
}

// TargetGroupName returns the name of a new target group for a Service port.
func (id Identity) TargetGroupName(clusterID string, port int32, spec TargetGroupSpec) string {
	return id.NamePrefix() + id.targetGroupHash(clusterID, spec)(port)
}

// NamedTargetGroup reports whether a target group's name was generated for this
// Service. That identifies a detached group without the permission to read its tags.
// The Service port is the only input of the hash that a group does not show, so
// every port is tried.
func (id Identity) NamedTargetGroup(clusterID, name string, spec TargetGroupSpec) bool {
	suffix, ok := strings.CutPrefix(name, id.NamePrefix())
	if !ok || len(suffix) != hex.EncodedLen(hashBytes) {
		return false
	}
	hash := id.targetGroupHash(clusterID, spec)
	for port := int32(1); port <= math.MaxUint16; port++ {
		if hash(port) == suffix {
			return true
		}
	}
	return false
}

func (id Identity) targetGroupHash(clusterID string, spec TargetGroupSpec) func(port int32) string {
	before := clusterID + id.Service.Namespace + id.Service.Name
	after := fmt.Sprintf("%d%sinstance%s%d", spec.NodePort, spec.Protocol, spec.HealthProtocol, spec.HealthInterval)
	return func(port int32) string {
		hash := sha1.Sum([]byte(before + strconv.Itoa(int(port)) + after))
		return hex.EncodeToString(hash[:hashBytes])
	}
}
