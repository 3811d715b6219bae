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

// placement is a Service's class, resolved. That of existing servers beats the annotation.
type placement struct {
	class, ipPool string
	profiles      map[v1.Protocol]string
}

func (r *run) ensure(ctx context.Context, targets providers.Targets) (*v1.LoadBalancerStatus, error) {
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	where, err := r.place(ctx)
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
	address, err := r.ensureAddress(ctx, where.ipPool)
	if err != nil {
		return nil, err
	}
	if err := r.ensureServers(ctx, where, address, poolPaths); err != nil {
		return nil, err
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: address}}}, r.removeRest(ctx)
}

// place resolves names before anything is created, so that a wrong one leaves nothing behind.
func (r *run) place(ctx context.Context) (placement, error) {
	where := placement{class: className(r.service), profiles: map[v1.Protocol]string{}}
	if len(r.servers) > 0 {
		where.class, where.ipPool = cmp.Or(r.servers[0].Tags.get(classScope), where.class), r.servers[0].Tags.get(ipPoolScope)
	}
	c, known := r.classes[where.class]
	if !known {
		c = r.classes[defaultClass]
	}
	where.ipPool = cmp.Or(where.ipPool, c.IPPoolID)
	if where.ipPool == "" {
		ipPool, err := r.resolve(ctx, ipPools, c.IPPoolName, "")
		if err != nil {
			return where, err
		}
		where.ipPool = ipPool.ID
	}
	for _, port := range r.service.Spec.Ports {
		path, name, resourceType := c.TCPAppProfilePath, c.TCPAppProfileName, "LBFastTcpProfile"
		if port.Protocol == v1.ProtocolUDP {
			path, name, resourceType = c.UDPAppProfilePath, c.UDPAppProfileName, "LBFastUdpProfile"
		}
		path = cmp.Or(where.profiles[port.Protocol], path)
		if path == "" {
			profile, err := r.resolve(ctx, appProfiles, name, resourceType)
			if err != nil {
				return where, err
			}
			path = profile.Path
		}
		where.profiles[port.Protocol] = path
	}
	return where, nil
}

func (r *run) displayName() string { return "cluster:" + r.cluster + ":" + r.key }

func (r *run) tagsOf(port v1.ServicePort) tags {
	return r.common.with(tag{serviceScope, r.key}, tag{portScope, fmt.Sprintf("%s/%d", port.Protocol, port.Port)})
}

// take removes a port's object from those that are left, and returns it, or else the draft.
func take[Spec any](left *[]*object[Spec], draft *object[Spec]) *object[Spec] {
	i := slices.IndexFunc(*left, func(o *object[Spec]) bool { return o.Tags.get(portScope) == draft.Tags.get(portScope) })
	if i < 0 {
		return draft
	}
	found := (*left)[i]
	*left = slices.Delete(*left, i, i+1)
	return found
}

func (r *run) ensurePool(ctx context.Context, port v1.ServicePort, targets providers.Targets) (path string, err error) {
	monitorPaths := []string{}
	if port.Protocol == v1.ProtocolTCP {
		o := take(&r.monitors, monitors.draft("", r.tagsOf(port), monitor{Type: "LBTcpMonitorProfile"}))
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
	o := take(&r.pools, pools.draft("", r.tagsOf(port), pool{Name: r.displayName(), SNAT: snat}))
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
	o := col.draft("", r.common.with(tag{serviceScope, r.key}), allocation{})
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

func (r *run) ensureServers(ctx context.Context, where placement, address string, poolPaths []string) error {
	r.shared.Lock()
	defer r.shared.Unlock()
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
		ts := r.tagsOf(port).with(tag{ipPoolScope, where.ipPool}, tag{classScope, where.class})
		o := take(&r.servers, virtualServers.draft("", ts, virtualServer{Name: r.displayName(), Enabled: true}))
		spec := o.spec
		spec.Address, spec.Pool, spec.Profile = address, poolPaths[i], where.profiles[port.Protocol]
		spec.LBService = cmp.Or(spec.LBService, servicePath)
		spec.Ports, spec.NodePorts = []string{strconv.Itoa(int(port.Port))}, []string{strconv.Itoa(int(port.NodePort))}
		if err := virtualServers.save(ctx, r.client, o, spec, r.describe("virtual server", ts), r.apply); err != nil {
			return err
		}
	}
	return nil
}
