package doctor

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

func checkShardsExist(c Input, r *Report) {
	for _, lease := range c.AllLeases {
		peer := sharding.PeerOf(lease)
		if len(peer.Schemes) > 0 && lease.Namespace != c.Namespace && peer.Held(c.Now) {
			r.add(Error, "LeaseNamespace", fmt.Sprintf("A shard holds its Lease outside %s. Shards in different namespaces cannot see each other.", c.Namespace),
				"Give every installation, and this command, the same --leader-elect-resource-namespace.", leaseRef(lease))
		}
	}
	if len(c.Shards) == 0 && len(c.Preflights) == 0 {
		r.add(Warning, "NoShard", fmt.Sprintf("No shard has a Lease in %s.", c.Namespace),
			"Install multiccm. If it runs, its log and the Events of that namespace say why it takes no Lease.")
	}
}

func checkHolders(c Input, r *Report) {
	for _, s := range c.Shards {
		name := s.View.Name
		inUse := slices.ContainsFunc(c.Nodes, func(n *v1.Node) bool { return sharding.OwnerOf(n).Shard == name })
		switch {
		case !s.HasLease:
			r.add(Warning, "NoHolder", "Nodes are recorded as owned by a shard that has no Lease. It was removed, or runs with --leader-elect=false.",
				"Run the shard, or another that finds these machines and so takes the Nodes over.", shardRef(name))
		case s.Abandoned(c.Now) && !inUse:
			r.add(Warning, "NoHolder", fmt.Sprintf("Shard %s has no Nodes, and has had no holder for %s.", name, c.Age(s.HeldUntil)),
				fmt.Sprintf("If it is retired: kubectl -n %s delete lease %s", c.Namespace, name.Lease()), shardRef(name))
		case !s.Held(c.Now) && c.stockCCMServes(name.Type()):
			r.add(Warning, "NoHolder", fmt.Sprintf("Shard %s has no holder, and a stock CCM of its type acts in its place.", name),
				"To remove what the shard has recorded: multiccm migrate --back --apply", shardRef(name))
		case !s.Held(c.Now):
			r.add(Error, "NoHolder", fmt.Sprintf("Shard %s has had no holder for %s, so its Nodes are neither initialised nor deleted.", name, c.Age(s.HeldUntil)),
				fmt.Sprintf("Look at its pods, and at: kubectl -n %s events --for lease/%s", c.Namespace, name.Lease()), shardRef(name))
		case s.Health.YieldsTo != "":
			r.add(Warning, "ShardPassive", fmt.Sprintf("Shard %s %s.", name, s.Idle()),
				"Give both installations the same --leader-elect-resource-namespace, or remove one.", shardRef(name))
		case s.Health.WaitingForLease != "":
			r.add(Warning, "WaitingForLease", fmt.Sprintf("Shard %s %s.", name, s.Idle()), "To hand over: multiccm migrate --apply", shardRef(name))
		}
	}
}

