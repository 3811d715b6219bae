package nsx

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// knownPools remembers which pools each Service has. NSX cannot list by tag, so
// without it one change of a Node would download every pool once for each Service.
// The zero value is ready.
type knownPools struct {
	mu        sync.Mutex
	byService map[types.NamespacedName]servicePools
}

// servicePools holds while the Service has this UID and these ports.
type servicePools struct {
	uid   types.UID
	ports []v1.ServicePort
	pools []meta
}

func nameOf(service *v1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
}

func (k *knownPools) remember(service *v1.Service, own []*object[pool]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byService == nil {
		k.byService = map[types.NamespacedName]servicePools{}
	}
	k.byService[nameOf(service)] = servicePools{service.UID, slices.Clone(service.Spec.Ports), metasOf(own)}
}

func (k *knownPools) recall(service *v1.Service) []meta {
	k.mu.Lock()
	defer k.mu.Unlock()
	known := k.byService[nameOf(service)]
	samePort := func(a, b v1.ServicePort) bool { return portTag(a) == portTag(b) }
	if known.uid != service.UID || !slices.EqualFunc(known.ports, service.Spec.Ports, samePort) {
		return nil
	}
	return known.pools
}

func (k *knownPools) forget(service *v1.Service) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byService, nameOf(service))
}
