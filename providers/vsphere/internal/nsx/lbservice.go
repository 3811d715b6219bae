package nsx

import (
	"context"
	"fmt"
	"slices"
)

// ensureLBService returns the path of the service that new virtual servers attach to.
func (r *run) ensureLBService(ctx context.Context) (string, error) {
	if r.serviceID != "" {
		given, err := lbServices.get(ctx, r.client, r.serviceID)
		if err != nil {
			return "", err
		}
		if r.gateway != "" && given.spec.Gateway != r.gateway {
			return "", fmt.Errorf("load balancer service %s is on the gateway %q, not on the configured %s", given.ID, given.spec.Gateway, r.gateway)
		}
		return given.Path, nil
	}
	all, err := lbServices.list(ctx, r.client)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(all, func(o *object[lbService]) bool { return o.spec.Gateway == r.gateway || r.owns(o.Tags) })
	if i >= 0 {
		return all[i].Path, nil
	}
	o := lbServices.newObject("", r.commonTags, lbService{Name: "cluster:" + r.cluster, Size: r.size, Enabled: true, Gateway: r.gateway})
	return o.Path, lbServices.save(ctx, r.client, o, o.spec, "load balancer service "+o.spec.Name, r.apply)
}

// deleteUnusedLBService deletes the lbService if the cluster created it and no
// virtual server uses it.
func (r *run) deleteUnusedLBService(ctx context.Context) error {
	if r.serviceID != "" {
		return nil
	}
	r.lbServiceMu.Lock()
	defer r.lbServiceMu.Unlock()
	all, err := lbServices.list(ctx, r.client)
	if err != nil {
		return err
	}
	servers, err := virtualServers.list(ctx, r.client)
	if err != nil {
		return err
	}
	for _, o := range all {
		// In a dry run, the Service's own servers are still there.
		uses := func(server *object[virtualServer]) bool {
			return server.spec.LBService == o.Path && (!r.owns(server.Tags) || !r.selects(server.Tags))
		}
		if r.owns(o.Tags) && !slices.ContainsFunc(servers, uses) {
			return r.apply("delete load balancer service "+o.spec.Name, func() error { return lbServices.remove(ctx, r.client, o.ID) })
		}
	}
	return nil
}
