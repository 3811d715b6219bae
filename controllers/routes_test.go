package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// routeTable is a cloud's only table.
type routeTable struct {
	providers.Backend

	mu          sync.Mutex
	routes      map[netip.Prefix]providers.Route
	listFailure error
	deletions   int

	// beforeCreate, if set, runs first in Create, and fails it with its error.
	beforeCreate func(ctx context.Context, node string) error
}

func (t *routeTable) Routes() (providers.Routes, bool) { return t, true }

func (t *routeTable) edit(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (t *routeTable) Tables(context.Context) ([]providers.RouteTable, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return []providers.RouteTable{{ID: "main", Routes: slices.Collect(maps.Values(t.routes))}}, t.listFailure
}

func (t *routeTable) Create(ctx context.Context, _ string, destination netip.Prefix, target providers.Target, _ providers.Apply) error {
	if t.beforeCreate != nil {
		if err := t.beforeCreate(ctx, target.Node.Name); err != nil {
			return err
		}
	}
	t.edit(func() { t.routes[destination] = providers.Route{Destination: destination, Machine: target.ID} })
	return nil
}

func (t *routeTable) Delete(_ context.Context, _ string, route providers.Route, _ providers.Apply) error {
	t.edit(func() {
		t.deletions++
		delete(t.routes, route.Destination)
	})
	return nil
}

// updatableTable can change a route in place, which also tags it.
type updatableTable struct{ *routeTable }

func (t updatableTable) Routes() (providers.Routes, bool) { return t, true }

func (t updatableTable) Update(_ context.Context, _ string, route providers.Route, target providers.Target, _ providers.Apply) error {
	t.edit(func() {
		t.routes[route.Destination] = providers.Route{Destination: route.Destination, Node: target.Node.Name, Tagged: true}
	})
	return nil
}

type routeFixture struct {
	*fixture
	table *routeTable
}

func newRouteFixture(t *testing.T) *routeFixture {
	r := &routeFixture{fixture: newFixture(t)}
	r.table = &routeTable{Backend: r.config.Backend, routes: map[netip.Prefix]providers.Route{}}
	r.config.Backend = r.table
	r.config.Route = true
	r.config.RouteResync = time.Hour
	r.config.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("10.4.0.0/16")}
	return r
}

func podCIDR(n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf("10.4.%d.0/24", n)) }

func (r *routeFixture) joinWith(name string, subnet int) {
	r.boot(name, "10.0.0.1")
	r.register(cluster.NodeSpec{Name: name, ProviderID: r.cloud.ProviderID(name), Uninitialized: true, PodCIDRs: []string{podCIDR(subnet).String()}})
}

func (r *routeFixture) awaitRouted(name string, want bool) {
	r.Helper()
	r.await(name, fmt.Sprint("routed: ", want), func(n *v1.Node) bool {
		return slices.ContainsFunc(n.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeNetworkUnavailable && (c.Status == v1.ConditionFalse) == want
		})
	})
}

// awaitRoute passes the zero Route if there is none.
func (r *routeFixture) awaitRoute(subnet int, holds func(providers.Route) bool) {
	r.Helper()
	cluster.Eventually(r, fmt.Sprint("the route to ", podCIDR(subnet)), func(context.Context) (err error) {
		r.table.edit(func() {
			if route := r.table.routes[podCIDR(subnet)]; !holds(route) {
				err = fmt.Errorf("it is %+v", route)
			}
		})
		return err
	})
}

func TestARouteThatHangsHoldsUpNoOtherAndItsNodeIsNotRouted(t *testing.T) {
	r := newRouteFixture(t)
	hanging := make(chan struct{})
	r.table.beforeCreate = func(ctx context.Context, node string) error {
		if node == "stuck" {
			close(hanging)
			<-ctx.Done()
		}
		return ctx.Err()
	}
	r.start()
	r.joinWith("stuck", 1)
	<-hanging
	r.joinWith("other", 2)
	r.awaitRouted("other", true)
	r.awaitRouted("stuck", false)
}

func TestARouteCountsOnlyOnceItIsInEffect(t *testing.T) {
	r := newRouteFixture(t)
	route := providers.Route{Destination: podCIDR(1), Machine: "a", Pending: true}
	r.table.routes[route.Destination] = route
	r.joinWith("a", 1)
	r.start()
	r.awaitRouted("a", false)
	route.Pending = false
	r.table.edit(func() { r.table.routes[route.Destination] = route })
	r.awaitRouted("a", true)
}

