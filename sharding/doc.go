// Package sharding decides which shard owns each Node.
//
// A shard is one configured backend, such as one AWS account and region. Shards
// do not talk to each other. They agree through two records in the cluster:
//
//   - A shard that finds a Node's machine writes an owner record ([NodeOwner])
//     on the Node.
//   - The replica that leads a shard describes it ([ShardStatus]) on the
//     shard's Lease.
//
// [View.Ownership] turns those records into a decision. Nothing in this package
// does I/O, so the controllers and the status commands reach the same decision
// from the same objects.
package sharding
