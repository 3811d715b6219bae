// Package sharding decides which shard owns what, and defines what shards store
// on Nodes and Leases to agree on it. Nothing here does I/O.
package sharding

// These keys are stored in clusters. Later releases must read what they hold.
const (
	// ShardKey names the owner: a label on Nodes, an annotation elsewhere.
	ShardKey = "multiccm.io/shard"

	// ScopeAnnotation is where a Node's machine was last seen.
	ScopeAnnotation = "multiccm.io/scope"
	// HandleAnnotation is the backend's own reference to a Node's machine.
	HandleAnnotation = "multiccm.io/handle"
	// MissingSinceAnnotation is when a Node's machine was first missed, in RFC 3339.
	MissingSinceAnnotation = "multiccm.io/missing-since"

	// IgnoreLabel, set to "true" by an operator, keeps every shard off a Node.
	IgnoreLabel = "multiccm.io/ignore"
	// NeverDeleteLabel, set to "true" by an operator, spares a Node from deletion.
	NeverDeleteLabel = "multiccm.io/never-delete"

	// DefaultLoadBalancerLease records, under ShardKey, who serves new Services
	// that have no class. The dot keeps it apart from every shard's Lease.
	DefaultLoadBalancerLease = "multiccm.default-load-balancer"
	// NoShard is recorded there if nobody does.
	NoShard Name = "none"

	classPrefix     = "multiccm.io/"
	finalizerPrefix = "multiccm.io/lb-"

	// SchemesAnnotation lists a shard's providerID schemes, separated by commas.
	SchemesAnnotation = "multiccm.io/schemes"
	// ScopesAnnotation is a JSON object from a shard's endpoints to their scopes.
	ScopesAnnotation = "multiccm.io/scopes"
	// SelectorAnnotation is a shard's Node selector.
	SelectorAnnotation = "multiccm.io/selector"
	// HealthAnnotation is a shard's Health, in JSON.
	HealthAnnotation = "multiccm.io/health"
)
