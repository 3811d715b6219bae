package nsx

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestUndecidedNodesStayAndAreNotAdded(t *testing.T) {
	f, service := newFixture(t), webService()
	f.ensure(service, owning(1, 2, 3, 4, 5))
	undecided := nodes(1, 2, 3, 4, 6)
	undecided[1].Node.Status.Addresses = nil
	undecided[2].Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.9.9.9"}}
	undecided[3].Node.Name = "renamed"
	undecided[3].Node.Status.Addresses[0].Type = v1.NodeInternalIP
	f.must(f.balancers.UpdateTargets(t.Context(), service, providers.Targets{Undecided: undecided}, f.apply))
	f.ensure(service, providers.Targets{Undecided: undecided})
	f.expect("members", f.show(pools.path, "@members"), "[10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4]")
}

func TestANodeChangeCostsTheSameForEachServiceHoweverManyThereAre(t *testing.T) {
	t.Parallel()
	cost := func(count int) (calls, bytes int) {
		f := newFixture(t)
		f.SetPageSize(1000)
		var services []*v1.Service
		for i := range count {
			services = append(services, newService(fmt.Sprint("web-", i)))
			f.ensure(services[i], owning(1, 2, 3))
		}
		f.Proxy.ResetCalls()
		f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
			bytes += len(body)
			return body
		})})
		for _, service := range services {
			f.must(f.balancers.UpdateTargets(t.Context(), service, owning(1, 2, 3, 4), f.apply))
		}
		return f.Proxy.Count() / count, bytes / count
	}
	callsOfOne, bytesOfOne := cost(1)
	calls, bytes := cost(8)
	if callsOfOne != 4 || calls != 4 || bytes != bytesOfOne {
		t.Errorf("each of 8 Services costs %d calls and %d bytes, and a single one %d and %d", calls, bytes, callsOfOne, bytesOfOne)
	}
}

// served returns Services whose load balancers have one Node.
func (f *fixture) served(count int) (services []*v1.Service) {
	for i := range count {
		service := newService(fmt.Sprint("web-", i))
		service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: f.ensure(service, owning(1))}}
		services = append(services, service)
	}
	return services
}

func TestARestartListsThePoolsOnceHoweverManyServicesThereAre(t *testing.T) {
	t.Parallel()
	for members, targets := range map[string]providers.Targets{"[10.0.0.1]": owning(1), "[10.0.0.2 10.0.0.3]": owning(2, 3)} {
		f := newFixture(t)
		f.SetPageSize(1000)
		services := f.served(6)
		restarted := f.cluster(ourID)
		f.Proxy.ResetCalls()
		_, err := restarted.balancers.List(t.Context())
		f.must(err)
		for _, service := range services {
			restarted.ensure(service, targets)
		}
		if listings := f.Proxy.Count("GET /policy/api/v1" + pools.path); listings != 1 {
			t.Errorf("for the members %s, the pools were listed %d times", members, listings)
		}
		f.expect("members", slices.Compact(f.show(pools.path, "@members")), members)
	}
}

func TestAPoolThatHasChangedSinceASharedListingIsReadAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	services := f.served(3)
	restarted := f.cluster(ourID)
	restarted.ensure(services[0], owning(1)) // This makes the shared listing.
	f.must(f.balancers.UpdateTargets(t.Context(), services[2], owning(1, 2), f.apply))

	restarted.ensure(services[2], providers.Targets{Owned: nodes(3), Undecided: nodes(2)})
	if members := f.show(pools.path, "@members"); !slices.Contains(members, "[10.0.0.2 10.0.0.3]") {
		t.Errorf("the member that the listing lacks is lost: %v", members)
	}
}

func TestPoolsThatAnotherLeaderHasMadeFollowTheNodes(t *testing.T) {
	f, service := newFixture(t), webService()
	f.ensure(service, owning(1))
	other := f.cluster(ourID)
	service.Spec.Ports = newService("web").Spec.Ports
	other.ensure(service, owning(1))
	f.must(f.balancers.UpdateTargets(t.Context(), service, owning(2), f.apply))
	f.expect("after a new port", f.show(pools.path, "@members"), "[10.0.0.2]", "[10.0.0.2]")

	other.delete(service)
	other.ensure(service, owning(2))
	f.must(f.balancers.UpdateTargets(t.Context(), service, owning(3), f.apply))
	f.expect("after new pools", f.show(pools.path, "@members"), "[10.0.0.3]", "[10.0.0.3]")
}
