package workload

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// NodeManagers returns the DaemonSets of Azure's cloud-node-manager, which initialises
// each Node from its own machine, and keeps writing its addresses. It holds no Lease.
func NodeManagers(all []Workload) []Workload {
	runsIt := func(c v1.Container) bool {
		return strings.Contains(c.Image+" "+strings.Join(c.Command, " "), "cloud-node-manager")
	}
	return slices.DeleteFunc(slices.Clone(all), func(w Workload) bool { return w.Kind != DaemonSet || !slices.ContainsFunc(w.Pod.Containers, runsIt) })
}
