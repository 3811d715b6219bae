package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// claimByName finds the instances of Nodes that have no providerID. Every VPC can
// hold the same private DNS name, so only an instance with the cluster's tag counts.
func (l *lookup) claimByName(ctx context.Context, chunk requests) error {
	byName, err := l.findByName(ctx, chunk)
	if err != nil {
		return err
	}

	// A host takes its domain, if any, from the VPC's DHCP options. EC2 always
	// reports the region's own.
	others := requests{}
	for name := range chunk {
		own := privateDNSName(name, l.session.Region)
		if len(byName[name]) == 0 && own != name {
			others[own] = nil
		}
	}
	byOwnName, err := l.findByName(ctx, others)
	if err != nil {
		return err
	}
	for name := range chunk {
		if len(byName[name]) == 0 {
			byName[name] = byOwnName[privateDNSName(name, l.session.Region)]
		}
	}
	scope, err := l.admit(0)
	if err != nil {
		return err
	}

	hits := uniqueHits(chunk, byName, scope, func(instance *types.Instance) hit {
		return hit{result: l.describeInstance(instance, scope), instance: instance}
	}, func(instance *types.Instance) *string { return instance.InstanceId })
	l.finish(ctx, scope, hits)
	return nil
}

// privateDNSName returns the name that EC2 gives to a host of the region. A name
// that is already in one of EC2's domains stays as it is: it says which region the
// host is in, and an instance in this region may have the same address.
func privateDNSName(host, region string) string {
	if strings.HasSuffix(host, ".ec2.internal") || strings.HasSuffix(host, ".compute.internal") {
		return host
	}
	label, _, _ := strings.Cut(host, ".")
	if region == "us-east-1" {
		return label + ".ec2.internal"
	}
	return label + "." + region + ".compute.internal"
}

// findByName returns the cluster's live instances that have one of the private DNS names.
func (l *lookup) findByName(ctx context.Context, names requests) (map[string][]*types.Instance, error) {
	byName := map[string][]*types.Instance{}
	if len(names) == 0 {
		return byName, nil
	}
	instances, err := l.filterInstances(ctx, cloud.FilterPrivateDNSName, names)
	if err != nil || len(instances) == 0 {
		return byName, err
	}
	if _, err := l.admit(len(instances)); err != nil {
		return nil, err
	}
	cluster, err := l.session.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	for i := range instances {
		instance := &instances[i]
		if stateOf(instance) != types.InstanceStateNameTerminated && cluster.Tagged(instance.Tags) {
			name := aws.ToString(instance.PrivateDnsName)
			byName[name] = append(byName[name], instance)
		}
	}
	return byName, nil
}

// uniqueHits returns a hit for each request that matches exactly one machine. It
// answers the other requests itself, with NotFound or ErrAmbiguous.
func uniqueHits[T any](chunk requests, byValue map[string][]T, scope string, describe func(T) hit, id func(T) *string) []hit {
	var hits []hit
	for value, same := range chunk {
		matches := byValue[value]
		switch len(matches) {
		case 0:
			answerNotFound(same, scope)
		case 1:
			h := describe(matches[0])
			for _, r := range same {
				h.request = r
				hits = append(hits, h)
			}
		default:
			ids := make([]string, len(matches))
			for i, match := range matches {
				ids[i] = aws.ToString(id(match))
			}
			slices.Sort(ids)
			fail(same, fmt.Errorf("%w %s: %s", providers.ErrAmbiguous, value, strings.Join(ids, ", ")))
		}
	}
	return hits
}
