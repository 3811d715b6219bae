package hosted

import (
	"errors"
	"io"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/fake"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
)

// The stock node controller calls only InstanceMetadata.
func TestMetadataAloneInitialisesANode(t *testing.T) {
	for _, operation := range []string{"exists", "shutdown"} {
		for _, failure := range []error{cloudprovider.NotImplemented, errors.New("not supported")} {
			s := newSky()
			b, _ := open(t, s, false)
			s.failWith(func(called string) error { return map[string]error{operation: failure}[called] })
			result := b.lookUp(t.Context(), s.launch("a"))
			expectError(t, errors.Join(result.Err, result.Machine.Incomplete), "")
			expect(t, addresses, result.Machine.Addresses)
		}
	}
}

func TestWithoutInstanceExistsNoOwnedNodeIsEverMissing(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	s.failWith(func(called string) error {
		return map[string]error{"exists": cloudprovider.NotImplemented, "metadata": cloudprovider.InstanceNotFound}[called]
	})
	query := queryFor("a")
	expect(t, providers.NotFound, b.lookUp(t.Context(), query).State)
	query.Scope = "hosted/test"
	expect(t, providers.Unknown, b.lookUp(t.Context(), query).State)
}

func TestAMissNeitherDrainsNorFillsALoadBalancer(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	balancers, _ := b.LoadBalancers()
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	target := func(name string, missing bool) providers.Target {
		query := queryFor(name)
		query.Node.UID = types.UID(name)
		return providers.Target{Node: query.Node, ID: query.ID, Missing: missing}
	}
	_, err := balancers.Ensure(t.Context(), service, providers.Targets{Owned: []providers.Target{target("a", false), target("b", false)}}, direct)
	expectError(t, err, "")

	b.lookUp(t.Context(), queryFor("a"))
	err = balancers.UpdateTargets(t.Context(), service, providers.Targets{Undecided: []providers.Target{target("a", false)}}, direct)
	expectError(t, err, "has found no machine")
	expect(t, "[a b]", s.targets["web"])

	targets := providers.Targets{Owned: []providers.Target{target("a", false)}, Undecided: []providers.Target{target("b", true), target("forged", true)}}
	expectError(t, balancers.UpdateTargets(t.Context(), service, targets, direct), "")
	expect(t, "[a b]", s.targets["web"])
}

func TestAFatalErrorInACallFailsOnlyThatCall(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	balancers, _ := b.LoadBalancers()
	query := s.launch("a")
	s.failWith(func(string) error {
		klog.Exit("giving up")
		return nil
	})
	expectError(t, b.lookUp(t.Context(), query).Err, "fatal error")
	expectError(t, balancers.Delete(t.Context(), &v1.Service{}, direct), "fatal error")
	s.failWith(nil)
	expect(t, providers.Running, b.lookUp(t.Context(), query).State)

	_, err := Type("sky", func(io.Reader) (cloudprovider.Interface, error) {
		klog.Fatal("no credentials")
		return nil, nil
	}, "sky").New(t.Context(), providertest.NewOptions(t, "").Options)
	expectError(t, err, "fatal error")
}

func TestAFatalErrorOnTheProvidersOwnGoroutineAsksForANewProvider(t *testing.T) {
	s := newSky()
	b, _ := open(t, s, false)
	other := openProvider(t, &fake.Cloud{})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		klog.Exit("the provider's controller gives up")
	}()
	<-ended

	b.Probe(t.Context(), func(endpoint providers.Endpoint) { expect(t, true, errors.Is(endpoint.Err, providers.ErrTryAgain)) })
	expectError(t, b.lookUp(t.Context(), s.launch("a")).Err, "fatal error")
	expectError(t, other.usable(), "")
}
