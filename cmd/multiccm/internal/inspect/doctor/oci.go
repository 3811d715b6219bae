package doctor

import "github.com/multiccm/multiccm/sharding"

// checkOCITagging finds the Nodes whose instances the stock OCI CCM would tag. Here that
// takes the tagging controller, which is off by default and labels each Node that it has done.
func checkOCITagging(c Input, r *Report) {
	for _, node := range c.Nodes {
		_, openShift := node.Labels["node.openshift.io/os_id"]
		_, tagged := node.Labels["multiccm.io/oci-tags"]
		owner := sharding.OwnerOf(node).Shard
		hasStockCCM := c.Shard(owner) != nil && len(c.Shard(owner).Health.Children) > 0
		if openShift && owner.Type() == "oci" && !hasStockCCM && !tagged && c.overdue(node.CreationTimestamp.Time) {
			r.add(Error, "OCITaggingOff", "The stock OCI CCM tags the instances of an OpenShift cluster, and multiccm has not tagged this one.",
				"Add --controllers='*,tagging'. If that is set, multiccm explain shows the Event that names the obstacle.", nodeRef(node))
		}
	}
}
