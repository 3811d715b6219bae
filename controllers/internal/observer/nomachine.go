package observer

import (
	"slices"
	"time"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

const (
	// CloudsFirst is how long the clouds have a new Node to themselves, before a glob or
	// a selector may claim it. A cloud may not show a machine that has only just started.
	CloudsFirst = 10 * time.Second

	// mostAnswers keeps a Lease small. The others follow as those Nodes are claimed.
	mostAnswers = 2000
)

// NoMachine returns the value of the same name for the shard's health report: the Nodes
// without a providerID for which every lookup has found no machine, for CloudsFirst or longer.
func (o *Observer) NoMachine() []string {
	var keys []string
	o.mu.Lock()
	for _, e := range o.entries {
		last := e.observation
		if last.Snapshot.ProviderID == "" && last.State == providers.NotFound && last.Started.Sub(e.stateSince) >= CloudsFirst {
			keys = append(keys, shardstatus.NodeKey(last.Snapshot.UID, last.Snapshot.SystemUUID))
		}
	}
	o.mu.Unlock()
	// In this order, all clouds answer for the same Nodes first.
	slices.Sort(keys)
	return keys[:min(len(keys), mostAnswers)]
}
