package nsx

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

// resolvedClass is a Service's load balancer class, with names resolved to IDs and
// paths. The tags of existing virtual servers override the annotation.
type resolvedClass struct {
	class, ipPool string
	profiles      map[v1.Protocol]string
}

func (r *run) ensure(ctx context.Context, targets providers.Targets) (*v1.LoadBalancerStatus, error) {
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	resolved, err := r.resolveClass(ctx)
	if err != nil {
		return nil, err
	}
	ports := r.service.Spec.Ports
	poolPaths := make([]string, len(ports))
	for i, port := range ports {
		poolPaths[i], err = r.ensurePool(ctx, port, targets)
		if err != nil {
			return nil, err
		}
	}
	address, err := r.ensureAddress(ctx, resolved.ipPool)
	if err != nil {
		return nil, err
	}
	if err := r.ensureServers(ctx, resolved, address, poolPaths); err != nil {
		return nil, err
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: address}}}, r.removeRemaining(ctx)
}

// resolveClass runs before anything is created, so that a wrong name leaves nothing behind.
func (r *run) resolveClass(ctx context.Context) (resolvedClass, error) {
	resolved := resolvedClass{class: className(r.service), profiles: map[v1.Protocol]string{}}
	if len(r.servers) > 0 {
		resolved.class, resolved.ipPool = cmp.Or(r.servers[0].Tags.get(classScope), resolved.class), r.servers[0].Tags.get(ipPoolScope)
	}
	c, known := r.classes[resolved.class]
	if !known {
		c = r.classes[defaultClass]
	}
	resolved.ipPool = cmp.Or(resolved.ipPool, c.IPPoolID)
	if resolved.ipPool == "" {
		ipPool, err := r.resolve(ctx, ipPools, c.IPPoolName, "")
		if err != nil {
			return resolved, err
		}
		resolved.ipPool = ipPool.ID
	}
	for _, port := range r.service.Spec.Ports {
		path, name, resourceType := c.TCPAppProfilePath, c.TCPAppProfileName, "LBFastTcpProfile"
		if port.Protocol == v1.ProtocolUDP {
			path, name, resourceType = c.UDPAppProfilePath, c.UDPAppProfileName, "LBFastUdpProfile"
		}
		path = cmp.Or(resolved.profiles[port.Protocol], path)
		if path == "" {
			profile, err := r.resolve(ctx, appProfiles, name, resourceType)
			if err != nil {
				return resolved, err
			}
			path = profile.Path
		}
		resolved.profiles[port.Protocol] = path
	}
	return resolved, nil
}

func (r *run) displayName() string { return "cluster:" + r.cluster + ":" + r.key }

func (r *run) tagsOf(port v1.ServicePort) tags {
	return r.commonTags.with(tag{serviceScope, r.key}, tag{portScope, fmt.Sprintf("%s/%d", port.Protocol, port.Port)})
}

// takeOrNew removes the object for a port from left and returns it. If there is
// none, it returns created.
func takeOrNew[Spec any](left *[]*object[Spec], created *object[Spec]) *object[Spec] {
	i := slices.IndexFunc(*left, func(o *object[Spec]) bool { return o.Tags.get(portScope) == created.Tags.get(portScope) })
	if i < 0 {
		return created
	}
	found := (*left)[i]
	*left = slices.Delete(*left, i, i+1)
	return found
}

func (r *run) ensurePool(ctx context.Context, port v1.ServicePort, targets providers.Targets) (path string, err error) {
	monitorPaths := []string{}
	if port.Protocol == v1.ProtocolTCP {
		o := takeOrNew(&r.monitors, monitors.newObject("", r.tagsOf(port), monitor{Type: "LBTcpMonitorProfile"}))
		spec := o.spec
		if spec.Port != port.NodePort {
			spec.Port, spec.Name = port.NodePort, fmt.Sprintf("%s:%d", r.displayName(), port.NodePort)
		}
		if err := monitors.save(ctx, r.client, o, spec, r.describe("monitor", o.Tags), r.apply); err != nil {
			return "", err
		}
		monitorPaths = append(monitorPaths, o.Path)
	}

	snat := json.RawMessage(`{"type":"LBSnatAutoMap"}`)
	if r.snatDisabled {
		snat = json.RawMessage(`{"type":"LBSnatDisabled"}`)
	}
	o := takeOrNew(&r.pools, pools.newObject("", r.tagsOf(port), pool{Name: r.displayName(), SNAT: snat}))
	spec := o.spec
	spec.Monitors = monitorPaths
	return o.Path, r.savePool(ctx, o, spec, targets)
}

func (r *run) ensureAddress(ctx context.Context, ipPool string) (address string, err error) {
	if err := r.readAllocations(ctx); err != nil {
		return "", err
	}
	var own []*object[allocation]
	for _, a := range r.allocations {
		if a.ipPool == ipPool {
			own = append(own, a.object)
		} else if err := r.release(ctx, a); err != nil { // The class was changed before there was a server.
			return "", err
		}
	}
	col := allocationsOf(ipPool)
	switch {
	case len(own) > 1:
		return "", fmt.Errorf("IP pool %s has %d allocations for the Service: delete all but the one in use", ipPool, len(own))
	case len(own) == 1:
		return r.addressOf(ctx, own[0])
	}
	o := col.newObject("", r.commonTags.with(tag{serviceScope, r.key}), allocation{})
	err = r.apply(fmt.Sprintf("allocate an address for %s from IP pool %s", r.key, ipPool), func() (err error) {
		err = col.write(ctx, r.client, http.MethodPatch, o, o.spec)
		if err == nil {
			o, err = col.get(ctx, r.client, o.ID)
		}
		if err == nil {
			address, err = r.addressOf(ctx, o)
		}
		return err
	})
	return address, err
}

func (r *run) addressOf(ctx context.Context, o *object[allocation]) (string, error) {
	if o.spec.Address != "" {
		return o.spec.Address, nil
	}
	const key = "allocation_ip"
	entity, err := r.client.awaitRealized(ctx, o.Path, func(e realizedEntity) bool { return e.attribute(key) != "" })
	return entity.attribute(key), err
}

func (r *run) ensureServers(ctx context.Context, resolved resolvedClass, address string, poolPaths []string) error {
	r.lbServiceMu.Lock()
	defer r.lbServiceMu.Unlock()
	var servicePath string
	if len(r.servers) > 0 {
		servicePath = r.servers[0].spec.LBService
	}
	if servicePath == "" {
		var err error
		servicePath, err = r.ensureLBService(ctx)
		if err != nil {
			return err
		}
	}
	for i, port := range r.service.Spec.Ports {
		ts := r.tagsOf(port).with(tag{ipPoolScope, resolved.ipPool}, tag{classScope, resolved.class})
		o := takeOrNew(&r.servers, virtualServers.newObject("", ts, virtualServer{Name: r.displayName(), Enabled: true}))
		spec := o.spec
		spec.Address, spec.Pool, spec.Profile = address, poolPaths[i], resolved.profiles[port.Protocol]
		spec.LBService = cmp.Or(spec.LBService, servicePath)
		spec.Ports, spec.NodePorts = []string{strconv.Itoa(int(port.Port))}, []string{strconv.Itoa(int(port.NodePort))}
		if err := virtualServers.save(ctx, r.client, o, spec, r.describe("virtual server", ts), r.apply); err != nil {
			return err
		}
	}
	return nil
}
