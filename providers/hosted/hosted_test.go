package hosted

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func (s *sky) launch(name string) providers.Query {
	s.edit(func() { s.stopped[name] = false })
	return queryFor(name)
}

func queryFor(name string) providers.Query {
	return providers.Query{Node: cluster.NodeSpec{Name: name, ProviderID: "sky://" + name}.Node(), ID: "sky://" + name, Initialize: true}
}

func (s *sky) failWith(fault func(string) error) { s.edit(func() { s.fault = fault }) }

func TestContract(t *testing.T) {
	for name, older := range map[string]bool{"InstancesV2": false, "Instances and Zones": true} {
		s, serial := newSky(), 0
		t.Run(name, func(t *testing.T) {
			providertest.Run(t, providertest.Fixture{
				Type: Type("sky", s.factory(older), "sky"), AbsentID: "sky://absent",
				Create: func(testing.TB) (withID, withoutID *v1.Node) {
					serial++
					node := s.launch(fmt.Sprint("machine-", serial)).Node
					return node, cluster.NodeSpec{Name: node.Name}.Node()
				},
				Stop:    func(_ testing.TB, node *v1.Node) { s.edit(func() { s.stopped[node.Name] = true }) },
				Destroy: func(_ testing.TB, node *v1.Node) { s.edit(func() { delete(s.stopped, node.Name) }) },
				CutOff: func(testing.TB) func() {
					s.failWith(func(string) error { return errors.New("down") })
					return func() { s.failWith(nil) }
				},
			})
		})
	}
}

func open(t *testing.T, s *sky, older bool) (*backend, *providertest.Shard) {
	shard := providertest.NewOptions(t, "")
	return shard.Open(Type("sky", s.factory(older), "sky")).(*backend), shard
}

func direct(_ string, change func() error) error { return change() }

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func TestBothInterfacesGiveTheSameMachineAndAMissIsOnlyNotFound(t *testing.T) {
	for _, older := range []bool{false, true} {
		s := newSky()
		b, _ := open(t, s, older)
		expect(t, providers.Result{State: providers.Running, Machine: providers.Machine{
			ProviderID: "sky://a", Scope: "hosted/test", Addresses: addresses, InstanceType: "big", Zone: "a", Region: "north",
		}}, b.lookUp(t.Context(), s.launch("a")))
		expect(t, providers.Result{State: providers.NotFound, Searched: []string{"hosted/test"}}, b.lookUp(t.Context(), queryFor("b")))
	}
}

func TestPanicsEmptyAnswersAndHangsAreContained(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	query := s.launch("a")
	query.Initialize = false
	query.Node.Status.Conditions = nil // The Node is not Ready, so every answer matters.
	for operation, want := range map[string]providers.State{"exists": providers.Unknown, "shutdown": providers.Unknown, "metadata": providers.Running} {
		s.failWith(func(called string) error {
			if called == operation {
				panic("boom")
			}
			return nil
		})
		result := b.lookUp(t.Context(), query)
		expect(t, want, result.State)
		expectError(t, errors.Join(result.Err, result.Machine.Incomplete), "panic: boom")
	}
	s.failWith(nil)
	expectError(t, b.lookUp(t.Context(), s.launch("empty")).Machine.Incomplete, "neither an answer nor an error")

	ctx, cancel := context.WithCancel(t.Context())
	s.failWith(func(string) error {
		cancel()
		<-t.Context().Done()
		return nil
	})
	expectError(t, b.lookUp(ctx, query).Err, "canceled")
}

func TestAFactoryThatFailsIsTriedAgain(t *testing.T) {
	for want, factory := range map[string]cloudprovider.Factory{
		"no route to host":           func(io.Reader) (cloudprovider.Interface, error) { return nil, errors.New("no route to host") },
		"neither an answer":          func(io.Reader) (cloudprovider.Interface, error) { return nil, nil },
		"panic: ":                    func(io.Reader) (cloudprovider.Interface, error) { panic("boom") },
		"no provider has registered": Registered("absent"),
	} {
		_, err := Type("sky", factory, "sky").New(t.Context(), providertest.NewOptions(t, "").Options)
		expectError(t, err, want)
		expect(t, true, errors.Is(err, providers.ErrTryAgain))
	}
}

// emptyProvider claims to offer each interface, and returns nil for it.
type emptyProvider struct{ cloudprovider.Interface }

