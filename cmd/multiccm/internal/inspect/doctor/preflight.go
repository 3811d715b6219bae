package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/sharding"
)

// Preflight is what came of trying a shard's flags.
type Preflight struct {
	Shard sharding.Name
	manager.PreflightResult

	// Pools is the shard's --pod-cidr.
	Pools []netip.Prefix

	// Denied lists the Kubernetes rights that the shard needs and User lacks.
	User   string
	Denied []string
}

// CheckShards tries every shard of config at once, and checks the rights of user,
// or else the caller's own. It changes nothing in the cluster or in any cloud.
func (c *Input) CheckShards(ctx context.Context, reader *inspect.Reader, config manager.Config, user string) error {
	config.Kube = reader.Kube
	c.Preflights = make([]Preflight, len(config.Shards))
	faults := make([]error, len(config.Shards))
	var running sync.WaitGroup
	for i, shard := range config.Shards {
		running.Go(func() {
			e := Preflight{Shard: shard.Name, Pools: shard.PodCIDRRanges(), User: cmp.Or(user, "This user")}
			e.PreflightResult = manager.Preflight(ctx, config, shard, reader.Client.CoreV1(), c.Peers, c.Nodes)
			e.Denied, faults[i] = denied(ctx, reader.Client.AuthorizationV1(), user, rightsOf(config, shard, e.PreflightResult))
			c.Preflights[i] = e
		})
	}
	running.Wait()
	return cmp.Or(faults...)
}

func checkPreflights(c Input, r *Report) {
	for _, e := range c.Preflights {
		ref := shardRef(e.Shard)
		r.addHealth(e.Shard, e.Health)
		for _, warning := range e.Warnings {
			r.add(Warning, "ConfigWarning", warning, "Correct the file, or remove what has no effect.", ref)
		}
		for _, what := range slices.Sorted(maps.Keys(e.FailedReads)) {
			r.add(Error, "CloudRights", fmt.Sprintf("Reading %s fails: %v", what, e.FailedReads[what]),
				"Give the credentials the rights that the backend's page lists.", ref)
		}
		if len(e.Denied) > 0 {
			r.add(Error, "KubernetesRights", fmt.Sprintf("%s may not: %s.", e.User, strings.Join(e.Denied, "; ")),
				"Grant these, as the chart's roles do. To check another user's rights, give --rights-of.", ref)
		}
	}
}
