package nsx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	classAnnotation = "loadbalancer.vmware.io/class"
	defaultOwner    = "vsphere-cloud-controller-manager"
)

// retryConflict starts a change over if an object has changed since it was read.
var retryConflict = cloudapi.Retry{Attempts: 3, If: func(err error) bool { return hasStatus(err, http.StatusPreconditionFailed) }}

// balancers implements providers.LoadBalancers.
type balancers struct {
	balancing
	client  *client
	cluster string

	// commonTags are set on every object.
	commonTags tags

	// lbServiceMu keeps the shared lbService from being deleted while a virtual server
	// is being created on it.
	lbServiceMu sync.Mutex
}

var _ providers.Inventory = (*balancers)(nil)

func newBalancers(c *client, config balancing, cluster string) *balancers {
	b := &balancers{balancing: config, client: c, cluster: cluster}
	b.commonTags = tags{{ownerScope, cmp.Or(config.tags[ownerScope], defaultOwner)}, {clusterScope, cluster}}
	for _, scope := range slices.Sorted(maps.Keys(config.tags)) {
		if !slices.Contains([]string{ownerScope, clusterScope, serviceScope, portScope, ipPoolScope, classScope}, scope) {
			b.commonTags = b.commonTags.with(tag{scope, config.tags[scope]})
		}
	}
	return b
}

func (b *balancers) owns(ts tags) bool {
	return ts.get(ownerScope) == b.commonTags.get(ownerScope) && ts.get(clusterScope) == b.cluster
}

func className(service *v1.Service) string {
	return cmp.Or(strings.TrimSpace(service.Annotations[classAnnotation]), defaultClass)
}

func (b *balancers) Validate(service *v1.Service) error {
	var errs []error
	if _, known := b.classes[className(service)]; !known {
		errs = append(errs, fmt.Errorf("annotation %s: %q is none of the classes %s",
			classAnnotation, className(service), strings.Join(slices.Sorted(maps.Keys(b.classes)), ", ")))
	}
	for i, port := range service.Spec.Ports {
		if port.Protocol != v1.ProtocolTCP && port.Protocol != v1.ProtocolUDP {
			errs = append(errs, fmt.Errorf("spec.ports[%d].protocol: NSX takes TCP and UDP, not %s", i, port.Protocol))
		}
		if port.NodePort == 0 {
			errs = append(errs, fmt.Errorf("spec.ports[%d].nodePort: NSX needs one, so allocateLoadBalancerNodePorts must be true", i))
		}
	}
	return errors.Join(errs...)
}

func (b *balancers) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	r := b.newRun(service, nil)
	err := r.read(ctx)
	if err == nil {
		err = r.readAllocations(ctx)
	}
	return len(r.servers)+len(r.pools)+len(r.monitors)+len(r.allocations) > 0, err
}

func (b *balancers) Ensure(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) (status *v1.LoadBalancerStatus, err error) {
	if err := b.Validate(service); err != nil {
		return nil, err
	}
	err = retryConflict.Do(ctx, func() (err error) {
		status, err = b.newRun(service, apply).ensure(ctx, targets)
		return err
	})
	return status, err
}

func (b *balancers) UpdateTargets(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) error {
	return retryConflict.Do(ctx, func() error { return b.newRun(service, apply).updateTargets(ctx, targets) })
}

func (b *balancers) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	return b.newRun(service, apply).delete(ctx)
}

// List implements providers.Inventory.
func (b *balancers) List(ctx context.Context) ([]providers.LoadBalancer, error) {
	found := map[types.NamespacedName]bool{}
	r := &run{balancers: b, selects: func(ts tags) bool {
		namespace, name, _ := strings.Cut(ts.get(serviceScope), "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) == 0 {
			found[types.NamespacedName{Namespace: namespace, Name: name}] = true
		}
		return true
	}}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	err := r.readAllocations(ctx)
	var listed []providers.LoadBalancer
	for service := range found {
		listed = append(listed, providers.LoadBalancer{Name: service.String(), Service: service, Proven: true})
	}
	return listed, err
}