func (emptyProvider) InstancesV2() (cloudprovider.InstancesV2, bool)   { return nil, true }
func (emptyProvider) Instances() (cloudprovider.Instances, bool)       { return nil, true }
func (emptyProvider) Routes() (cloudprovider.Routes, bool)             { return nil, true }
func (emptyProvider) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return nil, true }

func openProvider(t *testing.T, p cloudprovider.Interface) *backend {
	factory := func(io.Reader) (cloudprovider.Interface, error) { return p, nil }
	return providertest.NewOptions(t, "").Open(Type("sky", factory, "sky")).(*backend)
}

func TestAPanicInInstancesV2FailsEachQuery(t *testing.T) {
	results := make([]providers.Result, 2)
	queries := []providers.Query{queryFor("a"), queryFor("b")}
	openProvider(t, (*provider)(nil)).Lookup(t.Context(), queries, func(i int, result providers.Result) { results[i] = result })
	for _, result := range results {
		expectError(t, result.Err, "panic: ")
	}
}

func TestAProviderThatOffersNothingFailsCleanly(t *testing.T) {
	b := openProvider(t, emptyProvider{})
	_, routes := b.Routes()
	_, balancers := b.LoadBalancers()
	expect(t, false, routes || balancers)
	expectError(t, b.lookUp(t.Context(), queryFor("a")).Err, "neither Instances nor InstancesV2")
	expectError(t, b.BeginTerm(t.Context()), "panic: ")
}

func TestAProviderIsInitialisedOnlyForATermAndStoppedWithIt(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	seen := map[*hostedProvider]bool{}
	for term := range 2 {
		expect(t, term, len(s.terms))
		ctx, end := context.WithCancel(t.Context())
		expectError(t, b.BeginTerm(ctx), "")
		seen[b.current()] = true
		end()
		<-s.terms[term]
	}
	expect(t, 2, len(seen))
}

func TestRoutes(t *testing.T) {
	s := newSky()
	b, shard := open(t, s, false)
	routes, _ := b.Routes()
	destination, node := netip.MustParsePrefix("10.244.1.0/24"), &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid"}}
	expectError(t, routes.Create(t.Context(), "sky", destination, providers.Target{Node: node}, direct), "")
	tables, err := routes.Tables(t.Context())
	expectError(t, err, "")
	want := providers.Route{ID: "kubernetes-uid", Destination: destination, Node: "a", ClusterMachine: true}
	expect(t, fmt.Sprint([]providers.Route{want}), fmt.Sprint(tables[0].Routes))

	shard.RefuseWrites(errors.New("fenced"))
	expectError(t, routes.Delete(t.Context(), "sky", want, direct), "fenced")
	expect(t, 1, len(s.routes))
	shard.RefuseWrites(nil)
	expectError(t, routes.Delete(t.Context(), "sky", want, direct), "")
	expect(t, 0, len(s.routes))
}

func TestLoadBalancers(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	balancers, _ := b.LoadBalancers()
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	target := func(name string) []providers.Target {
		return []providers.Target{{Node: queryFor(name).Node, ID: queryFor(name).ID}}
	}
	targets := providers.Targets{Owned: target("a")}

	expectError(t, balancers.UpdateTargets(t.Context(), service, targets, direct), "")
	_, err := balancers.Ensure(t.Context(), service, targets, func(string, func() error) error { return nil })
	expectError(t, err, "")
	expect(t, 0, len(s.targets))
	status, err := balancers.Ensure(t.Context(), service, targets, direct)
	expectError(t, err, "")
	expect(t, "192.0.2.1 [a]", status.Ingress[0].IP+" "+s.targets["web"])

	t.Log("An undecided Node blocks the update until the provider reports its machine as absent.")
	targets = providers.Targets{Owned: target("b"), Undecided: target("a")}
	expectError(t, balancers.UpdateTargets(t.Context(), service, targets, direct), "Node a, which may be a target")
	b.lookUp(t.Context(), queryFor("a"))
	expectError(t, balancers.UpdateTargets(t.Context(), service, targets, direct), "")
	expect(t, "[b]", s.targets["web"])
	expectError(t, balancers.Delete(t.Context(), service, direct), "")
	expect(t, 0, len(s.targets))

	_, err = balancers.Ensure(t.Context(), &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: "empty"}}, targets, direct)
	expectError(t, err, "neither an answer nor an error")
	s.failWith(func(string) error { return cloudprovider.ImplementedElsewhere })
	status, err = balancers.Ensure(t.Context(), service, targets, direct)
	expectError(t, errors.Join(err, balancers.Delete(t.Context(), service, direct)), "")
	expect(t, &service.Status.LoadBalancer, status)
}
