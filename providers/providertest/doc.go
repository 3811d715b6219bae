// Package providertest helps to test backends, and the code that uses them.
//
// NewOptions stands in for the shard that a backend runs in. Run checks a backend
// against the contract of package providers. NewCloud is a backend in memory.
package providertest
