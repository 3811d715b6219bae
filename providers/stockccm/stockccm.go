// Package stockccm runs a vendor's own cloud-controller-manager, unmodified, for one shard.
//
// The program is a child process that lives only during a leadership term (runner.go). Its
// kubeconfig leads to a gateway, which shows it only what the shard passes on.
//
// One child runs the service controller, and sees the shard's Services and Nodes (delegate.go).
// For a cloud that has no built-in type, a second child runs the Node controllers. It sees only
// the Nodes that it is asked about, and its writes to them are the answers (asker.go).
package stockccm

import (
	"context"
	"errors"
	"fmt"
	"net/http/httputil"
	"slices"
	"strings"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/providerid"
	"github.com/multiccm/multiccm/providers/stockccm/internal/child"
	"github.com/multiccm/multiccm/providers/stockccm/internal/config"
	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// SuperviseCommand is the first argument with which the binary must call Supervise, before it does anything else.
const SuperviseCommand = child.SuperviseCommand

// Supervise runs a child for the process that has started this one, and returns the exit code.
func Supervise(command []string) int { return child.Supervise(command) }

// CopyProgram copies a program, and any libraries that it needs, out of the running container's image.
func CopyProgram(from, to string) error { return child.Copy(from, to) }

// ReservesFlag reports whether multiccm decides on a flag of the child.
func ReservesFlag(name string) bool { return config.Reserves(name) }

// Type returns the type of a shard whose Nodes the program in the file at path answers for.
func Type(name, path string) providers.Type {
	schemes := config.Schemes(path)
	return providers.Type{
		Name:           name,
		Schemes:        schemes,
		ParseID:        providerid.Opaque(schemes),
		AccountUnknown: true,
		New: func(_ context.Context, opts providers.Options) (providers.Backend, error) {
			p, err := load(providers.Type{Name: name}, path, opts)
			switch {
			case err != nil:
				return nil, err
			case p.vendor == "azure":
				return nil, fmt.Errorf("%s: Azure's CCM initialises no Node, so name the shard azure or azure-SUFFIX", path)
			case len(p.Schemes) == 0:
				return nil, fmt.Errorf("%s: schemes: is missing; %s is no built-in type, so list the schemes of its providerIDs", path, name)
			case !slices.Equal(p.Schemes, schemes):
				return nil, fmt.Errorf("%s: schemes: differ from those at the start of the process; restart it", path)
			}
			return newBackend(p), nil
		},
	}
}

// Services returns the function that loads the file at path for a shard's Services.
// That returns nil if the file says that the program has no load balancers.
func Services(t providers.Type, path string) func(providers.Options) (providers.NewDelegate, error) {
	return func(opts providers.Options) (providers.NewDelegate, error) {
		p, err := load(t, path, opts)
		switch {
		case err != nil:
			return nil, err
		case len(p.Schemes) > 0 && !slices.Equal(p.Schemes, t.Schemes):
			return nil, fmt.Errorf("%s: schemes: remove it; the type %s has the schemes %s", path, t.Name, strings.Join(t.Schemes, ", "))
		case !p.LoadBalancers:
			return nil, nil
		}
		return func(hooks providers.DelegateHooks) providers.Delegate { return newDelegate(p, hooks) }, nil
	}
}

// program is a vendor's CCM as one shard runs it.
type program struct {
	config.Config
	opts providers.Options

	// vendor is its --cloud-provider, or else the shard's type.
	vendor string

	upstream httputil.ReverseProxy
	client   coreclient.ServicesGetter
	masker   *strings.Replacer
}

func load(t providers.Type, path string, opts providers.Options) (*program, error) {
	c, err := config.Load(path, t.Variables, opts)
	if err != nil {
		return nil, err
	}
	p := &program{Config: c, opts: opts, vendor: t.Name, masker: config.Masker(c.Secrets)}
	if name, given := c.Command.Flag("cloud-provider"); given {
		p.vendor = name
	}
	var upstreamErr, clientErr error
	p.upstream, upstreamErr = gateway.NewUpstream(opts.Kube)
	p.client, clientErr = coreclient.NewForConfig(opts.Kube)
	return p, errors.Join(upstreamErr, clientErr)
}
