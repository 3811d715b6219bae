package hosted

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/providers"
)

// routes shows the provider's routes as one table.
type routes struct {
	*backend
	cloud cloudprovider.Routes

	// listed holds the last result of ListRoutes, so that DeleteRoute gets the
	// provider's own Route object.
	listed atomic.Pointer[[]*cloudprovider.Route]
}

func (b *backend) Routes() (providers.Routes, bool) {
	cloud, offered := optional(b.current().Routes)
	if !offered {
		return nil, false
	}
	return &routes{backend: b, cloud: cloud}, true
}

func convert(route *cloudprovider.Route) (providers.Route, bool) {
	if route == nil {
		return providers.Route{}, false
	}
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	converted := providers.Route{
		ID: route.Name, Destination: destination.Masked(), Node: string(route.TargetNode),
		ClusterMachine: route.TargetNode != "", Blackhole: route.Blackhole,
	}
	if route.EnableNodeAddresses {
		for _, address := range route.TargetNodeAddresses {
			converted.Addresses = append(converted.Addresses, address.Address)
		}
	}
	return converted, err == nil
}

func (r *routes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	listed, err := read(ctx, r.backend, "ListRoutes", func(ctx context.Context) ([]*cloudprovider.Route, error) {
		return r.cloud.ListRoutes(ctx, r.opts.ClusterName)
	})
	if err != nil {
		return nil, err
	}
	r.listed.Store(&listed)
	table := providers.RouteTable{ID: r.name}
	for _, route := range listed {
		if converted, valid := convert(route); valid {
			table.Routes = append(table.Routes, converted)
		}
	}
	return []providers.RouteTable{table}, nil
}

func (r *routes) Create(ctx context.Context, _ string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	node := target.Node
	return r.write(ctx, apply, "CreateRoute", fmt.Sprintf("create route %s to %s", destination, node.Name), func(ctx context.Context) error {
		return r.cloud.CreateRoute(ctx, r.opts.ClusterName, string(node.UID), &cloudprovider.Route{
			TargetNode: types.NodeName(node.Name), TargetNodeAddresses: slices.Clone(node.Status.Addresses), DestinationCIDR: destination.String(),
		})
	})
}

func (r *routes) Delete(ctx context.Context, _ string, route providers.Route, apply providers.Apply) error {
	for _, original := range *r.listed.Load() {
		listed, _ := convert(original)
		if listed.ID == route.ID && listed.Destination == route.Destination && listed.Node == route.Node {
			return r.write(ctx, apply, "DeleteRoute", "delete route "+route.Destination.String(), func(ctx context.Context) error {
				return r.cloud.DeleteRoute(ctx, r.opts.ClusterName, original)
			})
		}
	}
	return nil
}
