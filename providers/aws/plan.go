package aws

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// searchKind is the way in which a query's machine is looked for.
type searchKind int

const (
	// noSearch is for a Node whose name no instance can have.
	noSearch searchKind = iota
	byInstanceID
	byPrivateDNSName
	byFargateAddress
)

// search is what to ask EC2 for one query. Its value never holds a wildcard.
type search struct {
	kind  searchKind
	value string

	// zone is the zone from the Node's providerID or label, if it has one.
	zone string
}

// plan decides how to look for a query's machine in region.
func plan(query providers.Query, region string) (search, error) {
	zone := query.Node.Labels[v1.LabelTopologyZone]
	if query.ID == "" {
		return planClaim(query.Node.Name, zone), nil
	}

	id, err := providerid.Parse(query.ID)
	if err != nil {
		return search{}, err
	}
	if written, err := providerid.Parse(query.Node.Spec.ProviderID); err == nil {
		id.Zone = written.Zone
	}
	switch {
	case !id.InRegion(region):
		return search{}, fmt.Errorf("zone %s is outside this shard's region, %s", id.Zone, region)
	case id.Fargate.IsValid():
		return search{kind: byFargateAddress, value: id.Fargate.String()}, nil
	default:
		return search{kind: byInstanceID, value: id.Instance, zone: cmp.Or(id.Zone, zone)}, nil
	}
}

// planClaim plans the search for a Node without a providerID. It uses the first DNS
// label of the Node's name, which EC2 derives from the instance's ID or address.
func planClaim(name, zone string) search {
	label, _, _ := strings.Cut(name, ".")
	if providerid.IsInstance(label) {
		return search{kind: byInstanceID, value: label, zone: zone}
	}
	if _, ok := providerid.HostAddress(name); ok && len(validation.IsDNS1123Subdomain(name)) == 0 {
		return search{kind: byPrivateDNSName, value: name}
	}
	return search{kind: noSearch}
}
