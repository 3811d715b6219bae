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
	if i := slices.IndexFunc(all, func(o *object[lbService]) bool { return o.spec.Gateway == r.gateway || r.owns(o.Tags) }); i >= 0 {
		return all[i].Path, nil
	}
	o := lbServices.draft("", r.common, lbService{Name: "cluster:" + r.cluster, Size: r.size, Enabled: true, Gateway: r.gateway})
	return o.Path, lbServices.save(ctx, r.client, o, o.spec, "load balancer service "+o.spec.Name, r.apply)
}

// retireLBService deletes the service if the cluster made it and nobody's virtual server is left on it.
func (r *run) retireLBService(ctx context.Context) error {
	if r.serviceID != "" {
		return nil
	}
	r.shared.Lock()
	defer r.shared.Unlock()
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
			return server.spec.LBService == o.Path && (!r.owns(server.Tags) || !r.wants(server.Tags))
		}
		if r.owns(o.Tags) && !slices.ContainsFunc(servers, uses) {
			return r.apply("delete load balancer service "+o.spec.Name, func() error { return lbServices.remove(ctx, r.client, o.ID) })
		}
	}
	return nil
}
