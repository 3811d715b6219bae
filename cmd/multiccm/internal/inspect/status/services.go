package status

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// ServiceCounts are of a shard's Services. Those that are Waiting for an address, or
// Deleting their load balancer, are Owned too.
type ServiceCounts struct {
	Owned    int `json:"owned"`
	Waiting  int `json:"waiting"`
	Deleting int `json:"deleting"`
}

// ServiceGroup is the Services that no shard serves for one reason.
type ServiceGroup struct {
	Reason   sharding.Reason `json:"reason"`
	Why      string          `json:"why"`
	Services []string        `json:"services"`
}

// AddServices adds the cluster's Services to a Report of that cluster.
func (r *Report) AddServices(c *inspect.Cluster, services []*v1.Service) {
	counts := map[sharding.Name]*ServiceCounts{}
	for i, s := range r.Shards {
		counts[s.Name] = &ServiceCounts{}
		if s.Health.ControllerConfig.Runs(shardstatus.ServiceController) {
			r.Shards[i].Services = counts[s.Name]
		}
	}
	for _, service := range services {
		if !serviceowner.Concerns(service) {
			continue
		}
		a := c.Assign(service)
		if a.Shard == nil {
			r.addUnserved(a.Reason, c.Unserved(a).Cause, service.Namespace+"/"+service.Name)
			continue
		}
		count := counts[a.Shard.View.Name]
		count.Owned++
		if a.Action == serviceowner.CleanUp {
			count.Deleting++
		} else if !serviceowner.HasAddress(service) {
			count.Waiting++
		}
	}
	slices.SortFunc(r.Unserved, func(a, b ServiceGroup) int { return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Why, b.Why)) })
}

func (r *Report) addUnserved(reason sharding.Reason, why, service string) {
	at := slices.IndexFunc(r.Unserved, func(group ServiceGroup) bool { return group.Reason == reason && group.Why == why })
	if at < 0 {
		at = len(r.Unserved)
		r.Unserved = append(r.Unserved, ServiceGroup{Reason: reason, Why: why})
	}
	r.Unserved[at].Services = append(r.Unserved[at].Services, service)
}