func TestRoutesThatCannotBeListedAreReportedAndUnrouteOnlyNewNodes(t *testing.T) {
	r := newRouteFixture(t)
	r.start()
	r.joinWith("old", 1)
	r.awaitRouted("old", true)

	r.table.edit(func() { r.table.listFailure = errors.New("no table has the tag") })
	r.joinWith("new", 2)
	r.awaitEventOf("Node", "new", "FailedToCreateRoute", "no table has the tag")
	r.awaitProblems("FailedToCreateRoute node/new", "FailedToListRoutes routes")
	r.awaitRouted("new", false)
	r.awaitRouted("old", true)

	r.table.edit(func() { r.table.listFailure = nil })
	r.awaitRouted("new", true)
	r.awaitProblems()
}

func TestALateDeletionIsMendedLongBeforeTheResync(t *testing.T) {
	r := newRouteFixture(t)
	r.start()
	r.joinWith("a", 1)
	r.awaitRouted("a", true)
	r.table.edit(func() { clear(r.table.routes) })
	r.awaitRoute(1, func(route providers.Route) bool { return route.Machine == "a" })
}

func TestADeadNodesRouteGoesThoughAnotherProvidersNodeHasItsPodCIDR(t *testing.T) {
	r := newRouteFixture(t)
	r.table.routes[podCIDR(1)] = providers.Route{Destination: podCIDR(1), Machine: "dead", ClusterMachine: true, Blackhole: true}
	r.table.routes[podCIDR(2)] = providers.Route{Destination: podCIDR(2), Machine: "appliance", Blackhole: true}
	for subnet, name := range []string{1: "heir", 2: "behind-appliance"} {
		if name != "" {
			r.register(cluster.NodeSpec{Name: name, ProviderID: "sea://" + name, PodCIDRs: []string{podCIDR(subnet).String()}})
		}
	}
	r.start()
	r.awaitRoute(1, func(route providers.Route) bool { return route.Machine == "" })
	r.awaitProblems("UnprovenOrphan orphan-route/10.4.2.0/24 in main")
}

func TestANewcomerWithTheSamePodCIDRIsToldAndTakesNothing(t *testing.T) {
	r := newRouteFixture(t)
	r.start()
	r.joinWith("z-elder", 1)
	r.awaitRouted("z-elder", true)
	r.joinWith("newcomer", 1)
	r.awaitEventOf("Node", "newcomer", "FailedToCreateRoute", "z-elder")
	r.awaitRouted("newcomer", false)
	r.awaitRoute(1, func(route providers.Route) bool { return route.Machine == "z-elder" })

	r.must(r.cluster.Client.CoreV1().Nodes().Delete(t.Context(), "z-elder", metav1.DeleteOptions{}))
	r.awaitRouted("newcomer", true)
}

func TestRoutesAreTaggedAndRepairedInPlace(t *testing.T) {
	r := newRouteFixture(t)
	r.config.Backend = updatableTable{r.table}
	r.table.routes[podCIDR(1)] = providers.Route{Destination: podCIDR(1), Node: "old", Addresses: []string{"10.0.0.1"}, NameOnly: true}
	r.table.routes[podCIDR(2)] = providers.Route{Destination: podCIDR(2), Node: "broken", Tagged: true, Failure: errors.New("no such hop")}
	r.joinWith("old", 1)
	r.joinWith("broken", 2)
	r.start()
	for _, subnet := range []int{1, 2} {
		r.awaitRoute(subnet, func(route providers.Route) bool { return route.Tagged && route.Failure == nil })
	}
	r.awaitRouted("broken", true)
	r.table.edit(func() {
		if r.table.deletions > 0 {
			t.Errorf("%d routes were deleted", r.table.deletions)
		}
	})
}

func TestAWaitForAPodCIDRIsReported(t *testing.T) {
	r := newRouteFixture(t)
	r.skip(time.Hour)
	r.start()
	r.join("a")
	r.awaitEventOf("Node", "a", "WaitingForPodCIDR", "--allocate-node-cidrs")
}
