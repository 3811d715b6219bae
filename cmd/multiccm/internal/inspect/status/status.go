// Package status summarises a cluster's shards, and the Nodes and Services that none of them owns.
package status

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// Report is the output of "multiccm status". Its JSON is a promise.
type Report struct {
	Time                time.Time     `json:"time"`
	LeaseNamespace      string        `json:"leaseNamespace"`
	Shards              []Shard       `json:"shards"`
	DefaultLoadBalancer sharding.Name `json:"defaultLoadBalancer,omitempty"`
	Unowned             []Group       `json:"unowned"`

	// Unserved are the Services of type LoadBalancer that no shard serves.
	Unserved []ServiceGroup `json:"unserved,omitempty"`
}

// Shard is one shard's state.
type Shard struct {
	Name     sharding.Name `json:"name"`
	Schemes  []string      `json:"schemes"`
	Scopes   []string      `json:"scopes"`
	Selector string        `json:"selector,omitempty"`

	// PodCIDRPools is the shard's --pod-cidr.
	PodCIDRPools []netip.Prefix `json:"podCIDRPools,omitempty"`

	// Holder is empty once the Lease has been released or has run out.
	Holder  string    `json:"holder,omitempty"`
	Renewed time.Time `json:"renewed,omitzero"`
	Acting  bool      `json:"acting"`

	// Backend is the state of the worst endpoint. Health is the last holder's own account.
	Backend shardstatus.EndpointState `json:"backend"`
	Health  shardstatus.Health        `json:"health"`

	Nodes Counts `json:"nodes"`
	Brake bool   `json:"brake"`

	// Services and Routes are absent if the shard does not run that controller.
	// Services is also absent if they may not be read.
	Services *ServiceCounts `json:"services,omitempty"`
	Routes   *RouteCounts   `json:"routes,omitempty"`

	idle, brake string
	problems    []shardstatus.Problem
}

// RouteCounts are of a shard's Nodes, by whether they have all their routes.
type RouteCounts struct {
	Routed   int `json:"routed"`
	Unrouted int `json:"unrouted"`
}

// Counts are of a shard's Nodes. Stopped and Missing ones are Owned too, and Waiting ones may be.
type Counts struct {
	Owned   int `json:"owned"`
	Waiting int `json:"waiting"`
	Stopped int `json:"stopped"`
	Missing int `json:"missing"`
}

// Group is the Nodes that no shard owns for one reason.
type Group struct {
	Reason sharding.Reason `json:"reason"`
	Nodes  []string        `json:"nodes"`
}

// unknown is the state of a backend that has no holder to report on it.
const unknown shardstatus.EndpointState = "unknown"

// Of returns the status of a cluster.
func Of(c *inspect.Cluster) Report {
	report := Report{Time: c.Now.UTC(), LeaseNamespace: c.Namespace, Shards: []Shard{}, DefaultLoadBalancer: c.Default, Unowned: []Group{}}
	counts, unowned := map[sharding.Name]*Counts{}, map[sharding.Reason][]string{}
	for _, s := range c.Shards {
		counts[s.View.Name] = &Counts{}
	}
	for _, node := range c.Nodes {
		placement := c.Place(node)
		if placement.Relation != sharding.Owned {
			unowned[placement.Reason] = append(unowned[placement.Reason], node.Name)
		}
		for _, s := range placement.Shards {
			counts[s.View.Name].add(placement.Relation, deletion.StateOf(s.Status(node)))
		}
	}
	for _, s := range c.Shards {
		shard := describe(s, *counts[s.View.Name])
		shard.Routes = countRoutes(s, c.Nodes)
		report.Shards = append(report.Shards, shard)
	}
	for _, reason := range slices.Sorted(maps.Keys(unowned)) {
		report.Unowned = append(report.Unowned, Group{Reason: reason, Nodes: unowned[reason]})
	}
	return report
}

func (c *Counts) add(relation sharding.Relation, state deletion.State) {
	if relation == sharding.Owned {
		c.Owned++
	}
	switch state {
	case deletion.StateWaiting:
		c.Waiting++
	case deletion.StateStopped:
		c.Stopped++
	case deletion.StateMissing:
		c.Missing++
	}
}

func countRoutes(s *inspect.Shard, nodes []*v1.Node) *RouteCounts {
	if !s.Health.ControllerConfig.Runs(shardstatus.RouteController) {
		return nil
	}
	var counts RouteCounts
	for _, node := range nodes {
		_, routed := s.Routed(node)
		switch {
		case s.View.Ownership(node).Relation != sharding.Owned:
		case routed:
			counts.Routed++
		default:
			counts.Unrouted++
		}
	}
	return &counts
}

func describe(s *inspect.Shard, counts Counts) Shard {
	shard := Shard{
		Name:         s.View.Name,
		Schemes:      append(append([]string{}, s.View.Type.Schemes...), s.View.KeptSchemes...),
		PodCIDRPools: s.PodCIDRs,
		Scopes:       append([]string{}, s.View.Scopes...),
		Selector:     s.Selector.String(),
		Renewed:      s.Renewed.UTC(),
		Acting:       s.Idle() == "",
		Backend:      unknown,
		Health:       s.Health,
		Nodes:        counts,
		Brake:        s.Brake() != "",
		brake:        s.Brake(),
		problems:     s.Problems(),
		idle:         s.Idle(),
	}
	shard.Health.NoMachine = nil // It means something only to Static shards.
	if s.Held(s.View.Now) {
		shard.Holder, shard.Backend = s.Holder, worst(s.Health.Endpoints)
	}
	return shard
}

func worst(endpoints map[string]shardstatus.EndpointHealth) shardstatus.EndpointState {
	for _, state := range []shardstatus.EndpointState{
		shardstatus.EndpointWrongScope, shardstatus.EndpointRejected, shardstatus.EndpointFailing, shardstatus.EndpointPending, shardstatus.EndpointHealthy,
	} {
		for _, endpoint := range endpoints {
			if endpoint.State == state {
				return state
			}
		}
	}
	return unknown
}
