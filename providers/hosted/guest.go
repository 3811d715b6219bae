package hosted

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/controller-manager/pkg/clientbuilder"

	"github.com/multiccm/multiccm/internal/panics"
)

// startTimeout bounds a provider's start, which takes no context.
const startTimeout = 30 * time.Second

// guest is one instance of the provider.
type guest struct {
	cloudprovider.Interface
	clients   cloudprovider.ControllerClientBuilder
	informers informers.SharedInformerFactory

	// life is that of its informers.
	life context.Context
	stop context.CancelFunc

	// initialized belongs to BeginTerm, whose calls do not overlap.
	initialized bool
}

func (b *backend) newGuest(ctx context.Context) (*guest, error) {
	client, err := kubernetes.NewForConfig(b.opts.Kube)
	if err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client: %w", err)
	}
	g := &guest{clients: clientbuilder.SimpleControllerClientBuilder{ClientConfig: b.opts.Kube}, informers: informers.NewSharedInformerFactory(client, 0)}
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	g.Interface, err = detached(starting, func() (cloudprovider.Interface, error) {
		var config io.Reader
		if b.opts.ConfigPath != "" {
			config = bytes.NewReader(b.config)
		}
		cloud, err := b.factory(config)
		if err != nil || cloud == nil {
			return nil, cmp.Or(err, errEmptyAnswer)
		}
		if user, ok := cloud.(cloudprovider.InformerUser); ok {
			user.SetInformers(g.informers)
		}
		return cloud, nil
	})
	if err != nil {
		return nil, fmt.Errorf("starting the provider %s: %w", b.name, err)
	}
	g.life, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	g.informers.Start(g.life.Done())
	return g, nil
}

func (g *guest) initialize(term context.Context) error {
	g.initialized = true
	starting, cancel := context.WithTimeout(term, startTimeout)
	defer cancel()
	_, err := detached(starting, func() (none struct{}, _ error) {
		g.Initialize(g.clients, term.Done())
		g.informers.Start(g.life.Done())
		g.informers.WaitForCacheSync(starting.Done())
		return none, starting.Err()
	})
	if err != nil {
		return fmt.Errorf("initialising the provider: %w", err)
	}
	return nil
}

// part returns one of the provider's optional interfaces, unless asking for it panics or gives nil.
func part[T comparable](get func() (T, bool)) (value T, offered bool) {
	var none T
	_ = panics.Recover(func() error {
		value, offered = get()
		return nil
	})
	return value, offered && value != none
}
