package nsx

import (
	"context"
	"errors"
)

// delete removes the pools after the address and the lbService. A pool is the proof
// that adopted ones are the Service's, should the deletion have to be repeated.
func (r *run) delete(ctx context.Context) error {
	if len(r.own.servers) == 0 {
		if err := r.misnamed(r.all.servers); err != nil {
			return err
		}
	}
	if err := r.readOptional(ctx, &r.all); err != nil {
		return err
	}
	if err := r.claimAllocations(ctx); err != nil {
		return err
	}
	if err := r.adopt(ctx); err != nil {
		return err
	}
	if err := removeAll(ctx, r, virtualServers, "virtual server", r.own.servers); err != nil {
		return err
	}
	if err := errors.Join(r.deleteUnusedLBServices(ctx), r.release(ctx, r.own.allocations...)); err != nil {
		return err
	}
	return r.removeUnreferenced(ctx)
}

// removeUnreferenced deletes the objects in own that virtual servers once referred to.
func (r *run) removeUnreferenced(ctx context.Context) error {
	if err := removeAll(ctx, r, pools, "pool", r.own.pools); err != nil {
		return err
	}
	return errors.Join(
		removeAll(ctx, r, monitors, "monitor", r.own.monitors),
		removeAll(ctx, r, groups, "group", r.own.groups),
		removeAll(ctx, r, persistences, "persistence profile", r.own.persistences),
	)
}

func removeAll[Spec any](ctx context.Context, r *run, col collection[Spec], kind string, objects []*object[Spec]) error {
	for _, o := range objects {
		if err := r.apply("delete "+r.describe(kind, o.meta), func() error { return col.remove(ctx, r.client, o.ID) }); err != nil {
			return err
		}
	}
	return nil
}
