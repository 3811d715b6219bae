package nsx

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

const (
	staticRoutes = nsxdouble.Gateway + "/static-routes"
	stateQuery   = "GET /policy/api/v1/infra/realized-state/realized-entities"
)

func (f *fixture) createRoute(ctx context.Context, n int) error {
	return f.routes.Create(ctx, "t1", netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", n)), nodes(n)[0], direct)
}

func (f *fixture) table() []providers.Route {
	f.Helper()
	tables, err := f.routes.Tables(f.Context())
	f.must(err)
	return tables[0].Routes
}

// states returns "good", "pending" or the failure of each route.
func (f *fixture) states() (states []string) {
	f.Helper()
	for _, route := range f.table() {
		switch {
		case route.Failure != nil:
			states = append(states, route.Failure.Error())
		case route.Pending:
			states = append(states, "pending")
		default:
			states = append(states, "good")
		}
	}
	return states
}

func (f *fixture) evidence() (lines []string) {
	f.Helper()
	for _, r := range f.table() {
		lines = append(lines, fmt.Sprintf("%s tagged=%t nameOnly=%t %q %q %s", r.Destination, r.Tagged, r.NameOnly, r.Node, r.NodeUID, r.Addresses))
	}
	return lines
}

func stockRouteTags(cluster string) string {
	return `"tags":[{"scope":"vsphere.k8s.io/cluster-name","tag":"` + cluster + `"},{"scope":"vsphere.k8s.io/node-name","tag":"node-1"},{"scope":"team","tag":"a"}]`
}

func TestRoutesHaveTheStockFormAndCarryTheirEvidence(t *testing.T) {
	f := newFixture(t)
	f.Put(staticRoutes+"/operators", `{"network":"10.244.8.0/24","next_hops":[{"ip_address":"10.0.0.8"}]}`)
	f.Put(staticRoutes+"/others", `{"network":"10.244.9.0/24",`+stockRouteTags("b")+`}`)
	f.Put(staticRoutes+"/stock_10.244.7.0_24", `{"network":"10.244.7.0/24","next_hops":[{"ip_address":"10.0.0.7"}],`+stockRouteTags("kubernetes")+`}`)
	for _, destination := range []string{"10.244.1.0/24", "fd00:1::/64"} {
		f.must(f.routes.Create(t.Context(), "t1", netip.MustParsePrefix(destination), nodes(1)[0], f.apply))
	}
	f.must(f.cluster("cluster-b").createRoute(t.Context(), 2))
	f.expect("routes", f.show(staticRoutes, "id", "display_name", "network", "@next_hops", "#"+clusterNameScope, "#"+nodeNameScope)[3:5],
		"uid-1_10.244.1.0_24 kubernetes_node-1_10.244.1.0/24 10.244.1.0/24 [10.0.0.1] kubernetes node-1",
		"uid-1_fd00:1::_64 kubernetes_node-1_fd00:1::/64 fd00:1::/64 [2001:db8::1] kubernetes node-1")
	f.expect("evidence", f.evidence(),
		`10.244.8.0/24 tagged=false nameOnly=false "" "" [10.0.0.8]`,
		`10.244.9.0/24 tagged=false nameOnly=false "" "" []`,
		`10.244.7.0/24 tagged=false nameOnly=true "node-1" "stock" [10.0.0.7]`,
		`10.244.1.0/24 tagged=true nameOnly=false "node-1" "uid-1" [10.0.0.1]`,
		`fd00:1::/64 tagged=true nameOnly=false "node-1" "uid-1" [2001:db8::1]`,
		`10.244.2.0/24 tagged=false nameOnly=true "node-2" "uid-2" [10.0.0.2]`)

	route := f.table()[4]
	for range 2 {
		f.must(f.routes.Delete(t.Context(), "t1", route, f.apply))
	}
	f.expect("what is left", f.show(staticRoutes, "id")[3:], "uid-1_10.244.1.0_24", "uid-2_10.244.2.0_24")
}

func TestTaggingARouteChangesNothingElseAndItStaysGood(t *testing.T) {
	f := newFixture(t)
	const hops = `[{"ip_address":"10.0.0.1","admin_distance":5}]`
	f.Put(staticRoutes+"/uid-1_10.244.1.0_24", `{"network":"10.244.1.0/24","next_hops":`+hops+`,`+stockRouteTags("kubernetes")+`}`)
	f.expect("states", append(f.states(), f.states()...), "pending", "good")
	f.HoldRealization(true)
	for range 2 {
		f.must(f.routes.Update(t.Context(), "t1", f.table()[0], nodes(1)[0], f.apply))
	}
	f.expect("writes", f.Writes(), "PUT "+staticRoutes+"/uid-1_10.244.1.0_24")
	f.expect("the route", append(f.show(staticRoutes, "next_hops", "#team", "#"+clusterIDScope), f.states()...), hops+" a "+ourID, "good")
}

func TestARouteChangesInPlace(t *testing.T) {
	f := newFixture(t)
	f.must(f.createRoute(t.Context(), 1))
	f.Proxy.ResetCalls()
	f.HoldRealization(true)
	f.client.patience = 200 * time.Millisecond
	f.expectWait(f.routes.Update(t.Context(), "t1", f.table()[0], nodes(2)[0], f.apply))
	f.expect("writes", f.Writes(), "PUT "+staticRoutes+"/uid-1_10.244.1.0_24")
	f.expect("the route", append(f.evidence(), f.states()...), `10.244.1.0/24 tagged=true nameOnly=false "node-2" "uid-2" [10.0.0.2]`, "pending")
}

func TestARouteThatWasJustDeletedCanBeMadeAgain(t *testing.T) {
	f := newFixture(t)
	f.must(f.createRoute(t.Context(), 1))
	route := f.table()[0]
	f.must(f.routes.Delete(t.Context(), "t1", route, f.apply))
	f.must(f.createRoute(t.Context(), 1))
	want := []string{`10.244.1.0/24 tagged=true nameOnly=false "node-1" "uid-1" [10.0.0.1]`, "good"}
	f.expect("after Create", append(f.evidence(), f.states()...), want...)

	route = f.table()[0]
	f.must(f.routes.Delete(t.Context(), "t1", route, f.apply))
	f.must(f.routes.Update(t.Context(), "t1", route, nodes(1)[0], f.apply))
	f.expect("after Update", append(f.evidence(), f.states()...), want...)
}

func TestALateRouteRequestUndoesNothing(t *testing.T) {
	f := newFixture(t)
	deliver := f.holdBack(staticRoutes)
	f.expectError(f.createRoute(t.Context(), 1), "status 504")
	f.must(f.createRoute(t.Context(), 1))
	f.must(f.createRoute(t.Context(), 1))
	f.must(f.routes.Update(t.Context(), "t1", f.table()[0], nodes(2)[0], f.apply))
	deliver()
	f.expect("routes", f.show(staticRoutes, "@next_hops"), "[10.0.0.2]")
}

func TestARouteIsGoodOnlyOnceItIsRealised(t *testing.T) {
	const failed = "NSX could not realise it: no edge cluster"
	f := newFixture(t)
	f.HoldRealization(true)
	f.client.patience = 200 * time.Millisecond
	f.expectWait(f.createRoute(t.Context(), 1))
	f.client.patience = defaultPatience
	f.expect("in this process and a new one", append(f.states(), f.cluster(ourID).states()...), "pending", "pending")

	f.HoldRealization(false)
	f.FailRealization("no edge cluster")
	f.Proxy.Add(faultproxy.Rule{Operation: stateQuery, Count: 1, Fault: faultproxy.Reply(http.StatusInternalServerError, "text/plain", "")})
	f.expect("while the question fails", f.states(), "pending")
	f.expect("in this process and a new one", append(f.states(), f.cluster(ourID).states()...), failed, failed)
	f.expectError(f.routes.Update(t.Context(), "t1", f.table()[0], nodes(1)[0], f.apply), failed)
	f.expectError(f.createRoute(t.Context(), 2), failed)

	broken := f.table()
	f.FailRealization("")
	f.Proxy.ResetCalls()
	f.must(f.routes.Update(t.Context(), "t1", broken[0], nodes(1)[0], f.apply))
	f.expect("the write that makes NSX try again", f.Writes(), "PUT "+staticRoutes+"/uid-1_10.244.1.0_24")
}

func TestListingAsksOnlyAboutRoutesThatAreNewChangedOrLongUnseen(t *testing.T) {
	f := newFixture(t)
	const count = rechecksPerList + 5
	for i := range count {
		f.Put(fmt.Sprint(staticRoutes, "/r", i), `{"network":"10.244.1.0/24",`+stockRouteTags("kubernetes")+`}`)
	}
	var questions []int
	list := func() (bad []string) {
		f.Proxy.ResetCalls()
		states := f.states()
		questions = append(questions, f.Proxy.Count(stateQuery))
		return filter(states, func(state string) bool { return state != "good" })
	}
	list()
	list()
	f.expect("bad routes", list())
	f.Put(staticRoutes+"/r0", `{"display_name":"edited"}`)
	f.expect("bad routes", list(), "pending")
	list()

	f.clock.Step(recheckAfter)
	f.FailRealization("the edge has died")
	list()
	if bad := list(); len(bad) != count {
		t.Errorf("%d routes have failed, want %d", len(bad), count)
	}
	f.expect("questions", []string{fmt.Sprint(questions)}, fmt.Sprint([]int{count, count, 0, 1, 1, rechecksPerList, count}))
}

func TestAHangingCallDelaysNoOtherRoute(t *testing.T) {
	f := newFixture(t)
	f.hang(writeTo("uid-1_"), func(ctx context.Context) { _ = f.createRoute(ctx, 1) })
	f.must(f.createRoute(t.Context(), 2))
	f.Put(staticRoutes+"/silent", `{"network":"10.244.3.0/24",`+stockRouteTags("kubernetes")+`}`)
	f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang(), Match: func(c faultproxy.Call) bool { return strings.HasSuffix(c.Form.Get("intent_path"), "/silent") }})
	f.client.patience = 200 * time.Millisecond
	f.expect("states", f.states(), "pending", "good")
}
