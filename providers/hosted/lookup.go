package hosted

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// concurrentLookups is high enough for a provider that batches concurrent calls.
const concurrentLookups = 32

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	var group errgroup.Group
	group.SetLimit(concurrentLookups)
	for i, query := range queries {
		group.Go(func() error {
			var result providers.Result
			err := panics.Recover(func() error {
				result = b.lookUp(ctx, query)
				return nil
			})
			if err != nil {
				result.Err = err
			}
			answer(i, result)
			return nil
		})
	}
	_ = group.Wait()
}

// instances prefers the newer interface, as the stock controllers do.
func (b *backend) instances() (cloudprovider.InstancesV2, error) {
	p := b.current()
	if instances, offered := optional(p.InstancesV2); offered {
		return instances, nil
	}
	if instances, offered := optional(p.Instances); offered {
		return instancesV1{cloud: p.Interface, instances: instances}, nil
	}
	return nil, errors.New("the provider offers neither Instances nor InstancesV2")
}

func (b *backend) exists(ctx context.Context, query providers.Query) (bool, error) {
	instances, err := b.instances()
	if err != nil {
		return false, err
	}
	return read(ctx, b, "InstanceExists", func(ctx context.Context) (bool, error) {
		exists, err := instances.InstanceExists(ctx, query.Node.DeepCopy())
		if errors.Is(err, cloudprovider.InstanceNotFound) {
			return false, nil
		}
		return exists, err
	})
}

func (b *backend) lookUp(ctx context.Context, query providers.Query) providers.Result {
	exists, err := b.exists(ctx, query)
	switch {
	case errors.Is(err, cloudprovider.NotImplemented), err != nil && query.Initialize && ctx.Err() == nil:
		return b.lookUpByMetadata(ctx, query, err)
	case err != nil:
		return providers.Result{Err: err}
	case !exists:
		return b.missed(query)
	}
	b.notFound.Delete(query.ID)
	b.mu.Lock()
	b.probeQuery = &query
	b.mu.Unlock()

	result, err := b.describe(ctx, query)
	if err != nil {
		return providers.Result{Err: err}
	}
	return result
}

func (b *backend) missed(query providers.Query) providers.Result {
	if query.Scope == "" {
		b.notFound.Store(query.ID, true)
	}
	return providers.Result{State: providers.NotFound, Searched: []string{b.scope}}
}

// lookUpByMetadata is for a provider that cannot say whether the machine exists. The
// stock node controller does not ask that: metadata is all it needs. The machine of a
// Node that has an owner is never reported missing this way, as stock would not delete it.
func (b *backend) lookUpByMetadata(ctx context.Context, query providers.Query, existsErr error) providers.Result {
	result, err := b.describe(ctx, query)
	err = cmp.Or(err, result.Machine.Incomplete)
	switch {
	case err == nil:
		b.notFound.Delete(query.ID)
		return result
	case !errors.Is(existsErr, cloudprovider.NotImplemented):
		return providers.Result{Err: existsErr}
	case errors.Is(err, cloudprovider.InstanceNotFound) && query.Scope == "":
		return b.missed(query)
	}
	return providers.Result{Err: err}
}

// describe returns the result for a machine that exists. Missing metadata only makes
// it Incomplete, unless the providerID is unknown too.
func (b *backend) describe(ctx context.Context, query providers.Query) (providers.Result, error) {
	result := providers.Result{State: providers.Running, Machine: providers.Machine{ProviderID: query.Node.Spec.ProviderID, Scope: b.scope}}
	instances, err := b.instances()
	if err != nil {
		return result, err
	}
	stopped, err := read(ctx, b, "InstanceShutdown", func(ctx context.Context) (bool, error) {
		return instances.InstanceShutdown(ctx, query.Node.DeepCopy())
	})
	// The stock node controller does not ask this, so its failure must not keep a Node from being initialised.
	if err != nil && !errors.Is(err, cloudprovider.NotImplemented) && !query.Initialize && !isReady(query.Node) {
		return result, err
	}
	if stopped && err == nil {
		result.State = providers.Stopped
		if !query.Initialize {
			return result, nil
		}
	}

	metadata, err := read(ctx, b, "InstanceMetadata", func(ctx context.Context) (*cloudprovider.InstanceMetadata, error) {
		return instances.InstanceMetadata(ctx, query.Node.DeepCopy())
	})
	machine := &result.Machine
	if err != nil || metadata == nil {
		machine.Incomplete = cmp.Or(err, errEmptyAnswer)
	} else {
		machine.ProviderID = cmp.Or(machine.ProviderID, metadata.ProviderID)
		machine.Addresses, machine.Labels = metadata.NodeAddresses, metadata.AdditionalLabels
		machine.InstanceType, machine.Zone, machine.Region = metadata.InstanceType, metadata.Zone, metadata.Region
	}
	if machine.ProviderID == "" {
		return result, cmp.Or(machine.Incomplete, errors.New("the provider gave no providerID"))
	}
	return result, nil
}

func isReady(node *v1.Node) bool { return nodeinfo.ReadinessOf(node).Ready }
