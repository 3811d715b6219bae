package explain

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

// Service explains a Service.
func Service(c *inspect.Cluster, service *v1.Service, events []*v1.Event) Report {
	r := newReport(c, "Service", service.Namespace, service.Name, events)
	r.noteService(c, service)
	r.noteProblems(c, "service/"+service.Namespace+"/"+service.Name, events)
	for _, s := range c.Shards {
		reason := c.Decide(s, service).Reason
		r.Shards = append(r.Shards, ShardDecision{Shard: s.View.Name, Reason: reason, Why: inspect.ServiceCause(reason)})
	}

	a := c.Assign(service)
	r.Reason = a.Reason
	if a.Shard == nil {
		advice := c.Unserved(a)
		r.Why, r.Next, r.IfStuck = advice.Cause, "No shard writes to the Service.", advice.Fix
		return r
	}
	r.Owner, r.Why = a.Shard.View.Name, inspect.ServiceCause(a.Reason)
	switch {
	case a.Action == serviceowner.CleanUp:
		r.Next = fmt.Sprintf("Shard %s deletes the load balancer, and then removes its finalizer.", r.Owner)
		r.IfStuck = "A DeleteLoadBalancerFailed Event names the cause. Removing the finalizer by hand may leave the load balancer behind."
	case len(service.Status.LoadBalancer.Ingress) == 0:
		r.Next = fmt.Sprintf("Shard %s creates the load balancer, and writes its address to the Service.", r.Owner)
		r.IfStuck = "A SyncLoadBalancerFailed Event names the cause."
	default:
		r.Next = fmt.Sprintf("Shard %s keeps the load balancer in step with the Service and with its own Nodes.", r.Owner)
		r.IfStuck = "A SyncLoadBalancerFailed or UpdateLoadBalancerFailed Event names the cause."
	}
	if a.Action == serviceowner.Serve && serviceowner.RequestsOther(service, r.Owner) {
		r.Next += " Note that " + serviceowner.ExplainEdit(service, r.Owner) + "."
	}
	r.stall(a.Shard)
	return r
}

func (r *Report) noteService(c *inspect.Cluster, service *v1.Service) {
	r.note("type", string(service.Spec.Type))
	r.note("class", ptr.Deref(service.Spec.LoadBalancerClass, "<none>"))
	r.note("owner record", string(serviceowner.Of(service)))
	r.note(sharding.ShardKey, service.Annotations[sharding.ShardKey])
	for _, finalizer := range service.Finalizers {
		r.note("finalizer", finalizer)
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		r.note("address", cmp.Or(ingress.Hostname, ingress.IP))
	}
	if service.DeletionTimestamp != nil {
		r.note("deleted", c.Age(service.DeletionTimestamp.Time)+" ago")
	}
	if service.Spec.LoadBalancerClass == nil {
		r.note("default shard", string(cmp.Or(c.Default, serviceowner.NoShard)))
	}
}
