package inspect

import (
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

// NoLoadBalancers is the reason of a shard that runs no service controller.
const NoLoadBalancers sharding.Reason = "NoLoadBalancers"

// Duty returns what the shard owes a Service. It presumes that a shard which
// could find the Service's load balancer has done so, and pinned the Service.
func (c *Cluster) Duty(s *Shard, service *v1.Service) (sharding.Duty, sharding.Reason) {
	if s.HasLease && !s.Health.Duties.Runs(sharding.ServiceController) {
		return sharding.Ignore, NoLoadBalancers
	}
	view := sharding.ServiceView{Shard: s.View.Name, Default: c.Default == s.View.Name, Peers: c.Peers, Now: c.Now}
	return view.Judge(service, s.View.Accepts(service), sharding.Absent)
}

// Assignment is how a Service stands to all shards together.
type Assignment struct {
	// Shard is nil if none has a Duty.
	Shard  *Shard
	Duty   sharding.Duty
	Reason sharding.Reason

	// Named is the shard that the Service is pinned to or asks for, whether or not it exists.
	Named sharding.Name
}

// Assign judges service by every shard.
func (c *Cluster) Assign(service *v1.Service) Assignment {
	a := Assignment{Named: namedBy(service)}
	// No shard is named "none", so this is the reason that holds without any.
	_, a.Reason = sharding.ServiceView{Shard: sharding.NoShard}.Judge(service, true, sharding.Absent)
	if a.Named != "" {
		a.Reason = sharding.OtherShard
	}
	for _, s := range c.Shards {
		duty, reason := c.Duty(s, service)
		if duty != sharding.Ignore {
			return Assignment{Shard: s, Duty: duty, Reason: reason, Named: a.Named}
		}
		if reason == sharding.OtherController {
			a.Reason = reason
		}
	}
	return a
}

func namedBy(service *v1.Service) sharding.Name {
	if pin, _ := sharding.PinOf(service); pin != "" || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return pin
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		if name, ours := sharding.ShardOfClass(*class); ours {
			return name
		}
		return ""
	}
	return sharding.Name(service.Annotations[sharding.ShardKey])
}
