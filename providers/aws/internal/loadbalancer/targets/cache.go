// Package targets decides which instances a load balancer sends to.
package targets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	// Instances are cached because a new Node makes every load balancer look up every
	// instance. One that is not yet running or tagged has the shorter TTL.
	readyTTL    = time.Minute
	notReadyTTL = 5 * time.Second

	// maxVisibilityDelay is how long EC2 may take to show a new instance.
	maxVisibilityDelay = 5 * time.Minute

	parallelLookups = 4

	// maxSharedWait is how long a sync waits for another's lookup, before it makes its own.
	maxSharedWait = 3 * time.Second

	// lookupTimeout bounds one call, which may hang while a zone is down. For outageTTL
	// after that, or after a server error, each zone is asked separately.
	lookupTimeout = 20 * time.Second
	outageTTL     = time.Minute
)

// Instance is what a load balancer needs to know of an EC2 instance.
type Instance struct {
	ID, VPC string
	// State is empty if EC2 did not show the instance.
	State          types.InstanceStateName
	ClusterTagged  bool
	SecurityGroups []string
	// Addresses are its IP addresses and DNS names.
	Addresses []string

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

	// refreshing lets those who need the same instances use one lookup.
	refreshing *cloudapi.SoftLock

	mu          sync.Mutex
	scope       string
	entries     map[string]entry
	outageUntil time.Time
}

// NewCache returns an empty Cache.
func NewCache(clock clock.PassiveClock) *Cache {
	return &Cache{clock: clock, refreshing: cloudapi.NewSoftLock(maxSharedWait)}
}

// Lookup returns instances by ID. With an error it returns those that it could read.
// zones has the zones of those instances for which they are known.
func (c *Cache) Lookup(ctx context.Context, run *reconcile.Run, ids []string, zones map[string]string) (map[string]Instance, error) {
	start := c.clock.Now()
	instances, stale := c.cached(run.Scope, ids, start)
	if len(stale) == 0 {
		return instances, nil
	}
	defer c.refreshing.Lock(ctx)()

	_, stale = c.cached(run.Scope, ids, start)
	err := c.refresh(ctx, run, stale, zones)
	if err != nil {
		err = fmt.Errorf("look up the Nodes' instances: %w", err)
	}
	instances, _ = c.cached(run.Scope, ids, start)
	return instances, err
}

// cached returns the instances that are fresh, and the sorted IDs of the others.
func (c *Cache) cached(scope string, ids []string, now time.Time) (instances map[string]Instance, stale []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || c.scope != scope {
		c.scope, c.entries = scope, map[string]entry{}
	}
	instances = make(map[string]Instance, len(ids))
	for _, id := range ids {
		e := c.entries[id]
		if e.fresh(now) {
			instances[id] = e.Instance
		} else {
			stale = append(stale, id)
		}
	}
	slices.Sort(stale)
	return instances, slices.Compact(stale)
}

// expire makes the next Lookup read the instances.
func (c *Cache) expire(ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.entries, id)
	}
}

// refresh reads instances with a filter, which an unknown ID does not fail. A zone
// outage does, and then each zone's instances are asked for by ID.
func (c *Cache) refresh(ctx context.Context, run *reconcile.Run, ids []string, zones map[string]string) error {
	if !c.inOutage() {
		batches := slices.Collect(slices.Chunk(ids, cloud.MaxFilterValues))
		err := c.read(ctx, run, batches, func(ctx context.Context, ids []string) ([]types.Instance, error) {
			return run.FilterInstances(ctx, cloud.FilterInstanceID, ids)
		})
		if !cloud.IsOutage(err) || ctx.Err() != nil {
			return err
		}
		c.recordOutage()
	}

	byZone := map[string][]string{}
	for _, id := range ids {
		byZone[zones[id]] = append(byZone[zones[id]], id)
	}
	var batches [][]string
	for _, zone := range byZone {
		batches = slices.AppendSeq(batches, slices.Chunk(zone, cloud.MaxFilterValues))
	}
	return c.read(ctx, run, batches, run.ExistingInstances)
}

func (c *Cache) inOutage() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clock.Now().Before(c.outageUntil)
}

func (c *Cache) recordOutage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outageUntil = c.clock.Now().Add(outageTTL)
}

// read stores the answer for each batch as it arrives.
func (c *Cache) read(ctx context.Context, run *reconcile.Run, batches [][]string, describe func(context.Context, []string) ([]types.Instance, error)) error {
	var lookups errgroup.Group
	lookups.SetLimit(parallelLookups)
	for _, batch := range batches {
		lookups.Go(func() error {
			return panics.Recover(func() error {
				ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
				defer cancel()
				asked := c.clock.Now()
				found, err := describe(ctx, batch)
				if err == nil {
					c.store(run.Scope, convert(run.Cluster, batch, found), asked)
				}
				return err
			})
		})
	}
	return lookups.Wait()
}

func (c *Cache) store(scope string, instances map[string]Instance, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scope != scope {
		return
	}
	maps.DeleteFunc(c.entries, func(_ string, e entry) bool { return asked.Sub(e.read) > time.Hour })
	for id, instance := range instances {
		old := c.entries[id]
		if old.read.After(asked) {
			continue // A slow answer has been overtaken.
		}
		e := entry{Instance: instance, read: asked}
		if instance.State == "" {
			e.missingSince = old.missingSince
			if e.missingSince.IsZero() {
				e.missingSince = asked
			}
			e.MayAppear = asked.Sub(e.missingSince) < maxVisibilityDelay
		}
		c.entries[id] = e
	}
}

// convert returns an Instance for each of ids, whether or not it was found.
func convert(cluster cloud.Cluster, ids []string, found []types.Instance) map[string]Instance {
	instances := make(map[string]Instance, len(ids))
	for _, id := range ids {
		instances[id] = Instance{ID: id}
	}
	for _, f := range found {
		instance := Instance{ID: *f.InstanceId, VPC: aws.ToString(f.VpcId), ClusterTagged: cluster.Tagged(f.Tags), Addresses: addressesOf(f)}
		if f.State != nil {
			instance.State = f.State.Name
		}
		for _, group := range f.SecurityGroups {
			instance.SecurityGroups = append(instance.SecurityGroups, aws.ToString(group.GroupId))
		}
		instances[instance.ID] = instance
	}
	return instances
}

func addressesOf(instance types.Instance) []string {
	addresses := []*string{instance.PrivateIpAddress, instance.PublicIpAddress, instance.PrivateDnsName, instance.PublicDnsName}
	for _, eni := range instance.NetworkInterfaces {
		for _, address := range eni.PrivateIpAddresses {
			addresses = append(addresses, address.PrivateIpAddress)
		}
		for _, address := range eni.Ipv6Addresses {
			addresses = append(addresses, address.Ipv6Address)
		}
	}
	return slices.DeleteFunc(aws.ToStringSlice(addresses), func(address string) bool { return address == "" })
}
