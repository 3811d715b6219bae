package service

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/multiccm/multiccm/internal/informer"
)

// Cache holds all Services, whoever serves them, so one that is not in it has
// been deleted. One serves every shard of a process, and stays warm between terms.
type Cache struct {
	informer *informer.Informer
	client   coreclient.ServicesGetter
	metadata metadata.ResourceInterface
}

// NewCache returns a Cache that is empty until it runs.
func NewCache(kube *rest.Config) (*Cache, error) {
	client, err := coreclient.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a client for Services: %w", err)
	}
	metadataClient, err := metadata.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a metadata client for Services: %w", err)
	}
	services := informer.New(client.RESTClient(), "services", metav1.NamespaceAll, &v1.Service{}, nil)
	err = services.SetTransform(func(obj any) (any, error) {
		if service, ok := obj.(*v1.Service); ok {
			service.ManagedFields = nil
		}
		return obj, nil
	})
	if err != nil {
		return nil, fmt.Errorf("watching Services: %w", err)
	}
	return &Cache{informer: services, client: client, metadata: metadataClient.Resource(v1.SchemeGroupVersion.WithResource("services"))}, nil
}

// Run watches until ctx ends.
func (c *Cache) Run(ctx context.Context) { c.informer.RunWithContext(ctx) }

// CatchUp returns nil once the Cache shows every change that was made before the call.
func (c *Cache) CatchUp(ctx context.Context) error { return c.informer.CatchUp(ctx, c.metadata) }

// Failure returns an error while the Cache cannot watch.
func (c *Cache) Failure() error { return c.informer.Failure() }

// List returns all Services, in no order. They are shared, and must not be changed.
func (c *Cache) List() []*v1.Service {
	var services []*v1.Service
	for _, obj := range c.informer.GetStore().List() {
		services = append(services, obj.(*v1.Service))
	}
	return services
}

func (c *Cache) get(key string) *v1.Service {
	obj, _, _ := c.informer.GetStore().GetByKey(key) // An in-memory store does not fail.
	service, _ := obj.(*v1.Service)
	return service
}

// read asks the API server for a Service, and returns nil if there is none. It
// lists by name, because some stock CCMs' roles do not allow "get".
func (c *Cache) read(ctx context.Context, name cache.ObjectName) (*v1.Service, error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name.Name).String()}
	services, err := c.client.Services(name.Namespace).List(ctx, byName)
	if err != nil {
		return nil, fmt.Errorf("reading the Service: %w", err)
	}
	if len(services.Items) == 0 {
		return nil, nil
	}
	return &services.Items[0], nil
}

func keyOf(service *v1.Service) string { return cache.MetaObjectToName(service).String() }
