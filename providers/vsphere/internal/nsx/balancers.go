package nsx

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const defaultOwner = "vsphere-cloud-controller-manager"

// balancers implements providers.LoadBalancers.
type balancers struct {
	balancing
	client        *client
	clusterName   string
	readClusterID func(context.Context) (string, error)
	knownPools    knownPools
	listings      cloudapi.SharedListings

	// commonTags are set on every object.
	commonTags tags
}

var _ providers.Inventory = (*balancers)(nil)

func newBalancers(c *client, config balancing, opts providers.Options) *balancers {
	b := &balancers{balancing: config, client: c, clusterName: opts.ClusterName, readClusterID: opts.ClusterID}
	b.commonTags = tags{{ownerScope, cmp.Or(config.tags[ownerScope], defaultOwner)}, {clusterScope, opts.ClusterName}}
	for _, scope := range slices.Sorted(maps.Keys(config.tags)) {
		if !reservedScope(scope) {
			b.commonTags = append(b.commonTags, tag{scope, config.tags[scope]})
		}
	}
	return b
}

func (b *balancers) claimantFor(service *v1.Service, clusterID string) claimant {
	return claimant{owner: b.commonTags.get(ownerScope), cluster: b.clusterName, clusterID: clusterID, service: service}
}

func (b *balancers) Validate(service *v1.Service) error {
	_, err := b.parse(service)
	return err
}

// Exists is also true for one with another cluster name, so that Ensure gets to say so.
func (b *balancers) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	r, err := b.start(ctx, service, nil)
	if err != nil {
		return false, err
	}
	if len(r.own.metas()) > 0 || r.misnamed(r.all.servers) != nil {
		return true, nil
	}
	err = r.claimAllocations(ctx)
	return len(r.own.allocations) > 0, err
}

func (b *balancers) Ensure(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	spec, err := b.parse(service)
	if err != nil {
		return nil, err
	}
	return b.listings.Ensure(ctx, service, apply, func(ctx context.Context, apply, applyTargets providers.Apply) (*v1.LoadBalancerStatus, error) {
		return b.ensure(ctx, service, spec, targets, apply, applyTargets)
	})
}

func (b *balancers) ensure(ctx context.Context, service *v1.Service, spec serviceSpec, targets providers.Targets,
	apply, applyMembers providers.Apply,
) (*v1.LoadBalancerStatus, error) {
	retry := retryConflict
	if cloudapi.SharesListings(ctx) {
		retry.Attempts = 1 // Another attempt would get the same listings.
	}
	var address string
	err := retry.Do(ctx, func() error {
		b.knownPools.forget(service)
		r, err := b.start(ctx, service, apply)
		if err != nil {
			return err
		}
		r.applyMembers = applyMembers
		address, err = r.ensure(ctx, spec, targets)
		return err
	})
	if address == "" && err != nil {
		return nil, err
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: address}}}, err
}

func (b *balancers) UpdateTargets(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) error {
	defer b.listings.Done(service)
	return retryConflict.Do(ctx, func() error { return b.updateTargets(ctx, service, targets, apply) })
}

func (b *balancers) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	defer b.listings.Done(service)
	b.knownPools.forget(service)
	return retryConflict.Do(ctx, func() error {
		r, err := b.start(ctx, service, apply)
		if err != nil {
			return err
		}
		return r.delete(ctx)
	})
}
