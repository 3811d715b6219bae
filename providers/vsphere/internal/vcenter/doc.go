// Package vcenter reads VMs, their tags and their changes from one vCenter. It
// knows nothing of Nodes, and writes nothing.
//
// A Client logs in and hands out its Session, which does the reads. The Client's
// Index remembers which VM had which UUID, and Client.Watch keeps it up to date.
package vcenter