// checkLeaseWarnings finds the shards that nobody can run, and that may never have had a Lease.
func checkLeaseWarnings(c Input, r *Report) {
	latest := map[sharding.Name]*v1.Event{}
	for _, event := range c.LeaseWarnings {
		name, isShard := sharding.ShardOfLease(event.InvolvedObject.Name)
		tried := slices.ContainsFunc(c.Preflights, func(e Preflight) bool { return e.Shard == name })
		if isShard && fixes[event.Reason] != "" && !tried && !c.Peers[name].Held(c.Now) &&
			(latest[name] == nil || !event.LastTimestamp.Before(&latest[name].LastTimestamp)) {
			latest[name] = event
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		event := latest[name]
		r.add(Error, event.Reason, fmt.Sprintf("%s ago: %s", c.Age(event.LastTimestamp.Time), event.Message), fixes[event.Reason], shardRef(name))
	}
}

// fixes is for the faults that keep a replica from leading, by the name of their check and their Event.
var fixes = map[string]string{
	"ConfigInvalid":       "Correct the file before any replica restarts. It is reloaded by itself.",
	"CredentialsRejected": "Replace the credentials. They are reloaded by themselves.",
	"ScopeMismatch":       "Correct the endpoint or the credentials, or re-scope the shard.",
}

func checkHealth(c Input, r *Report) {
	for _, s := range c.Shards {
		if s.Held(c.Now) {
			r.addHealth(s.View.Name, s.Health)
		}
		if brake := s.Brake(); brake != "" && s.HasLease {
			r.add(Error, "DeletionBrake", fmt.Sprintf("No Node is deleted as not found, because %s.", brake),
				"Restore the credentials' sight of the machines, delete the Nodes by hand, or raise --not-found-limit.", shardRef(s.View.Name))
		}
	}
}

// addHealth takes a holder's account of a shard, or a Preflight's.
func (r *Report) addHealth(name sharding.Name, health shardstatus.Health) {
	if health.ConfigError != "" {
		r.add(Error, "ConfigInvalid", health.ConfigError, fixes["ConfigInvalid"], shardRef(name))
	}
	for _, feature := range slices.Sorted(maps.Keys(health.Disabled)) {
		r.add(Error, "FeatureDisabled", fmt.Sprintf("%s is turned off: %s", feature, health.Disabled[feature]),
			"Correct the section, or remove it.", shardRef(name))
	}
	for _, child := range slices.Sorted(maps.Keys(health.Children)) {
		r.addChild(name, child, health.Children[child])
	}
	for _, endpoint := range slices.Sorted(maps.Keys(health.Endpoints)) {
		state := health.Endpoints[endpoint]
		cause := fmt.Sprintf("Endpoint %s: %s", endpoint, state.Message)
		switch state.State {
		case shardstatus.EndpointFailing:
			r.add(Error, "EndpointFailing", cause, "Check the endpoint, and the network, DNS and certificates on the way to it.", shardRef(name))
		case shardstatus.EndpointRejected:
			r.add(Error, "CredentialsRejected", cause, fixes["CredentialsRejected"], shardRef(name))
		case shardstatus.EndpointWrongScope:
			r.add(Error, "ScopeMismatch", cause, fixes["ScopeMismatch"], shardRef(name))
		}
	}
}

func (r *Report) addChild(shard sharding.Name, name string, child shardstatus.ChildHealth) {
	if child.Restarts > 0 {
		severity := Error
		if child.Running {
			severity = Warning
		}
		r.add(severity, "StockCCMExited", fmt.Sprintf("The stock CCM for %s %s (restarts: %d).", name, child.LastExit, child.Restarts),
			fmt.Sprintf("Its output is in the leader's log, in the lines with child=%q.", name), shardRef(shard))
	}
	if child.Refused > 0 {
		r.add(Warning, "StockCCMRefused", fmt.Sprintf("The stock CCM for %s may not %s (refused requests: %d).", name, child.LastRefused, child.Refused),
			"Grant the right, or turn off the feature that needs it. docs/backends/stock-ccm.md lists what each vendor's CCM may ask for.", shardRef(shard))
	}
}

func checkOverlaps(c Input, r *Report) {
	for _, s := range c.Shards {
		for _, name := range c.Peers.Overlapping(s.View.Name, c.Now) {
			if name > s.View.Name && !s.Abandoned(c.Now) && !c.divided(s, c.Shard(name)) {
				r.add(Warning, "ScopeOverlap", fmt.Sprintf("Shards %s and %s reach the same machines. Each Node goes to whichever finds it first.", s.View.Name, name),
					"Remove one of them, or divide the Nodes with --node-selector.", shardRef(s.View.Name), shardRef(name))
			}
		}
	}
}

// divided reports whether both shards have selectors, and no Node matches both.
func (c Input) divided(a, b *inspect.Shard) bool {
	return !a.Selector.Empty() && !b.Selector.Empty() && !slices.ContainsFunc(c.Nodes, func(n *v1.Node) bool {
		return a.Selector.Matches(labels.Set(n.Labels)) && b.Selector.Matches(labels.Set(n.Labels))
	})
}
