package hosted

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/controller-manager/pkg/clientbuilder"
)

// startTimeout bounds a provider's start, which takes no context.
const startTimeout = 30 * time.Second

// hostedProvider is one instance of the provider.
type hostedProvider struct {
	cloudprovider.Interface
	clients   cloudprovider.ControllerClientBuilder
	informers informers.SharedInformerFactory

	// informerCtx is the context of the informers, and stopInformers cancels it.
	informerCtx   context.Context
	stopInformers context.CancelFunc

	// codePrefix is how the names of the provider's functions begin. exited is true
	// once it has logged a fatal error on a goroutine of its own.
	codePrefix string
	exited     atomic.Bool

	// initialized needs no lock: only BeginTerm uses it, and its calls do not overlap.
	initialized bool
}

func (b *backend) newProvider(ctx context.Context) (*hostedProvider, error) {
	client, err := kubernetes.NewForConfig(b.opts.Kube)
	if err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client: %w", err)
	}
	p := &hostedProvider{clients: clientbuilder.SimpleControllerClientBuilder{ClientConfig: b.opts.Kube}, informers: informers.NewSharedInformerFactory(client, 0)}
	interceptExits()
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	p.Interface, err = untilDone(starting, func() (cloudprovider.Interface, error) {
		var config io.Reader
		if b.opts.ConfigPath != "" {
			config = bytes.NewReader(b.config)
		}
		cloud, err := b.factory(config)
		if err != nil || cloud == nil {
			return nil, cmp.Or(err, errEmptyAnswer)
		}
		if user, ok := cloud.(cloudprovider.InformerUser); ok {
			user.SetInformers(p.informers)
		}
		return cloud, nil
	})
	if err != nil {
		return nil, fmt.Errorf("starting the provider %s: %w", b.name, err)
	}
	p.codePrefix = codePrefixOf(reflect.TypeOf(p.Interface))
	running.Store(p, true)
	hostedCode.Store(p.codePrefix, true)
	p.informerCtx, p.stopInformers = context.WithCancel(context.WithoutCancel(ctx))
	p.informers.Start(p.informerCtx.Done())
	return p, nil
}

func (p *hostedProvider) stop() {
	p.stopInformers()
	running.Delete(p)
}

func (p *hostedProvider) initialize(term context.Context) error {
	p.initialized = true
	starting, cancel := context.WithTimeout(term, startTimeout)
	defer cancel()
	_, err := untilDone(starting, func() (none struct{}, _ error) {
		p.Initialize(p.clients, term.Done())
		p.informers.Start(p.informerCtx.Done())
		p.informers.WaitForCacheSync(starting.Done())
		return none, starting.Err()
	})
	if err != nil {
		return fmt.Errorf("initialising the provider: %w", err)
	}
	return nil
}

// optional returns one of the provider's optional interfaces. A nil one counts as not offered.
func optional[T comparable](get func() (T, bool)) (T, bool) {
	var none T
	value, offered := get()
	return value, offered && value != none
}
