package hosted

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// instancesV1 adapts Instances and Zones to InstancesV2.
type instancesV1 struct {
	cloud     cloudprovider.Interface
	instances cloudprovider.Instances
}

func (o instancesV1) providerID(ctx context.Context, node *v1.Node) (string, error) {
	if node.Spec.ProviderID != "" {
		return node.Spec.ProviderID, nil
	}
	id, err := o.instances.InstanceID(ctx, types.NodeName(node.Name))
	if err == nil && id == "" {
		err = errEmptyAnswer
	}
	return o.cloud.ProviderName() + "://" + id, err
}

// byIDOrName calls byID, and falls back to byName only on NotImplemented. After any
// other error, a lookup by name might return another machine of the same name.
func byIDOrName[T any](ctx context.Context, id string, node *v1.Node,
	byID func(context.Context, string) (T, error), byName func(context.Context, types.NodeName) (T, error),
) (T, error) {
	value, err := byID(ctx, id)
	if errors.Is(err, cloudprovider.NotImplemented) {
		return byName(ctx, types.NodeName(node.Name))
	}
	return value, err
}

func (o instancesV1) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	id, err := o.providerID(ctx, node)
	if err != nil {
		return false, err
	}
	return byIDOrName(ctx, id, node, o.instances.InstanceExistsByProviderID, func(ctx context.Context, name types.NodeName) (bool, error) {
		_, err := o.instances.InstanceID(ctx, name)
		return err == nil, err
	})
}

func (o instancesV1) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	id, err := o.providerID(ctx, node)
	if err != nil {
		return false, err
	}
	return o.instances.InstanceShutdownByProviderID(ctx, id)
}

func (o instancesV1) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	id, err := o.providerID(ctx, node)
	if err != nil {
		return nil, err
	}
	metadata := &cloudprovider.InstanceMetadata{ProviderID: id}
	metadata.NodeAddresses, err = byIDOrName(ctx, id, node, o.instances.NodeAddressesByProviderID, o.instances.NodeAddresses)
	if err != nil {
		return nil, err
	}
	metadata.InstanceType, err = byIDOrName(ctx, id, node, o.instances.InstanceTypeByProviderID, o.instances.InstanceType)
	if err != nil && !errors.Is(err, cloudprovider.NotImplemented) {
		return nil, err
	}
	if zones, offered := optional(o.cloud.Zones); offered {
		zone, err := byIDOrName(ctx, id, node, zones.GetZoneByProviderID, zones.GetZoneByNodeName)
		if err != nil && !errors.Is(err, cloudprovider.NotImplemented) {
			return nil, err
		}
		metadata.Zone, metadata.Region = zone.FailureDomain, zone.Region
	}
	return metadata, nil
}
