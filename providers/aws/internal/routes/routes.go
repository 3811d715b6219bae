// Package routes keeps the routes to Nodes' pods in VPC route tables.
package routes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// Routes implements providers.Routes. It is no RouteUpdater, because the stock IAM
// policy does not allow ReplaceRoute.
type Routes struct {
	cloud       *cloud.Cloud
	config      config.Config
	primaryENIs primaryENIs
	pass        atomic.Pointer[pass]
}

// New returns the routes of one shard.
func New(connection *cloud.Cloud, cfg config.Config) *Routes {
	r := &Routes{cloud: connection, config: cfg, primaryENIs: primaryENIs{listing: cloudapi.NewSoftLock(maxSharedWait)}}
	r.pass.Store(newPass(""))
	return r
}

// Create turns off the instance's source/destination check, and then adds the route.
func (r *Routes) Create(ctx context.Context, table string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	instance := target.ID
	if !providerid.IsInstance(instance) {
		return fmt.Errorf("a route can lead only to an EC2 instance, which %q is not", instance)
	}
	clients, err := r.cloud.Clients(ctx)
	if err != nil {
		return err
	}
	pass := r.pass.Load()
	withHop := func(call func(hop) error) func() error {
		return func() error { return r.primaryENIs.withHop(ctx, clients, pass.vpc, instance, call) }
	}

	err = pass.preparation(instance).once(ctx, func() error {
		return apply("turn off the source/destination check of "+instance,
			withHop(func(h hop) error { return allowForwarding(ctx, clients, h) }))
	})
	if err != nil {
		return err
	}
	return apply(fmt.Sprintf("create route %s to %s in %s", destination, instance, table),
		withHop(func(h hop) error { return createRoute(ctx, clients, table, destination, h) }))
}

func allowForwarding(ctx context.Context, clients *cloud.Clients, h hop) (err error) {
	off := &types.AttributeBooleanValue{Value: aws.Bool(false)}
	if h.eni == "" {
		_, err = clients.EC2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &h.instance, SourceDestCheck: off})
	} else {
		_, err = clients.EC2.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &h.eni, SourceDestCheck: off})
	}
	return cloud.Explain(err)
}

func createRoute(ctx context.Context, clients *cloud.Clients, table string, destination netip.Prefix, h hop) error {
	input := &ec2.CreateRouteInput{RouteTableId: &table}
	input.DestinationCidrBlock, input.DestinationIpv6CidrBlock = byFamily(destination)
	if h.eni == "" {
		input.InstanceId = &h.instance
	} else {
		input.NetworkInterfaceId = &h.eni
	}
	_, err := clients.EC2.CreateRoute(ctx, input)
	switch cloud.Code(err) {
	case "RouteLimitExceeded":
		return fmt.Errorf(`%w: remove unused routes from %s, or raise the VPC quota "Routes per route table" in Service Quotas`, providers.ErrTableFull, table)
	case "RouteAlreadyExists":
		// An earlier call created it, but its response was lost or the listing was stale.
		existing, readErr := clients.NamedRouteTable(ctx, table)
		if slices.ContainsFunc(routesOf(existing), func(route providers.Route) bool {
			return route.Destination == destination && route.Machine == h.instance && !route.Blackhole
		}) {
			return nil
		}
		return errors.Join(cloud.Explain(err), readErr)
	}
	return cloud.Explain(err)
}

// Delete removes a route by its destination. EC2's routes have no ID.
func (r *Routes) Delete(ctx context.Context, table string, route providers.Route, apply providers.Apply) error {
	clients, err := r.cloud.Clients(ctx)
	if err != nil {
		return err
	}
	if err := r.deleteCopies(ctx, clients, table, route, apply); err != nil {
		return err
	}
	return deleteRoute(ctx, clients, table, route.Destination, apply)
}

func deleteRoute(ctx context.Context, clients *cloud.Clients, table string, destination netip.Prefix, apply providers.Apply) error {
	return apply(fmt.Sprintf("delete route %s from %s", destination, table), func() error {
		input := &ec2.DeleteRouteInput{RouteTableId: &table}
		input.DestinationCidrBlock, input.DestinationIpv6CidrBlock = byFamily(destination)
		_, err := clients.EC2.DeleteRoute(ctx, input)
		code := cloud.Code(err)
		if code == "InvalidRoute.NotFound" || code == "InvalidRouteTableID.NotFound" {
			return nil
		}
		return cloud.Explain(err)
	})
}

func byFamily(destination netip.Prefix) (ipv4, ipv6 *string) {
	text := destination.String()
	if destination.Addr().Is4() {
		return &text, nil
	}
	return nil, &text
}
