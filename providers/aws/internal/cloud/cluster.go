package cloud

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	// ClusterTagPrefix is followed by a cluster's ID in the key of its tag.
	ClusterTagPrefix = "kubernetes.io/cluster/"

	legacyClusterTag = "KubernetesCluster"
	ownedValue       = "owned"
)

// Cluster recognises and writes the tags of one cluster. Its ID is unrelated to --cluster-name.
type Cluster struct {
	ID string

	// Legacy is true if new resources also get the tag KubernetesCluster.
	Legacy bool
}

// Tagged reports whether a resource belongs to the cluster, alone or with others.
func (c Cluster) Tagged(tags []types.Tag) bool {
	return slices.ContainsFunc(tags, func(tag types.Tag) bool { return clusterOf(tag) == c.ID })
}

// Foreign reports whether a resource is tagged for other clusters, and not for this one.
func (c Cluster) Foreign(tags []types.Tag) bool {
	return !c.Tagged(tags) && slices.ContainsFunc(tags, func(tag types.Tag) bool { return clusterOf(tag) != "" })
}

// Owns reports whether a resource belongs to the cluster alone.
func (c Cluster) Owns(tags []types.Tag) bool {
	return slices.ContainsFunc(tags, func(tag types.Tag) bool {
		return clusterOf(tag) == c.ID && (isLegacy(tag) || aws.ToString(tag.Value) == ownedValue)
	})
}

// Tags returns the tags for a resource that the cluster owns.
func (c Cluster) Tags() map[string]string {
	tags := map[string]string{ClusterTagPrefix + c.ID: ownedValue}
	if c.Legacy {
		tags[legacyClusterTag] = c.ID
	}
	return tags
}

func clusterFromTags(tags []types.Tag) (Cluster, error) {
	var ids []string
	for _, tag := range tags {
		id := clusterOf(tag)
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	switch len(ids) {
	case 0:
		return Cluster{}, fmt.Errorf("it has no tag %sID", ClusterTagPrefix)
	case 1:
		return Cluster{ID: ids[0], Legacy: slices.ContainsFunc(tags, isLegacy)}, nil
	default:
		slices.Sort(ids)
		return Cluster{}, fmt.Errorf("its tags name several clusters: %s", strings.Join(ids, ", "))
	}
}

// clusterOf returns the ID of the cluster that a tag names, or "".
func clusterOf(tag types.Tag) string {
	if isLegacy(tag) {
		return aws.ToString(tag.Value)
	}
	if id, ok := strings.CutPrefix(aws.ToString(tag.Key), ClusterTagPrefix); ok {
		return id
	}
	return ""
}

func isLegacy(tag types.Tag) bool { return aws.ToString(tag.Key) == legacyClusterTag }
