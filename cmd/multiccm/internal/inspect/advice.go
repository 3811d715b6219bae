package inspect

import (
	"fmt"

	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

// Advice is a reason in an operator's words, and what to do if it is unwanted.
type Advice struct{ Cause, Fix string }

// InNoCloud is the way out for a Node that no CCM will ever initialise.
const InNoCloud = "If the machine is in no cloud, list it in the file of a static shard."

// ForeignRouteAdvice explains Shard.HasForeignRouteCondition.
func ForeignRouteAdvice() Advice {
	return Advice{
		"Another CCM's route controller has set NetworkUnavailable on the Node, which keeps pods off it. Its own shard makes no routes.",
		`Stop or guard that CCM, and then run: kubectl patch node NAME --subresource=status -p '{"status":{"conditions":[{"type":"NetworkUnavailable","$patch":"delete"}]}}'`,
	}
}

// NotListedAdvice replaces NodeAdvice for a Node that only Static shards could take. Their
// files are not in the cluster, so a reader cannot tell whether they list it.
func NotListedAdvice() Advice {
	return Advice{
		"No cloud is asked about the Node, and no static shard has taken it.",
		"List the Node in a static shard's file. If it is listed, its Events say what it waits for.",
	}
}

// NodeAdvice explains the reason of an Ownership.
func NodeAdvice(reason sharding.Reason) Advice {
	const askTheCloud = "Check that the providerID is right, and that a shard reaches the machine's account or vCenter and may see the machine."
	return map[sharding.Reason]Advice{
		sharding.OptedOut: {"A label keeps cloud controllers off the Node.", "Remove the label. " + InNoCloud},
		sharding.NotExternal: {"The Node has neither a providerID nor the uninitialized taint.",
			"Start the kubelet with --cloud-provider=external, and delete the Node so that it registers again."},
		sharding.OtherProvider: {"The providerID is another provider's.",
			"Enable a shard for the providerID's scheme, or run that provider's own CCM. If the machine is in no cloud, list it and its scheme in the file of a static shard."},
		sharding.MalformedID: {"The providerID is malformed.",
			"Correct the kubelet's --provider-id, and delete the Node so that it registers again: a providerID cannot be edited."},
		sharding.OutOfScope:       {"The providerID names a place that the shard does not reach.", "Add a shard for that region."},
		sharding.SelectorMismatch: {"The Node's labels do not match the shard's selector.", "Label the Node, or widen --node-selector."},
		sharding.NotListed:        {"The shard's file does not list the Node.", "Add an entry for it."},
		sharding.OtherShard:       {"The Node has another shard's owner record.", "Run that shard, or delete its Lease so that another may take the Node."},
		sharding.NoProviderID: {"The Node has no providerID, and no shard has matched it to a machine.",
			"Start the kubelet with --provider-id, and delete the Node so that it registers again. " + InNoCloud},
		sharding.NoOwnerRecord:    {"The providerID fits, but the shard has not found the machine, or cannot write to the Node.", askTheCloud},
		sharding.OwnerGone:        {"The recorded owner is gone, so one that finds the machine takes the Node.", askTheCloud},
		sharding.OwnerLostMachine: {"The recorded owner misses the machine, so one that finds it takes the Node.", askTheCloud},
		sharding.OwnerExcludes:    {"The recorded owner no longer selects the Node, so one that finds the machine takes it.", askTheCloud},
		sharding.OwnerRecorded:    {Cause: "The shard has found the machine and recorded itself as the owner."},
	}[reason]
}

// ServiceCause explains the reason of one shard's Action.
func ServiceCause(reason sharding.Reason) string {
	return map[sharding.Reason]string{
		NoLoadBalancers:              "The shard has no load balancers.",
		serviceowner.NoLoadBalancer:  "The Service wants no load balancer.",
		serviceowner.OwnClass:        "The Service's class names the shard.",
		serviceowner.OtherClass:      "The Service's class names somebody else.",
		serviceowner.OwnerRecorded:   "The Service's owner record, or else its annotation, names the shard.",
		serviceowner.AwaitsSearch:    "The Service has a finalizer and no owner, and some shard has yet to look for its load balancer.",
		sharding.OtherShard:          "The Service belongs to, or asks for, another shard.",
		serviceowner.AwaitsCleanUp:   "Another shard has yet to delete the Service's previous load balancer.",
		serviceowner.OtherController: "The Service asks for another controller, or has an address from one.",
		serviceowner.ByDefault:       "The Service has no class, and the shard is the default.",
		serviceowner.NotDefault:      "The Service has no class, and the shard is not the default.",
	}[reason]
}

// Unserved explains an Assignment that has no shard.
func (c *Cluster) Unserved(a Assignment) Advice {
	switch a.Reason {
	case sharding.OtherShard:
		state := "does not exist"
		if c.Shard(a.Named) != nil {
			state = "has no load balancers"
		}
		return Advice{fmt.Sprintf("The Service names shard %s, which %s.", a.Named, state),
			"Run that shard with load balancers, or create the Service again for another."}
	case serviceowner.NotDefault:
		cause := "The Service has no class, and no shard is the default."
		if c.Default != "" && c.Default != serviceowner.NoShard {
			cause = fmt.Sprintf("The Service has no class, and the default shard, %s, has no load balancers or does not exist.", c.Default)
		}
		return Advice{cause, "Set --default-load-balancer=SHARD, or annotate the Service with " + sharding.ShardKey + "=SHARD."}
	case serviceowner.AwaitsSearch:
		return Advice{fmt.Sprintf("The Service has a finalizer and no owner, and shard %s has yet to look for its load balancer.", a.WaitsFor),
			"Get that shard working or, if it is retired, delete its Lease."}
	case serviceowner.NoLoadBalancer:
		return Advice{Cause: ServiceCause(a.Reason)}
	}
	return Advice{ServiceCause(a.Reason), "Check the controller that the Service asks for."}
}
