package hosted

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/internal/nodeinfo"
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

// nodes returns the complete list of Nodes to give to the provider. The provider adds
// every Node in the list and removes all others, so it cannot be told to leave an
// undecided Node as it is. Where that could drain a load balancer, there is no list.
func (l loadBalancers) nodes(targets providers.Targets) ([]*v1.Node, error) {
	var nodes []*v1.Node
	for _, target := range targets.Owned {
		nodes = append(nodes, target.Node.DeepCopy())
	}
	for _, target := range targets.Undecided {
		node := target.Node
		_, notFound := l.notFound.Load(target.ID)
		switch {
		case nodeinfo.Uninitialized(node):
			// It has never been a target.
		case len(targets.Owned) == 0 && isReady(node):
			return nil, fmt.Errorf("the provider has found no machine, not even that of the Ready Node %s, which may be a target; "+
				"check its credentials or, if the Node is another's, label it multiccm.io/ignore=true", node.Name)
		case target.Missing:
			if l.mayBeTarget(node) {
				nodes = append(nodes, node.DeepCopy())
			}
		case target.ID != "" && !notFound:
			return nil, fmt.Errorf("the provider has yet to say whether it has the machine of Node %s, which may be a target; "+
				"if it is another's, label it multiccm.io/ignore=true", node.Name)
		}
	}
	listed := sets.New[types.UID]()
	for _, node := range nodes {
		listed.Insert(node.UID)
	}
	l.lastListed.Store(&listed)
	return nodes, nil
}

// mayBeTarget reports whether the Node was in the last list or, if this backend has
// given none, may have been in its predecessor's.
func (l loadBalancers) mayBeTarget(node *v1.Node) bool {
	if listed := l.lastListed.Load(); listed != nil {
		return listed.Has(node.UID)
	}
	return node.CreationTimestamp.Time.Before(l.started)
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
