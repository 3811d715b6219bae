// Package controllers runs one shard's node, node lifecycle, route, service and
// tagging controllers.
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

	// BackendFailed, if set, is called when lookups have failed.
	BackendFailed func()

	// IsDefault, if set, reports whether the shard serves new Services that have
	// no class. A value on DefaultChanged makes the shard look at them again.
	IsDefault      func() bool
	DefaultChanged <-chan struct{}

	// Clock defaults to the real one.
	Clock clock.WithTicker
}

// Run runs the controllers until ctx ends, and returns once all have stopped.
// It keeps no state between calls, so each leadership term starts afresh.
func Run(ctx context.Context, config Config) error {
	if config.Backend == nil || config.Caches == nil || config.Writer == nil || config.View == nil {
		return errors.New("the controllers need a Backend, Caches, a Writer and a View")
	}
	policy, err := config.validate()
	if err != nil {
		return fmt.Errorf("invalid settings: %w", err)
	}
	r := &runner{Config: config.withDefaults(), policy: policy}
	return r.run(ctx)
}

func (c Config) withDefaults() Config {
	if c.BackendFailed == nil {
		c.BackendFailed = func() {}
	}
	if c.IsDefault == nil {
		c.IsDefault = func() bool { return false }
	}
	if c.Clock == nil {
		c.Clock = clock.RealClock{}
	}
	return c
}
