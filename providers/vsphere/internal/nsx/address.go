package nsx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// poolAllocation is an IP allocation, and what came of it. Until it has an address
// or a failure, NSX is still working on it.
type poolAllocation struct {
	*object[allocation]
	ipPool  string
	address string
	failure error
}

// refresh finds the address. NSX may show it in the realized state only.
func (a *poolAllocation) refresh(ctx context.Context, c *client) error {
	if a.spec.Address != "" && a.Tags.get(requestedScope) == "" {
		a.address = a.spec.Address
		return nil
	}
	state, err := c.realization(ctx, a.Path)
	a.address = state.address
	if a.address == "" && state.done {
		a.address = a.spec.Address
	}
	if a.address == "" {
		a.failure = state.failure
	}
	return err
}

func (a *poolAllocation) serves(o *object[virtualServer]) bool {
	return a.address != "" && o.spec.Address == a.address && cmp.Or(o.Tags.get(ipPoolScope), a.ipPool) == a.ipPool
}

// servedAddress returns the address of the Service's virtual servers, if it has any.
func (r *run) servedAddress() (address string) {
	for _, o := range r.own.servers {
		if address == "" || r.inStatus(o.spec.Address) {
			address = o.spec.Address
		}
	}
	return address
}

// addressInStatus returns the address that a Service without virtual servers must get
// back, if any. It fails where a new load balancer could be the Service's second.
func (r *run) addressInStatus() (string, error) {
	ingress := r.service.Status.LoadBalancer.Ingress
	if len(ingress) == 0 {
		return "", nil
	}
	if ingress[0].IP == "" {
		return "", r.noSecond(errors.New("it is not NSX's"))
	}
	for _, o := range r.all.servers {
		if r.inStatus(o.spec.Address) {
			return "", r.noSecond(fmt.Errorf("it is in use by %s, whose tags say cluster %q, cluster ID %q and Service %q",
				o.Path, o.Tags.get(clusterScope), o.Tags.get(clusterIDScope), o.Tags.get(serviceScope)))
		}
	}
	return ingress[0].IP, nil
}

func (r *run) noSecond(cause error) error {
	ingress := r.service.Status.LoadBalancer.Ingress[0]
	return fmt.Errorf("the Service's status holds the address %s, so it gets no other until that status is cleared or it is recreated: %w",
		cmp.Or(ingress.IP, ingress.Hostname), cause)
}

// ensureAllocation returns the allocation of the wanted address, or of any address of
// the IP pool if wanted is empty. In a dry run a new one has no address of its own.
func (r *run) ensureAllocation(ctx context.Context, ipPool, wanted string) (*poolAllocation, error) {
	i := slices.IndexFunc(r.own.allocations, func(a *poolAllocation) bool {
		return a.address != "" && (a.address == wanted || wanted == "" && a.ipPool == ipPool)
	})
	if i >= 0 {
		return r.own.allocations[i], nil
	}
	i = slices.IndexFunc(r.own.allocations, func(a *poolAllocation) bool {
		return a.address == "" && a.ipPool == ipPool && a.Tags.get(requestedScope) == wanted
	})
	if i >= 0 {
		return r.own.allocations[i], r.awaitAddress(ctx, r.own.allocations[i])
	}

	col := allocationsOf(ipPool)
	a := &poolAllocation{ipPool: ipPool, address: wanted}
	a.object = newPart(r, col, allocation{Address: wanted}, tag{requestedScope, wanted})
	return a, r.apply(fmt.Sprintf("allocate %s for %s from IP pool %s", cmp.Or(wanted, "an address"), r.key(), ipPool), func() error {
		if err := col.create(ctx, r.client, a.object); err != nil {
			return err
		}
		return r.awaitAddress(ctx, a)
	})
}

// awaitAddress releases an allocation that has failed, so that the next sync asks anew.
func (r *run) awaitAddress(ctx context.Context, a *poolAllocation) error {
	err := r.client.await(ctx, "the address of "+r.key(), func(ctx context.Context) (bool, error) {
		err := a.refresh(ctx, r.client)
		return a.address != "" || a.failure != nil, err
	})
	if err != nil || a.failure == nil {
		return err
	}
	failure := fmt.Errorf("allocating %s from IP pool %s: %w", cmp.Or(a.spec.Address, "an address"), a.ipPool, a.failure)
	return errors.Join(failure, r.release(ctx, a))
}

func (r *run) release(ctx context.Context, allocations ...*poolAllocation) (err error) {
	for _, a := range allocations {
		err = errors.Join(err, r.apply(fmt.Sprintf("release an address of %s to IP pool %s", r.key(), a.ipPool), func() error {
			return allocationsOf(a.ipPool).remove(ctx, r.client, a.ID)
		}))
	}
	return err
}
