package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

const (
	stockDeletes = "A stock CCM runs, and deletes any Node that is not Ready and that it cannot find. "
	guardIt      = "List its user in the chart's guard, or start it with --controllers=*,-cloud-node-lifecycle."
)

// stockLeases returns the CCM Leases that are held, and not by a replica of multiccm.
func (c Input) stockLeases() []*coordinationv1.Lease {
	return slices.DeleteFunc(slices.Clone(c.AllLeases), func(lease *coordinationv1.Lease) bool {
		return !serviceowner.IsStockCCM(lease, c.Peers, c.Now)
	})
}

func nameOf(lease *coordinationv1.Lease) types.NamespacedName {
	return types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}
}

// actingStockCCMs leaves out those that have no pods, or that stand by for a Lease.
func (c Input) actingStockCCMs() []workload.StockCCM {
	return slices.DeleteFunc(slices.Clone(c.StockCCMs), func(ccm workload.StockCCM) bool {
		leads := slices.ContainsFunc(c.stockLeases(), func(lease *coordinationv1.Lease) bool { return nameOf(lease) == ccm.Lease() })
		return ccm.Wanted == 0 || ccm.Elects() && !leads
	})
}

// stockCCMServes reports whether a stock CCM of the type is known to act.
func (c Input) stockCCMServes(typeName string) bool {
	return slices.ContainsFunc(c.actingStockCCMs(), func(ccm workload.StockCCM) bool { return ccm.Provider() == typeName }) ||
		slices.ContainsFunc(c.stockLeases(), func(lease *coordinationv1.Lease) bool { return serviceowner.StockTypeOf(lease) == typeName })
}

// checkStockCCMs goes by a stock CCM's flags where its workload is known, and otherwise by its Lease.
func checkStockCCMs(c Input, r *Report) {
	acting := c.actingStockCCMs()
	for _, ccm := range acting {
		checkStockWorkload(c, r, ccm)
	}
	for _, lease := range c.stockLeases() {
		if !slices.ContainsFunc(acting, func(ccm workload.StockCCM) bool { return ccm.Elects() && ccm.Lease() == nameOf(lease) }) {
			checkStockLease(c, r, lease)
		}
	}
}

func checkStockWorkload(c Input, r *Report, ccm workload.StockCCM) {
	var atRisk []string
	for _, node := range c.AtRiskFrom(ccm, c.Guards) {
		atRisk = append(atRisk, node.Name)
	}
	if len(atRisk) > 0 && !c.GuardsUnread {
		r.add(Error, "StockCCMUnguarded", stockDeletes+"These are not its own: "+printable.Some(atRisk, fewObjects)+".", guardIt, ccm.String())
	}
	for _, s := range c.shardsThatMayClash() {
		shared := slices.DeleteFunc(slices.Clone(s.Health.ControllerConfig.Controllers), func(controller shardstatus.Controller) bool { return !ccm.Runs(controller) })
		if s.View.Name.Type() == ccm.Provider() && len(shared) > 0 {
			r.addClash(s, fmt.Sprintf("Shard %s and a stock CCM of its type both run the controllers %v.", s.View.Name, shared), ccm.String())
		}
	}
}

func checkStockLease(c Input, r *Report, lease *coordinationv1.Lease) {
	listed := slices.ContainsFunc(c.Guards, func(g inspect.Guard) bool { return !g.Detected })
	if danger := c.dangerFromStockCCMs(); danger != "" && !listed && !c.GuardsUnread {
		r.add(Error, "StockCCMUnguarded", stockDeletes+danger, guardIt, leaseRef(lease))
	}
	typeName := serviceowner.StockTypeOf(lease)
	for _, s := range c.shardsThatMayClash() {
		switch {
		case typeName == "":
			r.addClash(s, fmt.Sprintf("A stock CCM runs, and nothing shows whether it serves the same cloud as shard %s.", s.View.Name), leaseRef(lease))
		case typeName == s.View.Name.Type() && !s.View.Type.StockServesServices:
			r.addClash(s, fmt.Sprintf("Shard %s and a stock CCM of its type both act.", s.View.Name), leaseRef(lease))
		}
	}
}

// shardsThatMayClash returns those that act, and whose operator has not said that they may beside a stock CCM.
func (c Input) shardsThatMayClash() []*inspect.Shard {
	return slices.DeleteFunc(slices.Clone(c.Shards), func(s *inspect.Shard) bool { return s.Idle() != "" || s.Health.BesideStockCCM })
}

func (r *Report) addClash(s *inspect.Shard, cause, object string) {
	fix := fmt.Sprintf("To replace it, run multiccm migrate, or set --replace-lease=%[1]s=LEASE. "+
		"If it serves other Nodes or controllers, set --beside-stock-ccm=%[1]s.", s.View.Name)
	r.add(Error, "StockCCMConflict", cause, fix, object)
}

// dangerFromStockCCMs says why some Nodes cannot be a stock CCM's, whose Lease does not name its cloud.
func (c Input) dangerFromStockCCMs() string {
	sources := map[string]bool{}
	for _, node := range c.Nodes {
		if owner := c.Shard(sharding.OwnerOf(node).Shard); owner != nil && owner.Idle() == "" {
			return fmt.Sprintf("Shard %s owns some of the Nodes.", owner.View.Name)
		}
		if node.Spec.ProviderID != "" {
			sources[c.SourceOf(node.Spec.ProviderID)] = true
		} else if !nodeinfo.Uninitialized(node) {
			sources["no cloud"] = true
		}
	}
	if len(sources) < 2 {
		return ""
	}
	return fmt.Sprintf("The Nodes come from several places: %s.", strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
}
