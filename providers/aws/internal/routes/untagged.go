package routes

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// deleteCopies deletes a route's copies from the tables that have lost the cluster's
// tag. A copy has the same destination and next hop. The route is the only proof
// that they are the cluster's, so they go before it does.
func (r *Routes) deleteCopies(ctx context.Context, clients *cloud.Clients, table string, route providers.Route, apply providers.Apply) error {
	pass := r.pass.Load()
	if r.config.RouteTableID != "" || pass.vpc == "" {
		return nil
	}
	cluster, err := clients.Cluster(ctx)
	if err != nil {
		return err
	}
	err = pass.listing.once(ctx, func() error {
		tables, err := clients.VPCRouteTables(ctx, pass.vpc)
		if err == nil {
			pass.vpcTables.Store(&tables)
		}
		return err
	})
	if err != nil {
		return err
	}

	for _, id := range tablesWithCopy(*pass.vpcTables.Load(), cluster, table, route) {
		err := deleteRoute(ctx, clients, id, route.Destination, apply)
		if cloud.IsDenied(err) {
			// Some policies allow changes to tagged tables only.
			klog.FromContext(ctx).Error(err, "Cannot delete a stale route from a table without the cluster's tag", "table", id, "destination", route.Destination)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// tablesWithCopy returns the tables of no cluster that have a copy of the route in table.
func tablesWithCopy(tables []types.RouteTable, cluster cloud.Cluster, table string, route providers.Route) []string {
	i := slices.IndexFunc(tables, func(t types.RouteTable) bool { return aws.ToString(t.RouteTableId) == table })
	if i < 0 {
		return nil
	}
	original := hopOf(tables[i], route)
	if original == (hop{}) || original.instance != route.Machine {
		return nil
	}
	var ids []string
	for _, t := range tables {
		id := aws.ToString(t.RouteTableId)
		if id != table && !cluster.Tagged(t.Tags) && !cluster.Foreign(t.Tags) && !servesGateway(t) && hopOf(t, route) == original {
			ids = append(ids, id)
		}
	}
	return ids
}

// hopOf returns where a table's static route for the route's destination leads, if it has one.
func hopOf(table types.RouteTable, route providers.Route) hop {
	for _, found := range table.Routes {
		destination, static := staticDestination(found)
		if static && destination == route.Destination && found.Origin != types.RouteOriginCreateRouteTable {
			return hop{instance: aws.ToString(found.InstanceId), eni: aws.ToString(found.NetworkInterfaceId)}
		}
	}
	return hop{}
}
