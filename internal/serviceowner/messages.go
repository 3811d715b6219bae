package serviceowner

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

// Explain says, for a Decision to Report, why the Service is stuck and how to go on.
func (v View) Explain(service *v1.Service, d Decision) string {
	const byHand = "If its load balancer is gone, remove the finalizer by hand"
	switch {
	case d.Reason == AwaitsSearch:
		return fmt.Sprintf("the Service has a finalizer and no load balancer here, and shard %s has yet to look for one. "+
			"Get that shard working or, if it is retired, delete its Lease", d.WaitsFor)
	case d.Reason == OtherController:
		return "the Service has no load balancer here, and its finalizer is left to the stock CCM that runs in the cluster. " + byHand
	case d.Reason == NotDefault:
		return "the Service has no load balancer here, and only a running default shard (--default-load-balancer) would remove its finalizer. " + byHand
	case v.exists(d.WaitsFor):
		return fmt.Sprintf("only shard %s can delete the load balancer, and no replica runs that shard. "+
			"Start one or, if the shard is retired, delete its Lease", d.WaitsFor)
	case Of(service) != "":
		return fmt.Sprintf("the Service belongs to shard %q, which does not exist, and its load balancer is not here. "+
			"Run that shard, or create the Service again", d.WaitsFor)
	}
	return fmt.Sprintf("the annotation %s asks for shard %q, which does not exist", sharding.ShardKey, d.WaitsFor)
}

// ExplainEdit says what an annotation that names another shard than the owner does, and what it does not.
func ExplainEdit(service *v1.Service, owner sharding.Name) string {
	return fmt.Sprintf("the annotation %s names %q, but the load balancer stays with shard %s. "+
		"To move it, create the Service again. Otherwise remove the annotation", sharding.ShardKey, Requested(service), owner)
}
