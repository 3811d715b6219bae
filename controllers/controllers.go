// Package controllers runs one shard's node, node lifecycle, IPAM, route, service
// and tagging controllers.
//
// They do the jobs of their namesakes in k8s.io/cloud-provider, with one
// difference: they act only on the Nodes and Services that the shard owns, so
// several shards can share a cluster.
//
// A process makes one [Caches] for all its shards and one [Writer] for each. It
// calls [Run] whenever it becomes a shard's leader.
package controllers

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Config is what a shard's controllers need.
type Config struct {
	Settings

	// Backend is the shard's cloud. Run does not recover from its panics.
	Backend providers.Backend

	// Caches must be running, and must have synced.
	Caches *Caches
	Writer *Writer

	// View returns the shard's view of the cluster at this moment. It is called
	// for every decision, so it must be cheap.
	View func() sharding.View

	// BackendFailed, if set, is called when lookups have failed, and MachineFound
	// whenever one has found a machine.
	BackendFailed, MachineFound func()

	// ServiceShards, if set, says who else serves Services at this moment. It must be cheap.
	ServiceShards func() ServiceShards

	// NewDelegate, if set, serves the Services in the place of the Backend's load balancers.
	NewDelegate providers.NewDelegate

	// ShardLeases, if set, returns the Leases of all shards. A Static shard claims a Node
	// by a glob or a selector only once they show that no cloud has its machine.
	ShardLeases func() []*coordinationv1.Lease

	// StaticShardExists, if set, reports whether anybody reads such answers. It must be cheap.
	StaticShardExists func() bool

	// AccountUnproven, if set, is true while the backend may be reaching the wrong
	// account without being able to tell. No Node is then deleted as not found.
	AccountUnproven func() bool

	// Warn, if set, records a Warning that concerns no single Node or Service.
	Warn func(reason, message string)

	// Clock defaults to the real one.
	Clock clock.WithTicker
}

// ServiceShards is what a shard must know of the others to tell which Services are its own.
type ServiceShards struct {
	// Default is the shard that serves new Services without a class, if any.
	Default sharding.Name

	// Others are the other shards that have load balancers, in order of name.
	Others []sharding.Name

	// StockCCM is true while a CCM that is not multiccm runs in the cluster.
	StockCCM bool
}

// Run runs the controllers until ctx ends, and returns once all have stopped.
// It keeps no state between calls, so each leadership term starts afresh. No
// controller acts before its caches show all that happened before the call.
func Run(ctx context.Context, config Config) error {
	if config.Backend == nil || config.Caches == nil || config.Writer == nil || config.View == nil {
		return errors.New("the controllers need a Backend, Caches, a Writer and a View")
	}
	policy, err := config.validate()
	if err != nil {
		return fmt.Errorf("invalid settings: %w", err)
	}
	policy.Static = config.View().Type.Static
	policy.AdoptStockTaint = policy.OutOfServiceTaint && config.View().Type.StockSetsOutOfService
	r := &runner{Config: config.withDefaults(), policy: policy}
	return r.run(ctx)
}

func (c Config) withDefaults() Config {
	if c.BackendFailed == nil {
		c.BackendFailed = func() {}
	}
	if c.MachineFound == nil {
		c.MachineFound = func() {}
	}
	if c.ServiceShards == nil {
		c.ServiceShards = func() ServiceShards { return ServiceShards{} }
	}
	if c.ShardLeases == nil {
		c.ShardLeases = func() []*coordinationv1.Lease { return nil }
	}
	if c.StaticShardExists == nil {
		c.StaticShardExists = func() bool { return false }
	}
	if c.AccountUnproven == nil {
		c.AccountUnproven = func() bool { return false }
	}
	if c.Warn == nil {
		c.Warn = func(string, string) {}
	}
	if c.Clock == nil {
		c.Clock = clock.RealClock{}
	}
	return c
}
