package inspect

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// NoLoadBalancers is the reason of a shard that runs no service controller.
const NoLoadBalancers sharding.Reason = "NoLoadBalancers"

// serviceView returns what the named shard knows about the others.
func (c *Cluster) serviceView(name sharding.Name) serviceowner.View {
	view := serviceowner.View{Shard: name, Default: c.Default, Peers: c.Peers, Now: c.Now}
	for _, s := range c.Shards {
		if s.View.Name != name && s.Health.ControllerConfig.Runs(shardstatus.ServiceController) {
			view.Others = append(view.Others, s.View.Name)
		}
	}
	view.StockCCM = slices.ContainsFunc(c.Leases, func(lease *coordinationv1.Lease) bool { return serviceowner.IsStockCCM(lease, c.Peers, c.Now) })
	return view
}

// Decide returns what the shard must do about a Service. It assumes that the owner has
// the load balancer, and that no other shard has, since that would have recorded itself.
func (c *Cluster) Decide(s *Shard, service *v1.Service) serviceowner.Decision {
	if s.HasLease && !s.Health.ControllerConfig.Runs(shardstatus.ServiceController) {
		return serviceowner.Decision{Reason: NoLoadBalancers}
	}
	existence := serviceowner.Absent
	if serviceowner.Of(service) == s.View.Name {
		existence = serviceowner.Present
	}
	return c.serviceView(s.View.Name).Decide(service, serviceowner.Accepts(s.View.Type, service), existence)
}

// Assignment is a Service's relation to all shards together.
type Assignment struct {
	// Shard is nil if none serves it or cleans it up.
	Shard *Shard
	serviceowner.Decision

	// Named is the shard that the Service is owned by or asks for, whether or not it exists.
	Named sharding.Name
}

// Assign combines the decisions of all shards about service.
func (c *Cluster) Assign(service *v1.Service) Assignment {
	a := Assignment{Named: namedBy(service)}
	// No shard is named "-", so this is the reason that holds without any.
	a.Reason = serviceowner.View{Shard: "-"}.Decide(service, true, serviceowner.Absent).Reason
	if a.Named != "" {
		a.Reason = sharding.OtherShard
	}
	for _, s := range c.Shards {
		decision := c.Decide(s, service)
		if decision.Action == serviceowner.Serve || decision.Action == serviceowner.CleanUp {
			return Assignment{Shard: s, Decision: decision, Named: a.Named}
		}
		if decision.Reason == serviceowner.AwaitsSearch || decision.Reason == serviceowner.OtherController && a.Reason != serviceowner.AwaitsSearch {
			a.Decision = decision
		}
	}
	return a
}

func namedBy(service *v1.Service) sharding.Name {
	if owner := serviceowner.Of(service); owner != "" || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return owner
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		if name, ours := serviceowner.ShardOfClass(*class); ours {
			return name
		}
		return ""
	}
	if requested := serviceowner.Requested(service); requested != serviceowner.NoShard {
		return requested
	}
	return ""
}
