package doctor

import (
	"fmt"
	"slices"

	"github.com/multiccm/multiccm/internal/shardstatus"
)

// checkNodeManagers finds Azure's cloud-node-manager beside a shard that does the same work.
func checkNodeManagers(c Input, r *Report) {
	for _, s := range c.Shards {
		if s.View.Name.Type() != "azure" || s.Idle() != "" || !slices.Contains(s.Health.ControllerConfig.Controllers, shardstatus.NodeController) {
			continue
		}
		for _, manager := range c.NodeManagers {
			if manager.Wanted > 0 {
				r.add(Warning, "NodeManagerConflict",
					fmt.Sprintf("cloud-node-manager and shard %s both write the Nodes' addresses, and undo each other where they differ.", s.View.Name),
					"Remove the DaemonSet, or give multiccm --controllers=*,-cloud-node.", manager.String())
			}
		}
	}
}
