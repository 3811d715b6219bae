package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

func checkTaintedNodes(c Input, r *Report) {
	anotherCCMRuns := len(c.stockLeases())+len(c.actingStockCCMs()) > 0
	for _, node := range c.Nodes {
		if !nodeinfo.Uninitialized(node) {
			continue
		}
		placement, overdue := c.Place(node), c.overdue(node.CreationTimestamp.Time)
		advice := placement.Advice()
		switch {
		case placement.Relation == sharding.Foreign && (overdue || !anotherCCMRuns):
			r.add(Error, "UnclaimedNode", "The Node has the uninitialized taint, and no shard will claim it. "+advice.Cause, advice.Fix, nodeRef(node))
		case !overdue:
		case slices.ContainsFunc(placement.Shards, cannotWrite):
			r.add(Error, "NodeWaiting", "The Node has the uninitialized taint, and its shard's writes to Nodes are refused.",
				"multiccm explain shows the refusal.", nodeRef(node))
		case placement.Relation == sharding.Owned:
			r.add(Error, "NodeWaiting", fmt.Sprintf("Shard %s has found the machine, but has not initialised the Node.", placement.Names()[0]),
				"multiccm explain shows the Event that names the obstacle.", nodeRef(node))
		default:
			r.add(Error, "UnclaimedNode", fmt.Sprintf("The Node has the uninitialized taint, and was looked for by %s. %s",
				strings.Join(placement.Names(), " and "), advice.Cause), advice.Fix, nodeRef(node))
		}
	}
}

func cannotWrite(s *inspect.Shard) bool {
	return s.HasProblem(shardstatus.NodeController, shardstatus.ReasonNodeUpdateFailed)
}

func checkDuplicates(c Input, r *Report) {
	byMachine := map[string][]string{}
	for _, node := range c.Nodes {
		if node.Spec.ProviderID != "" {
			typeName, id := c.MachineOf(node.Spec.ProviderID)
			key := strings.TrimSpace(typeName + " " + id)
			byMachine[key] = append(byMachine[key], nodeRef(node))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byMachine)) {
		if nodes := byMachine[key]; len(nodes) > 1 {
			r.add(Error, "DuplicateProviderID", fmt.Sprintf("The Nodes name the same machine, %s. While it lives, none of them is deleted.", key),
				"Delete the stale Nodes. If all are live, a clone has kept its original's UUID or --provider-id.", nodes...)
		}
	}
}

func checkKubelets(c Input, r *Report) {
	for _, node := range c.Nodes {
		if inspect.LacksAddress(node) && c.overdue(node.CreationTimestamp.Time) && c.Place(node).Relation != sharding.Owned {
			r.add(Error, "NodeWithoutAddress", "The Node has no IP address. Its kubelet leaves that to a CCM, and none has set one.", inspect.InNoCloud, nodeRef(node))
		}
		if external, sign := inspect.KubeletIsExternal(node); external == inspect.ProbablyNot && c.OptOutLabel(node) == "" {
			r.add(Warning, "KubeletNotExternal", "The kubelet probably lacks --cloud-provider=external: "+sign+".",
				inspect.NodeAdvice(sharding.NotExternal).Fix+" If it is in no cloud, list it in a static shard, or label it "+sharding.IgnoreLabel+"=true.", nodeRef(node))
		}
	}
}

func checkStaleRouteConditions(c Input, r *Report) {
	for _, node := range c.Nodes {
		if owner := c.Shard(sharding.OwnerOf(node).Shard); owner != nil && owner.HasForeignRouteCondition(node) {
			advice := inspect.ForeignRouteAdvice()
			r.add(Error, "StaleRouteCondition", advice.Cause, advice.Fix, nodeRef(node))
		}
	}
}
