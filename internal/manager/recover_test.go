package manager

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
)

// brokenBackend offers everything, and embeds nil interfaces: every method that
// is not written out here panics.
type brokenBackend struct {
	providers.Backend
	providers.ChangeFeed
	providers.TermFollower
}

type (
	brokenRoutes        struct{ providers.Routes }
	brokenLoadBalancers struct{ providers.LoadBalancers }
	brokenTagger        struct{ providers.Tagger }
)

func (brokenBackend) Endpoints() []string              { return []string{"api"} }
func (brokenBackend) Routes() (providers.Routes, bool) { return brokenRoutes{}, true }
func (brokenBackend) Tagger() (providers.Tagger, bool) { return brokenTagger{}, true }
func (brokenBackend) LoadBalancers() (providers.LoadBalancers, bool) {
	return brokenLoadBalancers{}, true
}
func (brokenLoadBalancers) List(context.Context) ([]providers.LoadBalancer, error) { panic("bug") }
func (brokenTagger) Receipt() (key, value string)                                  { return "key", "value" }

func openSafely(t *testing.T, backend providers.Backend) (safeBackend, error) {
	t.Helper()
	opened, err := RecoverPanics(providers.Type{
		New: func(context.Context, providers.Options) (providers.Backend, error) { return backend, nil },
	}).New(t.Context(), providers.Options{})
	safe, _ := opened.(safeBackend)
	return safe, err
}

func errorOf[T any](_ T, err error) error { return err }

func TestEveryPanicOfABackendBecomesAnError(t *testing.T) {
	ctx := t.Context()
	b, err := openSafely(t, brokenBackend{})
	if err != nil {
		t.Fatal(err)
	}
	routes, _ := b.Routes()
	loadBalancers, _ := b.LoadBalancers()
	tagger, _ := b.Tagger()
	outcomes := map[string]error{
		"Close":         b.Close(ctx),
		"BeginTerm":     b.BeginTerm(ctx),
		"Tables":        errorOf(routes.Tables(ctx)),
		"Create":        routes.Create(ctx, "", netip.Prefix{}, providers.Target{}, nil),
		"Delete route":  routes.Delete(ctx, "", providers.Route{}, nil),
		"Validate":      loadBalancers.Validate(nil),
		"Exists":        errorOf(loadBalancers.Exists(ctx, nil)),
		"Ensure":        errorOf(loadBalancers.Ensure(ctx, nil, providers.Targets{}, nil)),
		"UpdateTargets": loadBalancers.UpdateTargets(ctx, nil, providers.Targets{}, nil),
		"Delete":        loadBalancers.Delete(ctx, nil, nil),
		"List":          errorOf(loadBalancers.(providers.Inventory).List(ctx)),
		"Tag":           tagger.Tag(ctx, []string{"a", "b"}, nil)[1],
		"Untag":         tagger.Untag(ctx, []string{"a", "b"}, nil)[1],
		"Endpoints":     errorOf(openSafely(t, struct{ providers.Backend }{})),
		"ParseID":       errorOf(RecoverPanics(providers.Type{}).ParseID("sky://1")),
		"Lookup":        nil,
		"Probe":         nil,
	}
	b.Lookup(ctx, make([]providers.Query, 1), func(_ int, result providers.Result) { outcomes["Lookup"] = result.Err })
	b.Probe(ctx, func(endpoint providers.Endpoint) { outcomes["Probe"] = endpoint.Err })
	b.WatchMachines(ctx, nil)
	for method, err := range outcomes {
		if !errors.Is(err, panics.ErrPanic) {
			t.Errorf("%s: got %v", method, err)
		}
	}
	if tagger.Taggable("a") {
		t.Error("a machine that makes the backend panic is taggable")
	}
}

func TestAnOptionalPartThatIsAbsentOrPanicsIsNotOffered(t *testing.T) {
	type panicking struct {
		providers.Backend
		providers.RouteProvider
		providers.LoadBalancerProvider
		providers.TagProvider
	}
	plain := providertest.NewOptions(t, "").Open(providertest.NewCloud("sky").Type())
	for name, backend := range map[string]providers.Backend{"absent": struct{ providers.Backend }{plain}, "panics": panicking{Backend: plain}} {
		b, err := openSafely(t, backend)
		if err != nil {
			t.Fatal(err)
		}
		_, routes := b.Routes()
		_, loadBalancers := b.LoadBalancers()
		_, tagger := b.Tagger()
		if routes || loadBalancers || tagger {
			t.Errorf("%s: routes %t, load balancers %t, tagger %t", name, routes, loadBalancers, tagger)
		}
	}
}
