package nsx

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
)

// resolvedClass is a Service's load balancer class, with names resolved to IDs and
// paths. The tags of existing virtual servers override the annotation.
type resolvedClass struct {
	class, ipPool string
	profiles      map[v1.Protocol]string
}

// resolveClass runs before anything is created, so that a wrong name leaves nothing behind.
func (r *run) resolveClass(ctx context.Context, name string) (resolvedClass, error) {
	resolved := resolvedClass{class: name, profiles: map[v1.Protocol]string{}}
	if server := r.firstServer(); server != nil {
		resolved.class, resolved.ipPool = cmp.Or(server.Tags.get(classScope), name), server.Tags.get(ipPoolScope)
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
