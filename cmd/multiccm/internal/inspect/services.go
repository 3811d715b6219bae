package inspect

import (
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// NoLoadBalancers is the reason of a shard that runs no service controller.
const NoLoadBalancers sharding.Reason = "NoLoadBalancers"

// Action returns what the shard must do about a Service. It assumes that a shard
// which could find an existing load balancer has done so, and recorded itself.
func (c *Cluster) Action(s *Shard, service *v1.Service) (serviceowner.Action, sharding.Reason) {
	if s.HasLease && !s.Health.ControllerConfig.Runs(shardstatus.ServiceController) {
		return serviceowner.Ignore, NoLoadBalancers
	}
	view := serviceowner.View{Shard: s.View.Name, Default: c.Default == s.View.Name, Peers: c.Peers, Now: c.Now}
	return view.Decide(service, serviceowner.Accepts(s.View.Type, service), serviceowner.Absent)
}

// Assignment is a Service's relation to all shards together.
type Assignment struct {
	// Shard is nil if none acts on it.
	Shard  *Shard
	Action serviceowner.Action
	Reason sharding.Reason

	// Named is the shard that the Service is owned by or asks for, whether or not it exists.
	Named sharding.Name
}

// Assign combines the decisions of all shards about service.
func (c *Cluster) Assign(service *v1.Service) Assignment {
	a := Assignment{Named: namedBy(service)}
	// No shard is named "none", so this is the reason that holds without any.
	_, a.Reason = serviceowner.View{Shard: serviceowner.NoShard}.Decide(service, true, serviceowner.Absent)
	if a.Named != "" {
		a.Reason = sharding.OtherShard
	}
	for _, s := range c.Shards {
		action, reason := c.Action(s, service)
		if action != serviceowner.Ignore {
			return Assignment{Shard: s, Action: action, Reason: reason, Named: a.Named}
		}
		if reason == serviceowner.OtherController {
			a.Reason = reason
		}
	}
	return a
}

func namedBy(service *v1.Service) sharding.Name {
	if owner, _ := serviceowner.Of(service); owner != "" || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return owner
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		if name, ours := serviceowner.ShardOfClass(*class); ours {
			return name
		}
		return ""
	}
	return sharding.Name(service.Annotations[sharding.ShardKey])
}
