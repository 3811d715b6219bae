package sharding

// These labels and annotations are stored in clusters, so every later release
// must still read them.
const (
	// ShardKey names a shard. It is a label on Nodes, and an annotation on
	// Services and Leases.
	ShardKey = "multiccm.io/shard"

	// IgnoreLabel keeps every shard away from a Node. Operators set it.
	IgnoreLabel = "multiccm.io/ignore"

	// MissingSinceAnnotation, on a Node, is the time in RFC 3339 at which a
	// lookup first failed to show its machine.
	MissingSinceAnnotation = "multiccm.io/missing-since"

	// ScopesAnnotation, on a shard's Lease, is a JSON object from the shard's
	// endpoints to their scopes. Operators remove it to let the shard use
	// another account.
	ScopesAnnotation = "multiccm.io/scopes"

	// These two hold the rest of a NodeOwner.
	scopeAnnotation  = "multiccm.io/scope"
	handleAnnotation = "multiccm.io/handle"

	// These hold the rest of a ShardStatus.
	schemesAnnotation  = "multiccm.io/schemes"
	selectorAnnotation = "multiccm.io/selector"
	staticAnnotation   = "multiccm.io/static"
	podCIDRsAnnotation = "multiccm.io/pod-cidr-pools"
)
