package deletion

import (
	"fmt"

	"github.com/multiccm/multiccm/sharding"
)

// Explain says, for an operator, why a Node is deleted or kept, and how to go on.
func (d Decision) Explain(shard sharding.Name) string {
	switch d.Cause {
	case Terminated:
		return fmt.Sprintf("Shard %s deletes the Node because its machine was terminated", shard)
	case NotFound:
		return fmt.Sprintf("Shard %s deletes the Node because its machine was not found for the whole grace period", shard)
	case DeletionDisabled:
		return fmt.Sprintf("Shard %s finds no live machine, and keeps the Node because of --node-deletion=false", shard)
	case NeverDelete:
		return fmt.Sprintf("Shard %s finds no live machine, and keeps the Node because of its label %s", shard, NeverDeleteLabel)
	case NeverSeen:
		return fmt.Sprintf("Shard %s does not find the machine and never has, so the Node may be another's. "+
			"If the machine is gone, delete the Node by hand or set --sole-owner=%s", shard, shard)
	case OtherScope:
		return fmt.Sprintf("Shard %s does not find the machine, but is not known to reach the scope where it was last seen (%q). "+
			"Fix the credentials, or delete the Node by hand", shard, d.Scope)
	case Braked:
		return fmt.Sprintf("Shard %s does not find the machine, and keeps the Node because %s. "+
			"Fix the credentials, delete the Nodes by hand, or raise --not-found-limit", shard, d.Brake.Explain())
	}
	return ""
}

// Explain says why the brake holds, or is empty if it is not On.
func (b Brake) Explain() string {
	switch b {
	case BrakeNodesAlive:
		return "too many Nodes are or stayed Ready though their machines are missing"
	case BrakeScopeEmpty:
		return "several machines are missing, and the credentials show no machine at all"
	case BrakeAccountUnproven:
		return "the provider has found no machine since its configuration last changed, so it may reach the wrong account"
	}
	return ""
}
