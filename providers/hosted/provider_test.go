package hosted

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// sky is a cloud whose machine NAME has the providerID sky://NAME.
type sky struct {
	mu      sync.Mutex
	stopped map[string]bool
	routes  []*cloudprovider.Route
	targets map[string]string
	// fault, if set, runs first in every call.
	fault func(operation string) error
	terms []<-chan struct{}
}

func newSky() *sky { return &sky{stopped: map[string]bool{}, targets: map[string]string{}} }

func (s *sky) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// enter runs change, unless fault fails the call.
func (s *sky) enter(operation string, change func()) error {
	s.mu.Lock()
	fault := s.fault
	s.mu.Unlock()
	if fault != nil {
		if err := fault(operation); err != nil {
			return err
		}
	}
	s.edit(change)
	return nil
}

func (s *sky) machine(operation, id string) (exists, stopped bool, err error) {
	err = s.enter(operation, func() { stopped, exists = s.stopped[strings.TrimPrefix(id, "sky://")] })
	return exists, stopped, err
}

// provider panics in the methods that it leaves to the nil interfaces.
type provider struct {
	cloudprovider.Interface
	*sky
	older bool
}

func (s *sky) factory(older bool) cloudprovider.Factory {
	return func(io.Reader) (cloudprovider.Interface, error) { return &provider{sky: s, older: older}, nil }
}

func (p *provider) Initialize(_ cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	p.edit(func() { p.terms = append(p.terms, stop) })
}

func (*provider) ProviderName() string                               { return "sky" }
func (p *provider) InstancesV2() (cloudprovider.InstancesV2, bool)   { return p.sky, !p.older }
func (p *provider) Instances() (cloudprovider.Instances, bool)       { return olderSky{sky: p.sky}, p.older }
func (p *provider) Zones() (cloudprovider.Zones, bool)               { return olderSky{sky: p.sky}, p.older }
func (p *provider) Routes() (cloudprovider.Routes, bool)             { return p.sky, true }
func (p *provider) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return p.sky, true }

func idOf(node *v1.Node) string {
	if node.Spec.ProviderID == "" {
		return "sky://" + node.Name
	}
	return node.Spec.ProviderID
}

func (s *sky) InstanceExists(_ context.Context, node *v1.Node) (bool, error) {
	node.Labels = nil // A provider may well change what it is given.
	exists, _, err := s.machine("exists", idOf(node))
	return exists, err
}

func (s *sky) InstanceShutdown(_ context.Context, node *v1.Node) (bool, error) {
	_, stopped, err := s.machine("shutdown", idOf(node))
	return stopped, err
}

var addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}

func (s *sky) InstanceMetadata(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if _, _, err := s.machine("metadata", idOf(node)); err != nil || node.Name == "empty" {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{ProviderID: idOf(node), NodeAddresses: addresses, InstanceType: "big", Zone: "a", Region: "north"}, nil
}

type olderSky struct {
	cloudprovider.Instances
	cloudprovider.Zones
	sky *sky
}

func (o olderSky) InstanceID(_ context.Context, name types.NodeName) (string, error) {
	exists, _, err := o.sky.machine("id", string(name))
	if err == nil && !exists {
		err = cloudprovider.InstanceNotFound
	}
	return string(name), err
}

func (o olderSky) InstanceExistsByProviderID(_ context.Context, id string) (bool, error) {
	exists, _, err := o.sky.machine("exists", id)
	return exists, err
}

func (o olderSky) InstanceShutdownByProviderID(_ context.Context, id string) (bool, error) {
	_, stopped, err := o.sky.machine("shutdown", id)
	return stopped, err
}

func (o olderSky) NodeAddressesByProviderID(_ context.Context, id string) ([]v1.NodeAddress, error) {
	_, _, err := o.sky.machine("addresses", id)
	return addresses, err
}

func (olderSky) InstanceTypeByProviderID(context.Context, string) (string, error) {
	return "", cloudprovider.NotImplemented
}

func (olderSky) InstanceType(context.Context, types.NodeName) (string, error) { return "big", nil }

func (olderSky) GetZoneByProviderID(context.Context, string) (cloudprovider.Zone, error) {
	return cloudprovider.Zone{FailureDomain: "a", Region: "north"}, nil
}

func (s *sky) ListRoutes(context.Context, string) (routes []*cloudprovider.Route, err error) {
	err = s.enter("routes", func() { routes = append(slices.Clone(s.routes), nil, &cloudprovider.Route{DestinationCIDR: "garbled"}) })
	return routes, err
}

func (s *sky) CreateRoute(_ context.Context, cluster, hint string, route *cloudprovider.Route) error {
	route.Name = cluster + "-" + hint
	return s.enter("route", func() { s.routes = append(s.routes, route) })
}

func (s *sky) DeleteRoute(_ context.Context, _ string, route *cloudprovider.Route) error {
	return s.enter("route", func() {
		s.routes = slices.DeleteFunc(s.routes, func(r *cloudprovider.Route) bool { return r == route })
	})
}

func (*sky) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return service.Name
}

func (s *sky) GetLoadBalancer(_ context.Context, _ string, service *v1.Service) (_ *v1.LoadBalancerStatus, exists bool, err error) {
	err = s.enter("get", func() { exists = s.targets[service.Name] != "" })
	return nil, exists, err
}

func (s *sky) EnsureLoadBalancer(ctx context.Context, cluster string, service *v1.Service, nodes []*v1.Node) (*v1.LoadBalancerStatus, error) {
	if err := s.UpdateLoadBalancer(ctx, cluster, service, nodes); err != nil || service.Name == "empty" {
		return nil, err
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}}, nil
}

func (s *sky) UpdateLoadBalancer(_ context.Context, _ string, service *v1.Service, nodes []*v1.Node) error {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return s.enter("update", func() { s.targets[service.Name] = fmt.Sprint(names) })
}

func (s *sky) EnsureLoadBalancerDeleted(_ context.Context, _ string, service *v1.Service) error {
	return s.enter("delete", func() { delete(s.targets, service.Name) })
}
