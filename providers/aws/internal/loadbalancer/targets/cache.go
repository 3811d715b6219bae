// Package targets decides which instances a load balancer sends to.
package targets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

const (
	// Instances are cached because a new Node makes every load balancer look up every
	// instance. One that is not yet running or tagged has the shorter TTL.
	readyTTL    = time.Minute
	notReadyTTL = 5 * time.Second

	// maxVisibilityDelay is how long EC2 may take to show a new instance.
	maxVisibilityDelay = 5 * time.Minute

	parallelLookups = 4
)

// Instance is what a load balancer needs to know of an EC2 instance.
type Instance struct {
	ID, VPC string
	// State is empty if EC2 did not show the instance.
	State          types.InstanceStateName
	ClusterTagged  bool
	SecurityGroups []string

	// MayAppear is true if EC2 did not show the instance, but may still do so: its API
	// is eventually consistent.
	MayAppear bool
}

type entry struct {
	Instance
	read, missingSince time.Time
}

func (e entry) fresh(now time.Time) bool {
	if e.State == types.InstanceStateNameRunning && e.ClusterTagged {
		return now.Sub(e.read) < readyTTL
	}
	return now.Sub(e.read) < notReadyTTL
}

// Cache shares instance lookups between the load balancers of a shard.
type Cache struct {
	clock clock.PassiveClock

	// lock is held during a lookup, so that those who wait can use its result.
	lock    *semaphore.Weighted
	scope   string
	entries map[string]entry
}

// NewCache returns an empty Cache.
func NewCache(clock clock.PassiveClock) *Cache {
	return &Cache{clock: clock, lock: semaphore.NewWeighted(1)}
}

// Lookup returns instances by ID. With an error it returns those that it could read.
func (c *Cache) Lookup(ctx context.Context, run *reconcile.Run, ids []string) (map[string]Instance, error) {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.lock.Release(1)
	if c.entries == nil || c.scope != run.Scope {
		c.scope, c.entries = run.Scope, map[string]entry{}
	}

	start := c.clock.Now()
	maps.DeleteFunc(c.entries, func(_ string, e entry) bool { return start.Sub(e.read) > time.Hour })
	stale := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return c.entries[id].fresh(start) })
	slices.Sort(stale)
	err := c.refresh(ctx, run, slices.Compact(stale))

	instances := make(map[string]Instance, len(ids))
	for _, id := range ids {
		e := c.entries[id]
		if e.fresh(start) {
			instances[id] = e.Instance
		}
	}
	return instances, err
}

func (c *Cache) refresh(ctx context.Context, run *reconcile.Run, ids []string) error {
	batches := slices.Collect(slices.Chunk(ids, cloud.MaxFilterValues))
	answers := make([]map[string]Instance, len(batches))
	var lookups errgroup.Group
	lookups.SetLimit(parallelLookups)
	for i, batch := range batches {
		lookups.Go(func() error {
			return panics.Recover(func() (err error) {
				answers[i], err = describe(ctx, run, batch)
				return err
			})
		})
	}
	err := lookups.Wait()

	now := c.clock.Now()
	for _, answer := range answers {
		for id, instance := range answer {
			e := entry{Instance: instance, read: now}
			if instance.State == "" {
				e.missingSince = c.entries[id].missingSince
				if e.missingSince.IsZero() {
					e.missingSince = now
				}
				e.MayAppear = now.Sub(e.missingSince) < maxVisibilityDelay
			}
			c.entries[id] = e
		}
	}
	return err
}

func describe(ctx context.Context, run *reconcile.Run, ids []string) (map[string]Instance, error) {
	found, err := run.FilterInstances(ctx, cloud.FilterInstanceID, ids)
	if err != nil {
		return nil, fmt.Errorf("look up the Nodes' instances: %w", err)
	}
	instances := make(map[string]Instance, len(ids))
	for _, id := range ids {
		instances[id] = Instance{ID: id}
	}
	for _, f := range found {
		instance := Instance{ID: *f.InstanceId, VPC: aws.ToString(f.VpcId), ClusterTagged: run.Cluster.Tagged(f.Tags)}
		if f.State != nil {
			instance.State = f.State.Name
		}
		for _, group := range f.SecurityGroups {
			instance.SecurityGroups = append(instance.SecurityGroups, aws.ToString(group.GroupId))
		}
		instances[instance.ID] = instance
	}
	return instances, nil
}
