// Package subnets chooses the subnets of a load balancer.
package subnets

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// Subnet is a subnet of the cluster's VPC.
type Subnet struct {
	ID, Zone, CIDR string
	tags           []types.Tag
}

// All holds the subnets of the cluster's VPC.
type All []Subnet

// List reads the subnets of the cluster's VPC.
func List(ctx context.Context, run *reconcile.Run) (All, error) {
	return cloudapi.Listing(ctx, "subnets", func() ([]Subnet, error) { return list(ctx, run) })
}

func list(ctx context.Context, run *reconcile.Run) (All, error) {
	found, err := reconcile.List("DescribeSubnets", func(token *string) ([]types.Subnet, *string, error) {
		out, err := run.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: reconcile.Filter("vpc-id", run.VPC), MaxResults: aws.Int32(1000), NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		return out.Subnets, out.NextToken, nil
	})
	var all All
	for _, s := range found {
		all = append(all, Subnet{ID: aws.ToString(s.SubnetId), Zone: aws.ToString(s.AvailabilityZone), CIDR: aws.ToString(s.CidrBlock), tags: s.Tags})
	}
	return all, err
}

// Get returns a subnet by ID. One that is not in the VPC has only its ID.
func (all All) Get(id string) Subnet {
	for _, subnet := range all {
		if subnet.ID == id {
			return subnet
		}
	}
	return Subnet{ID: id}
}

// CIDRs returns the IPv4 ranges of subnets.
func (all All) CIDRs(ids []string) []string {
	var cidrs []string
	for _, id := range ids {
		if cidr := all.Get(id).CIDR; cidr != "" {
			cidrs = append(cidrs, cidr)
		}
	}
	return cidrs
}

// Choose returns the IDs of the subnets that the Service names, in its order, or
// else of those discovered, in order of zone.
func (all All) Choose(ctx context.Context, run *reconcile.Run) ([]string, error) {
	if len(run.Want.Subnets) > 0 {
		return all.resolve(run.Want.Subnets, run.VPC)
	}
	d := discovery{cluster: run.Cluster, internal: run.Want.Internal}
	candidates := d.candidates(all)
	if len(candidates) == 0 {
		own, err := run.Subnet(ctx)
		if err != nil {
			return nil, err
		}
		candidates = All{all.Get(own)}
	}
	if err := d.read(ctx, run); err != nil {
		return nil, err
	}
	return d.choose(candidates, run.VPC)
}

func (d *discovery) read(ctx context.Context, run *reconcile.Run) (err error) {
	d.zones, err = cloudapi.Listing(ctx, "zones", func() ([]types.AvailabilityZone, error) { return listZones(ctx, run) })
	if err != nil || d.internal {
		return err
	}
	d.tables, err = cloudapi.Listing(ctx, "route tables", func() ([]types.RouteTable, error) { return listRouteTables(ctx, run) })
	return err
}

func listZones(ctx context.Context, run *reconcile.Run) ([]types.AvailabilityZone, error) {
	out, err := run.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, cloud.Explain(err)
	}
	return out.AvailabilityZones, nil
}

func listRouteTables(ctx context.Context, run *reconcile.Run) ([]types.RouteTable, error) {
	return reconcile.List("DescribeRouteTables", func(token *string) ([]types.RouteTable, *string, error) {
		out, err := run.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{Filters: reconcile.Filter("vpc-id", run.VPC), MaxResults: aws.Int32(100), NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		return out.RouteTables, out.NextToken, nil
	})
}
