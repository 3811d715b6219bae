package nsx

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
)

// readServers lists the virtual servers, pools and monitors.
func (b *balancers) readServers(ctx context.Context, all *parts) (err error) {
	all.servers, err = virtualServers.list(ctx, b.client)
	if err != nil {
		return err
	}
	all.pools, err = pools.list(ctx, b.client)
	if err != nil {
		return err
	}
	all.monitors, err = monitors.list(ctx, b.client)
	return err
}

// listOptional lists a collection that only some Services need, so that the shard's
// role may lack the right to it.
func listOptional[Spec any](ctx context.Context, c *client, col collection[Spec]) ([]*object[Spec], error) {
	all, err := col.list(ctx, c)
	if hasStatus(err, http.StatusForbidden, http.StatusNotFound) {
		return nil, nil
	}
	return all, err
}

// readOptional lists the groups and the persistence profiles, if they can be.
func (b *balancers) readOptional(ctx context.Context, all *parts) (err error) {
	all.groups, err = listOptional(ctx, b.client, groups)
	if err != nil {
		return err
	}
	all.persistences, err = listOptional(ctx, b.client, persistences)
	return err
}

// readAllocations lists those of every class's IP pool, and of the IP pools that own
// names. It finds the addresses of those that are of interest.
func (b *balancers) readAllocations(ctx context.Context, own parts, ofInterest func(meta) bool) ([]*poolAllocation, error) {
	ids, err := b.classPools(ctx)
	if err != nil {
		return nil, err
	}
	for _, o := range own.servers {
		ids = append(ids, o.Tags.get(ipPoolScope))
	}
	for _, o := range own.pools {
		if adopted := o.Tags.get(allocationScope); adopted != "" {
			ids = append(ids, path.Base(path.Dir(path.Dir(adopted))))
		}
	}
	slices.Sort(ids)

	var all []*poolAllocation
	for _, id := range filter(slices.Compact(ids), func(id string) bool { return id != "" }) {
		listed, err := allocationsOf(id).list(ctx, b.client)
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return nil, err
		}
		for _, o := range listed {
			a := &poolAllocation{object: o, ipPool: id}
			if ofInterest(o.meta) {
				if err := a.refresh(ctx, b.client); err != nil {
					return nil, err
				}
			}
			all = append(all, a)
		}
	}
	return all, nil
}

// classPools returns the IDs of the classes' IP pools.
func (b *balancers) classPools(ctx context.Context) (ids []string, err error) {
	var names []string
	for _, c := range b.classes {
		if c.IPPoolID != "" {
			ids = append(ids, c.IPPoolID)
		} else {
			names = append(names, c.IPPoolName)
		}
	}
	if len(names) == 0 {
		return ids, nil
	}
	all, err := ipPools.list(ctx, b.client)
	for _, o := range all {
		if slices.Contains(names, o.spec.Name) {
			ids = append(ids, o.ID)
		}
	}
	return ids, err
}

// resolve returns the one object that has a display name.
func (b *balancers) resolve(ctx context.Context, col collection[named], name, resourceType string) (*object[named], error) {
	all, err := col.list(ctx, b.client)
	if err != nil {
		return nil, err
	}
	matches := filter(all, func(o *object[named]) bool {
		return o.spec.Name == name && (resourceType == "" || o.spec.Type == resourceType)
	})
	if len(matches) != 1 {
		return nil, fmt.Errorf("%d objects in %s are named %q, and exactly one must be", len(matches), col.path, name)
	}
	return matches[0], nil
}
