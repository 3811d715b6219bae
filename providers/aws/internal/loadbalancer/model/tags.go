package model

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Keys of tags. They are stored in live accounts, so they can never change.
const (
	// ServiceTag is the stock CCM's, and holds NAMESPACE/NAME.
	ServiceTag = "kubernetes.io/service-name"
	// ClusterUIDTag holds Identity.ClusterUID.
	ClusterUIDTag = "multiccm.io/cluster-id"
	// ServiceUIDTag holds NAMESPACE/NAME/UID. A load balancer's name lacks the UID's last digit.
	ServiceUIDTag = "multiccm.io/service"
)

// stockTags returns the tags that the stock CCM puts on everything.
func (lb *LoadBalancer) stockTags(cluster map[string]string) map[string]string {
	tags := maps.Clone(lb.ExtraTags)
	maps.Copy(tags, cluster)
	delete(tags, ClusterUIDTag)
	delete(tags, ServiceUIDTag)
	return tags
}

// ListenerTags returns the tags of a new listener.
func (lb *LoadBalancer) ListenerTags(cluster map[string]string) map[string]string {
	tags := lb.stockTags(cluster)
	tags[ServiceTag] = lb.Service.String()
	return tags
}

// GroupTags returns the tags of a new security group.
func (lb *LoadBalancer) GroupTags(cluster map[string]string) map[string]string {
	tags := lb.stockTags(cluster)
	maps.Copy(tags, lb.ProofTags())
	return tags
}

// ProofTags returns the tags that prove which cluster and Service a resource was made for.
func (id Identity) ProofTags() map[string]string {
	tags := map[string]string{ServiceUIDTag: id.Service.String() + "/" + string(id.UID)}
	if id.ClusterUID != "" {
		tags[ClusterUIDTag] = id.ClusterUID
	}
	return tags
}

// Tags returns the tags of a new load balancer or target group.
func (lb *LoadBalancer) Tags(cluster map[string]string) map[string]string {
	tags := lb.GroupTags(cluster)
	tags[ServiceTag] = lb.Service.String()
	return tags
}

// AnnotatedTags returns those of Tags that the Service's annotation names.
func (lb *LoadBalancer) AnnotatedTags(cluster map[string]string) map[string]string {
	tags := lb.ListenerTags(cluster)
	maps.DeleteFunc(tags, func(key, _ string) bool {
		_, annotated := lb.ExtraTags[key]
		return !annotated
	})
	return tags
}

// OfAnotherCluster reports whether a resource's tags hold another cluster's ID.
func (id Identity) OfAnotherCluster(tags map[string]string) bool {
	return id.ClusterUID != "" && tags[ClusterUIDTag] != "" && tags[ClusterUIDTag] != id.ClusterUID
}

// TaggedService returns the Service that a resource's tags name. The UID is empty on
// a resource that the stock CCM made, and both are empty if the tags name none.
func TaggedService(tags map[string]string) (types.NamespacedName, types.UID) {
	parts := strings.Split(tags[ServiceUIDTag], "/")
	if len(parts) == 3 {
		return types.NamespacedName{Namespace: parts[0], Name: parts[1]}, types.UID(parts[2])
	}
	namespace, name, ok := strings.Cut(tags[ServiceTag], "/")
	if !ok {
		return types.NamespacedName{}, ""
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, ""
}
