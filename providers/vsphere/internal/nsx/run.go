package nsx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

// run is one sync of one Service, with the objects that it has read. IDs are random,
// so objects are found by their tags alone.
type run struct {
	*balancers
	service *v1.Service
	key     string
	apply   providers.Apply
	selects func(tags) bool

	servers     []*object[virtualServer]
	pools       []*object[pool]
	monitors    []*object[monitor]
	allocations []poolAllocation
}

type poolAllocation struct {
	*object[allocation]
	ipPool string
}

func (b *balancers) newRun(service *v1.Service, apply providers.Apply) *run {
	key := service.Namespace + "/" + service.Name
	return &run{balancers: b, service: service, key: key, apply: apply, selects: func(ts tags) bool { return ts.get(serviceScope) == key }}
}

func listOwn[Spec any](ctx context.Context, r *run, col collection[Spec]) ([]*object[Spec], error) {
	all, err := col.list(ctx, r.client)
	return slices.DeleteFunc(all, func(o *object[Spec]) bool { return !r.owns(o.Tags) || !r.selects(o.Tags) }), err
}

func (r *run) read(ctx context.Context) (err error) {
	r.servers, err = listOwn(ctx, r, virtualServers)
	if err != nil {
		return err
	}
	r.pools, err = listOwn(ctx, r, pools)
	if err != nil {
		return err
	}
	r.monitors, err = listOwn(ctx, r, monitors)
	return err
}

// readAllocations looks in the IP pools that the servers name, and in those of every class.
func (r *run) readAllocations(ctx context.Context) error {
	var ids []string
	for _, server := range r.servers {
		ids = append(ids, server.Tags.get(ipPoolScope))
	}
	var all []*object[named]
	for _, c := range r.classes {
		if c.IPPoolID != "" {
			ids = append(ids, c.IPPoolID)
			continue
		}
		if all == nil {
			var err error
			all, err = ipPools.list(ctx, r.client)
			if err != nil {
				return err
			}
		}
		for _, ipPool := range withName(all, c.IPPoolName, "") {
			ids = append(ids, ipPool.ID)
		}
	}
	slices.Sort(ids)
	for _, id := range slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" }) {
		own, err := listOwn(ctx, r, allocationsOf(id))
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
		for _, o := range own {
			r.allocations = append(r.allocations, poolAllocation{o, id})
		}
	}
	return nil
}

func withName(all []*object[named], name, resourceType string) []*object[named] {
	return slices.DeleteFunc(slices.Clone(all), func(o *object[named]) bool {
		return o.spec.Name != name || resourceType != "" && o.spec.Type != resourceType
	})
}

// resolve returns the one object that has a display name.
func (r *run) resolve(ctx context.Context, col collection[named], name, resourceType string) (*object[named], error) {
	all, err := col.list(ctx, r.client)
	if err != nil {
		return nil, err
	}
	matches := withName(all, name, resourceType)
	if len(matches) != 1 {
		return nil, fmt.Errorf("%d objects in %s are named %q, and exactly one must be", len(matches), col.path, name)
	}
	return matches[0], nil
}

// describe names one of the Service's objects without its ID, so that a dry run can name it too.
func (r *run) describe(kind string, ts tags) string {
	return fmt.Sprintf("the %s of %s for %s", kind, r.key, ts.get(portScope))
}

func removeAll[Spec any](ctx context.Context, r *run, col collection[Spec], kind string, objects []*object[Spec]) error {
	for _, o := range objects {
		if err := r.apply("delete "+r.describe(kind, o.Tags), func() error { return col.remove(ctx, r.client, o.ID) }); err != nil {
			return err
		}
	}
	return nil
}

// removeRemaining deletes the objects that are still listed in r. Each goes after
// the objects that refer to it.
func (r *run) removeRemaining(ctx context.Context) error {
	if err := removeAll(ctx, r, virtualServers, "virtual server", r.servers); err != nil {
		return err
	}
	if err := removeAll(ctx, r, pools, "pool", r.pools); err != nil {
		return err
	}
	return removeAll(ctx, r, monitors, "monitor", r.monitors)
}

func (r *run) release(ctx context.Context, a poolAllocation) error {
	return r.apply(fmt.Sprintf("release the address of %s to IP pool %s", r.key, a.ipPool), func() error {
		return allocationsOf(a.ipPool).remove(ctx, r.client, a.ID)
	})
}

func (r *run) delete(ctx context.Context) error {
	if err := r.read(ctx); err != nil {
		return err
	}
	if err := r.readAllocations(ctx); err != nil {
		return err
	}
	if err := r.removeRemaining(ctx); err != nil {
		return err
	}
	errs := []error{r.deleteUnusedLBService(ctx)}
	for _, a := range r.allocations {
		errs = append(errs, r.release(ctx, a))
	}
	return errors.Join(errs...)
}
