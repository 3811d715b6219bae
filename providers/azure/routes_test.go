package azure

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func execute(_ string, change func() error) error { return change() }

func (f *fixture) routes() *routeTable { return f.backend.(*backend).table }

func (f *fixture) create(node, destination, nextHop string) error {
	spec := cluster.NodeSpec{Name: node, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: nextHop}}}
	return f.routes().Create(f.Context(), "", netip.MustParsePrefix(destination), providers.Target{Node: spec.Node()}, execute)
}

func (f *fixture) writes() (count int) {
	for _, call := range f.shard.Calls() {
		if call.Write {
			count++
		}
	}
	return count
}

func TestChangesShareAWriteAndLoseNothingElse(t *testing.T) {
	f := newFixture(t)
	others := []armdouble.Route{{Name: "tag", Prefix: "AzureCloud"}, {Name: "node-10____1024410024", Prefix: "10.244.10.0/24", NextHop: "10.64.0.10"}}
	for _, r := range others {
		f.AddRoute(r)
	}
	// Holding the turn makes all of them wait.
	table := f.routes()
	table.turn.TryAcquire(1)
	failures := make([]error, 8)
	var creating sync.WaitGroup
	for i := range failures {
		creating.Go(func() { failures[i] = f.create(fmt.Sprint("node-", i), fmt.Sprintf("10.244.%d.0/24", i), "10.64.0.4") })
	}
	for waiting := 0; waiting < len(failures); {
		table.mu.Lock()
		waiting = len(table.waiting)
		table.mu.Unlock()
	}
	table.turn.Release(1)
	creating.Wait()
	if err := errors.Join(failures...); err != nil || f.writes() != 1 {
		t.Fatalf("got %v after %d writes", err, f.writes())
	}

	listed := must(table.Tables(t.Context()))[0].Routes
	one := listed[slices.IndexFunc(listed, func(r providers.Route) bool { return r.Node == "node-1" })]
	if err := table.Delete(t.Context(), "", one, execute); err != nil || one.ID != "node-1____102441024" || !one.NameOnly {
		t.Errorf("deleting %+v gives %v", one, err)
	}
	stored := f.Resources("Microsoft.Network/routeTables")[0].String()
	if routes := f.Routes(); len(routes) != 9 || !slices.Equal(routes[:2], others) || !strings.Contains(stored, "network team") || !strings.Contains(stored, `"disableBgpRoutePropagation":true`) {
		t.Errorf("the table is %s", stored)
	}
}

func TestABadChangeFailsNoOther(t *testing.T) {
	f := newFixture(t)
	add := func(name, prefix string) *edit {
		wanted := route{Name: name}
		wanted.Properties.AddressPrefix = prefix
		return &edit{apply: func(routes []storedRoute) ([]storedRoute, error) { return withRoute(routes, wanted) }}
	}
	good, refused, clashing := add("good", "10.1.0.0/24"), add("-bad", "10.2.0.0/24"), add("clash", "10.1.0.0/24")
	f.routes().writeAll(t.Context(), []*edit{good, refused, clashing})
	if good.err != nil || codeOf(refused.err) != "InvalidResourceName" || clashing.err == nil || len(f.Routes()) != 1 {
		t.Errorf("got %v, %v and %v, and the routes %v", good.err, refused.err, clashing.err, f.Routes())
	}
}

func TestAWriteKeepsWhatAnotherHasAddedMeanwhile(t *testing.T) {
	f := newFixture(t)
	var once sync.Once
	f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.EditRequest(func(request *http.Request, body []byte) []byte {
		if request.Method == http.MethodPut {
			once.Do(func() { f.AddRoute(armdouble.Route{Name: "late", Prefix: "0.0.0.0/0"}) })
		}
		return body
	})})
	if err := f.create(strings.Repeat("n", 100), "fd00:10:244:1::/64", "fd00::4"); err != nil || len(f.Routes()) != 2 {
		t.Errorf("got %v and the routes %v", err, f.Routes())
	}
}

func TestAFullTable(t *testing.T) {
	f := newFixture(t)
	for i := range 400 {
		f.AddRoute(armdouble.Route{Name: fmt.Sprint("r", i), Prefix: fmt.Sprintf("10.%d.%d.0/24", i/200, i%200)})
	}
	if err := f.create("node", "10.244.0.0/24", "10.64.0.4"); !errors.Is(err, providers.ErrTableFull) {
		t.Errorf("got %v", err)
	}
}

func TestARouteLeadsNowhereOnlyIfItsNextHopIsFree(t *testing.T) {
	f := newFixture(t)
	for nextHop, want := range map[string]bool{f.AddVM(armdouble.VM{Group: "another-cluster"}).IP: false, "10.64.99.9": true, "192.0.2.1": false} {
		if got, err := f.routes().LeadsNowhere(t.Context(), "", providers.Route{Addresses: []string{nextHop}}); got != want || err != nil {
			t.Errorf("%s: got %t, %v", nextHop, got, err)
		}
	}
}
