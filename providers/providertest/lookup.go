package providertest

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

// Lookup asks a backend for all that new Nodes need, in one batch. It returns the results in their order.
func Lookup(ctx context.Context, cloud providers.Type, backend providers.Backend, nodes ...*v1.Node) []providers.Result {
	var queries []providers.Query
	for _, node := range nodes {
		id, _ := cloud.ParseID(node.Spec.ProviderID) // A Node without a providerID has no key.
		queries = append(queries, providers.Query{Node: node, ID: id, Initialize: true})
	}
	results := make([]providers.Result, len(nodes))
	backend.Lookup(ctx, queries, func(i int, result providers.Result) { results[i] = result })
	return results
}
