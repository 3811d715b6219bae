package doctor

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/sharding"
)

// Input is all that a diagnosis depends on.
type Input struct {
	*inspect.Cluster
	Services []*v1.Service

	// AllLeases are those of every namespace that could be read.
	AllLeases []*coordinationv1.Lease

	// LeaseWarnings are the Warnings on Leases, where replicas that cannot lead say why.
	LeaseWarnings []*v1.Event

	// StockCCMs are the workloads that run one.
	StockCCMs []workload.StockCCM

	// NodeManagers are the DaemonSets of Azure's cloud-node-manager.
	NodeManagers []workload.Workload

	// Allocators are the pods and workloads that give out podCIDRs.
	Allocators []string

	// Guards are unknown if GuardsUnread is true.
	Guards       []inspect.Guard
	GuardsUnread bool

	// Infrastructure is nil outside OpenShift.
	Infrastructure *Infrastructure

	// Preflights are of the shards that the flags describe.
	Preflights []Preflight

	// Unread holds the refusals of reads that only some checks need.
	Unread []error

	// Patience is how long something may wait before that is a finding.
	Patience time.Duration
}

// Diagnose runs every check.
func Diagnose(c Input) Report {
	r := &Report{Findings: []Finding{}}
	for _, check := range []func(Input, *Report){
		checkPreflights, checkShardsExist, checkHolders, checkLeaseWarnings, checkHealth, checkProblems, checkOverlaps, checkStockCCMs,
		checkTaintedNodes, checkDuplicates, checkKubelets, checkStaleRouteConditions,
		checkOtherAllocators, checkPools, checkNodePodCIDRs,
		checkInfrastructure, checkMachineConfigs, checkOCITagging, checkNodeManagers, checkServices,
	} {
		check(c, r)
	}
	for _, err := range c.Unread {
		r.add(Warning, "CheckSkipped", err.Error(), "Run doctor as a user who may read that.")
	}
	r.sort()
	return *r
}

func (c Input) overdue(since time.Time) bool { return max(0, c.Now.Sub(since)) >= c.Patience }

func nodeRef(node *v1.Node) string { return "node/" + node.Name }

func shardRef(name sharding.Name) string { return "shard/" + string(name) }

func leaseRef(lease *coordinationv1.Lease) string {
	return "lease/" + lease.Namespace + "/" + lease.Name
}
