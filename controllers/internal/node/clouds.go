package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// cloudsTTL is how long the Nodes of a burst share one reading of the Leases.
const cloudsTTL = 250 * time.Millisecond

// cloud is a shard that is not Static, as its Lease shows it.
type cloud struct {
	sharding.Shard

	// trouble says why the shard cannot look for machines. It is empty if it can.
	trouble string

	// noMachine is nil if the leader is of a release that publishes no answers.
	noMachine sets.Set[string]
}

// wait is why a Node may not be claimed yet. The zero value means that it may.
type wait struct {
	cause string

	// abnormal is true if the wait will not end by itself.
	abnormal bool
}

// waitForClouds decides whether a glob or a selector may claim a Node. A providerID is
// permanent, so every cloud must be working, and must have said that the Node is not its own.
func waitForClouds(node *v1.Node, clouds []cloud) wait {
	key := shardstatus.NodeKey(node.UID, node.Status.NodeInfo.SystemUUID)
	var w wait
	for _, c := range clouds {
		looks := c.OptOutLabel(node) == "" && c.Selector.Matches(labels.Set(node.Labels))
		switch {
		case c.trouble != "":
			return wait{cause: fmt.Sprintf("the machine may be in the cloud of shard %s, which %s", c.Name, c.trouble), abnormal: true}
		case w.cause == "" && looks && c.noMachine != nil && !c.noMachine.Has(key):
			w.cause = fmt.Sprintf("shard %s has yet to rule out that the machine is in its cloud", c.Name)
		}
	}
	return w
}

// cloudsOf returns the clouds among the shards that have these Leases, in order of name.
func cloudsOf(leases []*coordinationv1.Lease, now time.Time) []cloud {
	var clouds []cloud
	for _, lease := range leases {
		name, isShard := sharding.ShardOfLease(lease.Name)
		peer := sharding.PeerOf(lease)
		if !isShard || peer.Static {
			continue
		}
		health := shardstatus.ReadHealth(lease.Annotations)
		c := cloud{
			Shard:   sharding.Shard{Name: name, Type: providers.Type{Name: name.Type(), Schemes: peer.Schemes}, Selector: peer.Selector},
			trouble: troubleOf(peer, health, now),
		}
		if health.NoMachine != nil {
			c.noMachine = sets.New(health.NoMachine...)
		}
		clouds = append(clouds, c)
	}
	slices.SortFunc(clouds, func(a, b cloud) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return clouds
}

func troubleOf(peer sharding.Peer, health shardstatus.Health, now time.Time) string {
	switch {
	case peer.Renewed.IsZero():
		return "has not started"
	case !peer.Held(now):
		return "has no holder. If it is retired, delete its Lease"
	case health.WaitingForLease != "":
		return "waits for the stock CCM's Lease " + health.WaitingForLease
	case health.YieldsTo != "":
		return "yields to another installation"
	case len(health.Endpoints) == 0:
		return "reports no endpoint"
	}
	for _, name := range slices.Sorted(maps.Keys(health.Endpoints)) {
		if endpoint := health.Endpoints[name]; endpoint.State != shardstatus.EndpointHealthy && !endpoint.Auxiliary {
			return fmt.Sprintf("reports its endpoint %s as %s", name, endpoint.State)
		}
	}
	return ""
}

// cloudCache keeps the result of cloudsOf for a moment.
type cloudCache struct {
	leases func() []*coordinationv1.Lease

	mu     sync.Mutex
	readAt time.Time
	clouds []cloud
}

func (c *cloudCache) at(now time.Time) []cloud {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.readAt) > cloudsTTL {
		c.readAt = now
		c.clouds = cloudsOf(c.leases(), now)
	}
	return c.clouds
}
