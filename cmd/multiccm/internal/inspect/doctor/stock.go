package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// stockCCMs returns the CCM Leases that are held, and not by a replica of multiccm.
func (c Input) stockCCMs() []*coordinationv1.Lease {
	return slices.DeleteFunc(slices.Clone(c.AllLeases), func(lease *coordinationv1.Lease) bool {
		return !serviceowner.IsStockCCM(lease, c.Peers, c.Now)
	})
}

func checkStockCCMs(c Input, r *Report) {
	danger := c.dangerFromStockCCMs()
	if c.Guarded || danger == "" {
		return
	}
	for _, lease := range c.stockCCMs() {
		r.add(Error, "StockCCMUnguarded", "A stock CCM runs, and deletes any Node that is not Ready and that it cannot find. "+danger,
			"Install the chart's guard, or start the stock CCM with --controllers=*,-cloud-node-lifecycle.", leaseRef(lease))
	}
}

// dangerFromStockCCMs says why some Nodes cannot be a stock CCM's, whose Lease does not name its cloud.
func (c Input) dangerFromStockCCMs() string {
	sources := map[string]bool{}
	for _, node := range c.Nodes {
		if owner := c.Shard(sharding.OwnerOf(node).Shard); owner != nil && owner.Idle() == "" {
			return fmt.Sprintf("Shard %s owns some of the Nodes.", owner.View.Name)
		}
		if node.Spec.ProviderID != "" {
			sources[c.sourceOf(node.Spec.ProviderID)] = true
		} else if !nodeinfo.Uninitialized(node) {
			sources["no cloud"] = true
		}
	}
	if len(sources) < 2 {
		return ""
	}
	return fmt.Sprintf("The Nodes come from several places: %s.", strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
}

func (c Input) sourceOf(providerID string) string {
	if name, _ := c.MachineOf(providerID); name != "" {
		return name
	}
	if scheme, _ := providers.SplitID(providerID); scheme != "" {
		return scheme
	}
	return "no scheme"
}
