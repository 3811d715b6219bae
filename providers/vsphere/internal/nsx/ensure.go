package nsx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

// ensure returns the address of a load balancer that is up, even beside an error.
func (r *run) ensure(ctx context.Context, spec serviceSpec, targets providers.Targets) (address string, err error) {
	served := r.servedAddress()
	suspects := r.own.servers
	if served == "" {
		suspects = r.all.servers
	}
	if err := r.misnamed(suspects); err != nil {
		return served, err
	}
	class, err := r.prepare(ctx, spec)
	if err != nil {
		return served, err
	}
	if served != "" {
		return served, r.ensureExisting(ctx, spec, class, served, targets)
	}

	former, err := r.addressInStatus()
	if err != nil {
		return "", err
	}
	a, err := r.ensureAllocation(ctx, class.ipPool, cmp.Or(former, spec.address))
	if former != "" && (a.failure != nil || hasStatus(err, http.StatusBadRequest)) {
		err = r.noSecond(err)
	}
	if err != nil {
		return "", err
	}
	class.ipPool = a.ipPool
	if err := r.build(ctx, spec, class, a.address, targets); err != nil {
		return "", err
	}
	return a.address, errors.Join(r.releaseAllBut(ctx, a), spec.checkAddress(a.address))
}

// prepare reads the rest of what the Service has, and marks it.
func (r *run) prepare(ctx context.Context, spec serviceSpec) (resolvedClass, error) {
	class, err := r.resolveClass(ctx, spec.class)
	if err != nil {
		return class, err
	}
	if err := r.readClientRules(ctx, spec); err != nil {
		return class, err
	}
	if err := r.claimAllocations(ctx); err != nil {
		return class, err
	}
	if err := r.adopt(ctx); err != nil {
		return class, err
	}
	return class, markAll(ctx, r, virtualServers, "virtual server", r.own.servers, r.marks())
}

// ensureExisting keeps the address that is served, whatever has become of its allocation.
func (r *run) ensureExisting(ctx context.Context, spec serviceSpec, class resolvedClass, address string, targets providers.Targets) error {
	a, err := r.ensureAllocation(ctx, class.ipPool, address)
	err = errors.Join(err, r.build(ctx, spec, class, address, targets))
	if err == nil {
		err = r.releaseAllBut(ctx, a)
	}
	return errors.Join(err, spec.checkAddress(address))
}

func (spec serviceSpec) checkAddress(address string) error {
	if spec.address == "" || spec.address == address {
		return nil
	}
	return fmt.Errorf("spec.loadBalancerIP is %s, but the load balancer keeps its address %s: recreate the Service to change it", spec.address, address)
}

func (r *run) releaseAllBut(ctx context.Context, kept *poolAllocation) error {
	return r.release(ctx, filter(r.own.allocations, func(a *poolAllocation) bool { return a != kept })...)
}

// build serves the Service's ports at an address, and removes what it no longer needs.
// A virtual server is written only after the group that restricts it.
func (r *run) build(ctx context.Context, spec serviceSpec, class resolvedClass, address string, targets providers.Targets) error {
	service, err := r.ensureLBService(ctx)
	if err != nil {
		return err
	}
	rules, err := r.ensureClientRules(ctx, spec, address, service)
	if err != nil {
		return err
	}
	kept, err := r.ensurePools(ctx, spec, targets)
	if err != nil {
		return err
	}
	atAddress := pathsOf(filter(r.own.servers, func(o *object[virtualServer]) bool { return o.spec.Address == address }))
	for i, port := range r.service.Spec.Ports {
		created := newPart(r, virtualServers, virtualServer{Name: r.displayName(), Enabled: true},
			portTag(port), tag{ipPoolScope, class.ipPool}, tag{classScope, class.class})
		o := takeOrNew(&r.own.servers, created, atAddress)
		server := o.spec
		server.Address, server.Pool, server.Profile = address, kept[i].Path, class.profiles[port.Protocol]
		server.LBService = cmp.Or(server.LBService, service.Path)
		server.Ports, server.NodePorts = []string{strconv.Itoa(int(port.Port))}, []string{strconv.Itoa(int(port.NodePort))}
		rules.applyTo(&server)
		if err := save(ctx, r.client, virtualServers, o, server, r.describe("virtual server", o.meta), r.apply); err != nil {
			return err
		}
	}
	if err := removeAll(ctx, r, virtualServers, "virtual server", r.own.servers); err != nil {
		return err
	}
	r.knownPools.remember(r.service, kept)
	return r.removeUnreferenced(ctx)
}

func (r *run) displayName() string { return displayName("cluster:%s:%s", r.cluster, r.key()) }

func portTag(port v1.ServicePort) tag {
	return tag{portScope, fmt.Sprintf("%s/%d", port.Protocol, port.Port)}
}

// firstServer returns a virtual server at the address that is served, or nil.
func (r *run) firstServer() *object[virtualServer] {
	address := r.servedAddress()
	for _, o := range r.own.servers {
		if o.spec.Address == address {
			return o
		}
	}
	return nil
}

// usedPaths returns what the Service's virtual servers refer to, directly or through their pools.
func (r *run) usedPaths() (paths []string) {
	for _, o := range r.own.servers {
		paths = append(paths, o.spec.Pool, o.spec.AccessList.Group, o.spec.Persistence)
	}
	for _, o := range r.own.pools {
		if slices.Contains(paths, o.Path) {
			paths = append(paths, o.spec.Monitors...)
		}
	}
	return paths
}

func pathsOf[Spec any](objects []*object[Spec]) (paths []string) {
	for _, o := range objects {
		paths = append(paths, o.Path)
	}
	return paths
}

// takeOrNew removes from left the object for the same port as created, and returns it.
// Of several it prefers one that is in use. If there is none, it returns created.
func takeOrNew[Spec any](left *[]*object[Spec], created *object[Spec], inUse []string) *object[Spec] {
	found := created
	for _, o := range *left {
		if o.Tags.get(portScope) == created.Tags.get(portScope) && (found == created || slices.Contains(inUse, o.Path)) {
			found = o
		}
	}
	*left = filter(*left, func(o *object[Spec]) bool { return o != found })
	return found
}
