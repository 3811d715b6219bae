package service

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Cache holds all Services, whoever serves them, so one that is not in it has
// been deleted. One serves every shard of a process, and stays warm between terms.
type Cache struct {
	informer cache.SharedIndexInformer
	client   coreclient.ServicesGetter
}

// NewCache returns a Cache that is empty until it runs.
func NewCache(kube *rest.Config) (*Cache, error) {
	client, err := kubernetes.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a client for Services: %w", err)
	}
	informer := coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, nil)
	err = informer.SetTransform(func(obj any) (any, error) {
		if service, ok := obj.(*v1.Service); ok {
			service.ManagedFields = nil
		}
		return obj, nil
	})
	if err != nil {
		return nil, fmt.Errorf("watching Services: %w", err)
	}
	return &Cache{informer: informer, client: client.CoreV1()}, nil
}

// Run watches until ctx ends.
func (c *Cache) Run(ctx context.Context) { c.informer.RunWithContext(ctx) }

func (c *Cache) get(key string) *v1.Service {
	obj, _, _ := c.informer.GetStore().GetByKey(key) // An in-memory store does not fail.
	service, _ := obj.(*v1.Service)
	return service
}
