package nsx

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
)

// The Services on a gateway share its lbService, and no lock guards it. NSX itself
// refuses a second one on the gateway, the deletion of one that is in use, and a
// virtual server on one that is gone.

// findLBService returns the configured service, which may have yet to be created.
func (r *run) findLBService(ctx context.Context) (*object[lbService], error) {
	if r.serviceID != "" {
		given, err := lbServices.get(ctx, r.client, r.serviceID)
		if err != nil {
			return nil, err
		}
		if r.gateway != "" && given.spec.Gateway != r.gateway {
			return nil, fmt.Errorf("load balancer service %s is on the gateway %q, not on the configured %s", given.ID, given.spec.Gateway, r.gateway)
		}
		return given, nil
	}
	all, err := lbServices.list(ctx, r.client)
	if err != nil {
		return nil, err
	}
	id := objectID(r.clusterID, r.cluster, r.gateway)
	i := slices.IndexFunc(all, func(o *object[lbService]) bool { return o.spec.Gateway == r.gateway || o.ID == id })
	if i >= 0 {
		return all[i], nil
	}
	ts := r.commonTags.with(tag{clusterIDScope, r.clusterID}, tag{createdForScope, r.key()})
	return lbServices.newObject(id, ts, lbService{Name: displayName("cluster:%s", r.cluster), Size: r.size, Enabled: true, Gateway: r.gateway}), nil
}

// ensureLBService returns the service that the Service's new virtual servers attach to.
func (r *run) ensureLBService(ctx context.Context) (*object[lbService], error) {
	if server := r.firstServer(); server != nil && server.spec.LBService != "" {
		return lbServices.get(ctx, r.client, path.Base(server.spec.LBService))
	}
	o, err := r.findLBService(ctx)
	if err != nil {
		return nil, err
	}
	err = save(ctx, r.client, lbServices, o, o.spec, "load balancer service "+o.spec.Name, r.apply)
	if hasStatus(err, http.StatusBadRequest) || isConflict(err) {
		// Another Service's sync may have been quicker.
		if rival, findErr := r.findLBService(ctx); findErr == nil && rival.fields != nil {
			return rival, nil
		}
	}
	return o, err
}

// deleteUnusedLBServices deletes those that the cluster created and no virtual server uses.
func (r *run) deleteUnusedLBServices(ctx context.Context) error {
	if r.serviceID != "" {
		return nil
	}
	all, err := lbServices.list(ctx, r.client)
	if err != nil {
		return err
	}
	servers, err := virtualServers.list(ctx, r.client)
	if err != nil {
		return err
	}
	// In a dry run, the Service's own servers are still there.
	deleted := pathsOf(r.own.servers)
	servers = filter(servers, func(o *object[virtualServer]) bool { return !slices.Contains(deleted, o.Path) })
	for _, o := range filter(unused(all, servers), r.mayDelete) {
		err := r.apply("delete load balancer service "+o.spec.Name, func() error { return lbServices.remove(ctx, r.client, o.ID) })
		if err != nil && !hasCode(err, codeInUse) {
			return err
		}
	}
	return nil
}

// mayDelete takes a service that has only the cluster's name for the cluster's if it
// is on the gateway that the Service was served from.
func (r *run) mayDelete(o *object[lbService]) bool {
	if o.Tags.get(ownerScope) != r.owner {
		return false
	}
	if o.Tags.get(clusterIDScope) != "" {
		return o.Tags.has(clusterIDScope, r.clusterID)
	}
	return o.Tags.get(clusterScope) == r.cluster && o.spec.Gateway == r.gateway && len(r.own.pools) > 0
}

func unused(services []*object[lbService], servers []*object[virtualServer]) []*object[lbService] {
	return filter(services, func(service *object[lbService]) bool {
		return !slices.ContainsFunc(servers, func(o *object[virtualServer]) bool { return o.spec.LBService == service.Path })
	})
}
