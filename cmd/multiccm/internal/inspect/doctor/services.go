package doctor

import (
	"fmt"

	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

func checkServices(c Input, r *Report) {
	anotherCCMRuns := len(c.stockLeases()) > 0
	for _, service := range c.Services {
		ref := "service/" + service.Namespace + "/" + service.Name
		pending := serviceowner.WantsLoadBalancer(service) && len(service.Status.LoadBalancer.Ingress) == 0 && c.overdue(service.CreationTimestamp.Time)
		a := c.Assign(service)
		advice := c.Unserved(a)
		switch {
		case a.Shard == nil && a.Reason == sharding.OtherShard:
			r.add(Error, "UnservedService", advice.Cause, advice.Fix, ref)
		case a.Action == serviceowner.Serve && serviceowner.RequestsOther(service, a.Shard.View.Name):
			r.add(Warning, "OwnerUnchanged", fmt.Sprintf("The annotation %s names another shard than the Service's owner, %s, and moves nothing.", sharding.ShardKey, a.Shard.View.Name),
				"Remove the annotation, at the latest before a rollback to 0.1.0, which would leave the load balancer behind. To move the Service, create it again.", ref)
		case service.DeletionTimestamp != nil && serviceowner.HasFinalizer(service) && c.overdue(service.DeletionTimestamp.Time):
			r.add(Warning, "ServiceNotDeleted", "The Service was deleted, and still has the finalizer of a load balancer.", "multiccm explain shows what it waits for.", ref)
		case !pending:
		case a.Shard != nil:
			r.add(Warning, "ServiceWaiting", fmt.Sprintf("Shard %s serves the Service, but has given it no address.", a.Shard.View.Name),
				"multiccm explain shows the Event that names the cause.", ref)
		case a.Reason == serviceowner.NotDefault && !anotherCCMRuns:
			r.add(Error, "UnservedService", advice.Cause+" Nobody else has given it an address.", advice.Fix, ref)
		default:
			r.add(Warning, "UnservedService", advice.Cause+" It has no address, so probably nobody serves it.", advice.Fix, ref)
		}
	}
}
