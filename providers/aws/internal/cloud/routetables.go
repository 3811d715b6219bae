package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const maxRouteTablesInPage = 100

// NamedRouteTable reads one route table.
func (s *Session) NamedRouteTable(ctx context.Context, id string) (types.RouteTable, error) {
	tables, err := s.routeTables(ctx, ec2.DescribeRouteTablesInput{RouteTableIds: []string{id}})
	if err != nil {
		return types.RouteTable{}, err
	}
	if len(tables) != 1 || *tables[0].RouteTableId != id {
		return types.RouteTable{}, garbled("DescribeRouteTables", "it is not about "+id)
	}
	return tables[0], nil
}

// ClusterRouteTables lists the route tables of every VPC that have the cluster's tag.
func (s *Session) ClusterRouteTables(ctx context.Context, cluster Cluster) ([]types.RouteTable, error) {
	candidates, err := s.routeTables(ctx, ec2.DescribeRouteTablesInput{
		Filters:    []types.Filter{{Name: aws.String("tag-key"), Values: []string{ClusterTagPrefix + cluster.ID, legacyClusterTag}}},
		MaxResults: aws.Int32(maxRouteTablesInPage),
	})
	if err != nil {
		return nil, err
	}
	var tagged []types.RouteTable
	for _, table := range candidates {
		if cluster.Tagged(table.Tags) {
			tagged = append(tagged, table)
		}
	}
	return tagged, nil
}

// VPCRouteTables lists the route tables of a VPC.
func (s *Session) VPCRouteTables(ctx context.Context, vpc string) ([]types.RouteTable, error) {
	return s.routeTables(ctx, ec2.DescribeRouteTablesInput{
		Filters:    []types.Filter{{Name: aws.String("vpc-id"), Values: []string{vpc}}},
		MaxResults: aws.Int32(maxRouteTablesInPage),
	})
}

func (s *Session) routeTables(ctx context.Context, input ec2.DescribeRouteTablesInput) ([]types.RouteTable, error) {
	const action = "DescribeRouteTables"
	seen := map[string]bool{}
	return cloudapi.Pages(action, func(token *string) ([]types.RouteTable, *string, error) {
		input.NextToken = token
		page, err := s.ec2.DescribeRouteTables(ctx, &input)
		if err != nil {
			return nil, nil, Explain(err)
		}
		if page.RouteTables == nil {
			return nil, nil, garbled(action, "no list of tables")
		}
		var found []types.RouteTable
		for _, table := range page.RouteTables {
			id := aws.ToString(table.RouteTableId)
			if id == "" {
				return nil, nil, garbled(action, "a table without an ID")
			}
			if !seen[id] {
				seen[id] = true
				found = append(found, table)
			}
		}
		return found, page.NextToken, nil
	})
}
