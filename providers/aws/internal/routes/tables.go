package routes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// membersTimeout bounds clusterMembers. Only deletions need its result, so it must
// not hold up new routes for long.
const membersTimeout = 10 * time.Second

// Tables returns the tables in order of ID.
func (r *Routes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	clients, err := r.cloud.Clients(ctx)
	if err != nil {
		return nil, err
	}
	found, err := r.findTables(ctx, clients.Session)
	if err != nil {
		return nil, err
	}
	r.pass.Store(newPass(aws.ToString(found[0].VpcId)))

	tables := make([]providers.RouteTable, len(found))
	for i, table := range found {
		tables[i] = providers.RouteTable{ID: *table.RouteTableId, Routes: routesOf(table)}
	}
	slices.SortFunc(tables, func(a, b providers.RouteTable) int { return cmp.Compare(a.ID, b.ID) })

	members, err := clusterMembers(ctx, clients.Session, tables)
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot tell which instances are the cluster's, so stale routes to them stay for now")
	}
	for _, table := range tables {
		for i, route := range table.Routes {
			table.Routes[i].ClusterMachine = members[route.Machine]
		}
	}
	return tables, nil
}

// findTables returns the cluster's route tables: at least one, and all in the same VPC.
func (r *Routes) findTables(ctx context.Context, session *cloud.Session) ([]types.RouteTable, error) {
	if id := r.config.RouteTableID; id != "" {
		table, err := session.NamedRouteTable(ctx, id)
		switch {
		case err != nil:
			return nil, fmt.Errorf("read RouteTableID %s: %w", id, err)
		case servesGateway(table):
			return nil, fmt.Errorf("RouteTableID %s is associated with a gateway: name a table of the Nodes' subnets", id)
		}
		return []types.RouteTable{table}, nil
	}

	cluster, err := session.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := session.ClusterRouteTables(ctx, cluster)
	if err != nil {
		return nil, err
	}
	tables = slices.DeleteFunc(tables, servesGateway)

	// The host's VPC only breaks a tie, since the host may be outside the cluster's.
	place := "the region"
	vpcs := vpcsOf(tables)
	if r.config.VPC != "" || len(vpcs) > 1 {
		place, err = session.VPC(ctx)
		if err != nil {
			return nil, fmt.Errorf("the cluster's route tables are in %s: %w", strings.Join(vpcs, " and "), err)
		}
		tables = slices.DeleteFunc(tables, func(table types.RouteTable) bool { return aws.ToString(table.VpcId) != place })
	}
	if len(tables) == 0 {
		return nil, fmt.Errorf("no subnet route table in %s has the tag %s%s: tag the tables of the Nodes' subnets, or set RouteTableID in [Global]",
			place, cloud.ClusterTagPrefix, cluster.ID)
	}
	return tables, nil
}

// servesGateway reports whether a table is a gateway route table. It routes traffic
// that enters the VPC, so it gets no pod routes.
func servesGateway(table types.RouteTable) bool {
	return slices.ContainsFunc(table.Associations, func(a types.RouteTableAssociation) bool {
		ended := a.AssociationState != nil && a.AssociationState.State == types.RouteTableAssociationStateCodeDisassociated
		return aws.ToString(a.GatewayId) != "" && !ended
	})
}

func vpcsOf(tables []types.RouteTable) []string {
	vpcs := map[string]bool{}
	for _, table := range tables {
		vpcs[aws.ToString(table.VpcId)] = true
	}
	return slices.Sorted(maps.Keys(vpcs))
}

// routesOf converts a table's routes. It skips routes to prefix lists, and
// propagated routes, which a static route overrides. A local route is listed without
// a machine, so it is never deleted, even if an operator has pointed it at an
// instance.
func routesOf(table types.RouteTable) []providers.Route {
	var routes []providers.Route
	for _, found := range table.Routes {
		destination, static := staticDestination(found)
		if !static {
			continue
		}
		route := providers.Route{Destination: destination}
		if found.Origin != types.RouteOriginCreateRouteTable {
			route.Machine = aws.ToString(found.InstanceId)
			route.Blackhole = found.State == types.RouteStateBlackhole
		}
		routes = append(routes, route)
	}
	return routes
}

// staticDestination returns false for a propagated route, and for one to a prefix list.
func staticDestination(route types.Route) (netip.Prefix, bool) {
	destination, err := netip.ParsePrefix(cmp.Or(aws.ToString(route.DestinationCidrBlock), aws.ToString(route.DestinationIpv6CidrBlock)))
	propagated := route.Origin == types.RouteOriginEnableVgwRoutePropagation || route.Origin == types.RouteOriginAdvertisement
	return destination.Masked(), err == nil && !propagated
}

// clusterMembers reports which of the routes' instances have the cluster's tag. It
// uses no cache, because the result can cause a deletion. With an error, the result
// is partial.
func clusterMembers(ctx context.Context, session *cloud.Session, tables []providers.RouteTable) (map[string]bool, error) {
	members := map[string]bool{}
	for _, table := range tables {
		for _, route := range table.Routes {
			members[route.Machine] = false
		}
	}
	delete(members, "")
	if len(members) == 0 {
		return members, nil
	}

	ctx, cancel := context.WithTimeout(ctx, membersTimeout)
	defer cancel()
	cluster, err := session.Cluster(ctx)
	if err != nil {
		return members, err
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(members)), cloud.MaxFilterValues) {
		instances, err := session.FilterInstances(ctx, cloud.FilterInstanceID, ids)
		if err != nil {
			return members, err
		}
		for _, instance := range instances {
			members[*instance.InstanceId] = cluster.Tagged(instance.Tags)
		}
	}
	return members, nil
}
