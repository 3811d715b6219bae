package cloud

import (
	"context"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	// MaxFilterValues is the most values that all filters of one call may hold.
	MaxFilterValues = 200
	// MaxTopologyIDs is the most instances that one topology call may name.
	MaxTopologyIDs = 100

	// FilterInstanceID selects instances by ID.
	FilterInstanceID = "instance-id"
	// FilterPrivateDNSName selects instances by private DNS name.
	FilterPrivateDNSName = "private-dns-name"

	maxPageSize = 1000
	everything  = math.MaxInt
)

// FilterInstances lists the instances that match one filter. A value that matches
// nothing is not an error. EC2 reads * and ? as wildcards.
func (s *Session) FilterInstances(ctx context.Context, name string, values []string) ([]types.Instance, error) {
	enough := everything
	if name == FilterInstanceID {
		enough = len(values)
	}
	filters := []types.Filter{{Name: &name, Values: values}}
	return s.instances(ctx, ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(maxPageSize)}, enough)
}

// NamedInstances lists instances by their distinct IDs. One unknown ID fails the
// call, but it is the only form that AWS promises to answer while another zone is down.
func (s *Session) NamedInstances(ctx context.Context, ids []string) ([]types.Instance, error) {
	return s.instances(ctx, ec2.DescribeInstancesInput{InstanceIds: ids}, len(ids))
}

// ExistingInstances is NamedInstances, repeated without the IDs that EC2 does not know.
func (s *Session) ExistingInstances(ctx context.Context, ids []string) ([]types.Instance, error) {
	for len(ids) > 0 {
		instances, err := s.NamedInstances(ctx, ids)
		refused, _ := RefusedIDs(err)
		remaining := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(refused, id) })
		if len(remaining) == len(ids) {
			return instances, err
		}
		ids = remaining
	}
	return nil, nil
}

// ShowsAnyInstance reports whether the credentials can see an instance, in any state.
func (s *Session) ShowsAnyInstance(ctx context.Context) (bool, error) {
	instances, err := s.instances(ctx, ec2.DescribeInstancesInput{MaxResults: aws.Int32(minPageSize)}, 1)
	return len(instances) > 0, err
}

// instances reads pages until it has enough distinct instances, or the list ends.
func (s *Session) instances(ctx context.Context, input ec2.DescribeInstancesInput, enough int) ([]types.Instance, error) {
	const action = "DescribeInstances"
	if len(input.InstanceIds) == 0 {
		// An account can hide from listings the instances that an AWS service manages,
		// such as those of EKS Auto Mode. They would look deleted.
		input.IncludeManagedResources = aws.Bool(true)
	}
	seen := map[string]bool{}
	return cloudapi.Pages(action, func(token *string) ([]types.Instance, *string, error) {
		input.NextToken = token
		page, err := s.ec2.DescribeInstances(ctx, &input)
		if err != nil {
			return nil, nil, explainRejection(err)
		}
		if page.Reservations == nil || slices.ContainsFunc(page.Reservations, lacksInstanceID) {
			return nil, nil, garbled(action, "no list of reservations, or one without an instance ID")
		}
		var found []types.Instance
		for _, reservation := range page.Reservations {
			s.learnAccount(aws.ToString(reservation.OwnerId))
			for _, instance := range reservation.Instances {
				if !seen[*instance.InstanceId] {
					seen[*instance.InstanceId] = true
					found = append(found, instance)
				}
			}
		}
		if len(seen) >= enough {
			return found, nil, nil
		}
		return found, page.NextToken, nil
	})
}

func lacksInstanceID(r types.Reservation) bool {
	return len(r.Instances) == 0 || slices.ContainsFunc(r.Instances, func(i types.Instance) bool { return aws.ToString(i.InstanceId) == "" })
}

// Interfaces lists the network interfaces that hold any of the private IPv4
// addresses. A vpc narrows the search, and counts as a filter value.
func (s *Session) Interfaces(ctx context.Context, vpc string, addresses []string) ([]types.NetworkInterface, error) {
	const action = "DescribeNetworkInterfaces"
	filters := []types.Filter{{Name: aws.String("private-ip-address"), Values: addresses}}
	if vpc != "" {
		filters = append(filters, types.Filter{Name: aws.String("vpc-id"), Values: []string{vpc}})
	}
	return cloudapi.Pages(action, func(token *string) ([]types.NetworkInterface, *string, error) {
		page, err := s.ec2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{
			Filters: filters, IncludeManagedResources: aws.Bool(true), MaxResults: aws.Int32(maxPageSize), NextToken: token,
		})
		if err != nil {
			return nil, nil, Explain(err)
		}
		if page.NetworkInterfaces == nil || slices.ContainsFunc(page.NetworkInterfaces, func(i types.NetworkInterface) bool { return i.PrivateIpAddress == nil }) {
			return nil, nil, garbled(action, "no list of interfaces, or one without an address")
		}
		return page.NetworkInterfaces, page.NextToken, nil
	})
}

// ZoneIDs returns the ID of each zone by its name. The pairing differs between accounts.
func (s *Session) ZoneIDs(ctx context.Context) (map[string]string, error) {
	out, err := s.ec2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, Explain(err)
	}
	ids := map[string]string{}
	for _, zone := range out.AvailabilityZones {
		ids[aws.ToString(zone.ZoneName)] = aws.ToString(zone.ZoneId)
	}
	return ids, nil
}

// NetworkNodes returns, for each instance that has them, its network nodes from the top down.
func (s *Session) NetworkNodes(ctx context.Context, ids []string) (map[string][]string, error) {
	const action = "DescribeInstanceTopology"
	instances, err := cloudapi.Pages(action, func(token *string) ([]types.InstanceTopology, *string, error) {
		page, err := s.ec2.DescribeInstanceTopology(ctx, &ec2.DescribeInstanceTopologyInput{InstanceIds: ids, NextToken: token})
		if err != nil {
			return nil, nil, Explain(err)
		}
		if page.Instances == nil {
			return nil, nil, garbled(action, "no list of instances")
		}
		return page.Instances, page.NextToken, nil
	})
	nodes := map[string][]string{}
	for _, instance := range instances {
		nodes[aws.ToString(instance.InstanceId)] = instance.NetworkNodes
	}
	return nodes, err
}
