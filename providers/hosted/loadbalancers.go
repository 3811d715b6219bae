package hosted

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
)

type loadBalancers struct {
	*backend
	cloud cloudprovider.LoadBalancer
}

func (b *backend) LoadBalancers() (providers.LoadBalancers, bool) {
	cloud, offered := optional(b.current().LoadBalancer)
	if !offered {
		return nil, false
	}
	return loadBalancers{b, cloud}, true
}

// Validate accepts every Service, as cloudprovider.LoadBalancer has no validation.
// Ensure reports the errors.
func (loadBalancers) Validate(*v1.Service) error { return nil }

func (l loadBalancers) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	return read(ctx, l.backend, "GetLoadBalancer", func(ctx context.Context) (bool, error) {
		_, exists, err := l.cloud.GetLoadBalancer(ctx, l.opts.ClusterName, service)
		return exists && err == nil, ignoreImplementedElsewhere(err)
	})
}

func ignoreImplementedElsewhere(err error) error {
	if errors.Is(err, cloudprovider.ImplementedElsewhere) {
		return nil
	}
	return err
}

// nodes returns the complete list of Nodes to give to the provider. The provider
// adds every Node in the list and removes all others, so an undecided Node that may
// be a target is an error.
func (l loadBalancers) nodes(targets providers.Targets) ([]*v1.Node, error) {
	for _, target := range targets.Undecided {
		_, notFound := l.notFound.Load(target.ID)
		joining := slices.ContainsFunc(target.Node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudapi.TaintExternalCloudProvider })
		if !notFound && !joining {
			return nil, fmt.Errorf("the provider has yet to say whether it has the machine of Node %s, which may be a target; "+
				"if it is another's, label it multiccm.io/ignore=true", target.Node.Name)
		}
	}
	nodes := make([]*v1.Node, len(targets.Owned))
	for i, target := range targets.Owned {
		nodes[i] = target.Node.DeepCopy()
	}
	return nodes, nil
}

// Ensure calls EnsureLoadBalancer. It returns the Service's current status in a dry
// run, and if another controller serves the Service.
func (l loadBalancers) Ensure(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	nodes, err := l.nodes(targets)
	if err != nil {
		return nil, err
	}
	status := service.Status.LoadBalancer.DeepCopy()
	err = l.write(ctx, apply, "EnsureLoadBalancer", fmt.Sprintf("have the provider ensure the load balancer, with %d Nodes", len(nodes)), func(ctx context.Context) error {
		ensured, err := l.cloud.EnsureLoadBalancer(ctx, l.opts.ClusterName, service, nodes)
		if err != nil {
			return ignoreImplementedElsewhere(err)
		}
		status = ensured
		if status == nil {
			return errEmptyAnswer
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return status, nil
}

func (l loadBalancers) UpdateTargets(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) error {
	nodes, err := l.nodes(targets)
	if err != nil {
		return err
	}
	if exists, err := l.Exists(ctx, service.DeepCopy()); !exists {
		return err
	}
	return l.write(ctx, apply, "UpdateLoadBalancer", fmt.Sprintf("have the provider update the load balancer, with %d Nodes", len(nodes)), func(ctx context.Context) error {
		return ignoreImplementedElsewhere(l.cloud.UpdateLoadBalancer(ctx, l.opts.ClusterName, service, nodes))
	})
}

func (l loadBalancers) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	return l.write(ctx, apply, "EnsureLoadBalancerDeleted", "have the provider delete the load balancer", func(ctx context.Context) error {
		return ignoreImplementedElsewhere(l.cloud.EnsureLoadBalancerDeleted(ctx, l.opts.ClusterName, service))
	})
}
