package nsx

import (
	"context"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
)

// List implements providers.Inventory. A Service may be listed twice: with what is
// proven to be this cluster's, and with what only has its name.
func (b *balancers) List(ctx context.Context) ([]providers.LoadBalancer, error) {
	clusterID, err := b.readClusterID(ctx)
	if err != nil {
		return nil, err
	}
	owner := b.commonTags.get(ownerScope)
	ofCluster := func(o meta) bool {
		nameOnly := o.Tags.get(clusterIDScope) == "" && o.Tags.get(clusterScope) == b.clusterName
		return o.Tags.get(ownerScope) == owner && (nameOnly || o.Tags.has(clusterIDScope, clusterID))
	}
	all, idle, err := b.readEverything(b.listings.JoinAtStart(ctx), ofCluster)
	if err != nil {
		return nil, err
	}
	byService := map[string][]meta{}
	for _, o := range filter(all.metas(), ofCluster) {
		key := o.Tags.get(serviceScope)
		byService[key] = append(byService[key], o)
	}
	// The request for an lbService can arrive after its Service has gone.
	idleByService := map[string][]meta{}
	for _, o := range filter(metasOf(idle), func(o meta) bool { return ofCluster(o) && o.Tags.has(clusterIDScope, clusterID) }) {
		key := o.Tags.get(createdForScope)
		idleByService[key] = append(idleByService[key], o)
		byService[key] = append(byService[key], o)
	}

	var listed []providers.LoadBalancer
	for _, key := range slices.Sorted(maps.Keys(byService)) {
		namespace, name, _ := strings.Cut(key, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0 {
			continue
		}
		service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		proven := append(b.claimantFor(service, clusterID).claim(all).metas(), idleByService[key]...)
		unproven := filter(byService[key], func(o meta) bool { return o.Tags.get(clusterIDScope) == "" && !hasPath(proven, o.Path) })
		if len(proven) > 0 {
			listed = append(listed, providers.LoadBalancer{Name: proven[0].Path, Service: nameOf(service), Addresses: all.addressesOf(proven), Proven: true})
		}
		if len(unproven) > 0 {
			listed = append(listed, providers.LoadBalancer{Name: unproven[0].Path, Service: nameOf(service), Addresses: all.addressesOf(unproven)})
		}
	}
	return listed, nil
}

// readEverything also returns the lbServices that no virtual server uses.
func (b *balancers) readEverything(ctx context.Context, ofCluster func(meta) bool) (all parts, idle []*object[lbService], err error) {
	if err := b.readServers(ctx, &all); err != nil {
		return all, nil, err
	}
	if err := b.readOptional(ctx, &all); err != nil {
		return all, nil, err
	}
	all.allocations, err = b.readAllocations(ctx, parts{
		servers: filter(all.servers, func(o *object[virtualServer]) bool { return ofCluster(o.meta) }),
		pools:   filter(all.pools, func(o *object[pool]) bool { return ofCluster(o.meta) }),
	}, ofCluster)
	if err != nil || b.serviceID != "" {
		return all, nil, err
	}
	services, err := lbServices.list(ctx, b.client)
	return all, unused(services, all.servers), err
}

func hasPath(objects []meta, path string) bool {
	return slices.ContainsFunc(objects, func(o meta) bool { return o.Path == path })
}

// addressesOf returns those of the virtual servers and IP allocations among objects.
func (p parts) addressesOf(objects []meta) (addresses []string) {
	for _, o := range p.servers {
		if hasPath(objects, o.Path) {
			addresses = append(addresses, o.spec.Address)
		}
	}
	for _, a := range p.allocations {
		if a.address != "" && hasPath(objects, a.Path) {
			addresses = append(addresses, a.address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
