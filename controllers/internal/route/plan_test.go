package route

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/property"
)

var cidr = netip.MustParsePrefix

func node(name string, relation sharding.Relation, state providers.State, podCIDRs ...string) nodestate.Status {
	spec := cluster.NodeSpec{Name: name, ProviderID: "sky://" + name, PodCIDRs: podCIDRs, Addresses: []v1.NodeAddress{{Address: "10.0.0.1"}}}
	object := spec.Node()
	object.UID = types.UID("uid-" + name)
	if name != "own" {
		object.Status.Addresses[0].Address = "10.0.1.1"
	}
	return nodestate.Status{
		Node:        object,
		Ownership:   sharding.Ownership{Relation: relation, ID: name},
		Observation: nodestate.Observation{Result: providers.Result{State: state}},
		Inherited:   true,
	}
}

func planFor(statuses []nodestate.Status, tables ...[]providers.Route) plan {
	var all []providers.RouteTable
	for i, routes := range tables {
		all = append(all, providers.RouteTable{ID: fmt.Sprint("table-", i), Routes: routes})
	}
	return newWorld(providertest.NewCloud("sky").Type(), []netip.Prefix{cidr("10.4.0.0/16"), cidr("fd00::/48")}, statuses).plan(all)
}

func TestWhichUnneededRoutesAreDeleted(t *testing.T) {
	statuses := []nodestate.Status{
		node("own", sharding.Owned, providers.Running, "10.4.1.0/24"),
		node("foreign", sharding.Foreign, providers.Unknown, "10.4.2.0/24"),
		node("undecided", sharding.Candidate, providers.Unknown, "10.4.3.0/24"),
	}
	free, reused := cidr("10.4.9.0/24"), cidr("10.4.2.0/24")
	for name, c := range map[string]struct {
		route   providers.Route
		deleted bool
	}{
		"a blackhole":                               {providers.Route{Destination: free, Blackhole: true}, true},
		"an IPv6 blackhole":                         {providers.Route{Destination: cidr("fd00:0:0:9::/64"), Blackhole: true}, true},
		"to an own Node":                            {providers.Route{Destination: free, Machine: "own"}, true},
		"to a cluster machine, no Node":             {providers.Route{Destination: free, Machine: "x", ClusterMachine: true}, true},
		"tagged, its Node gone":                     {providers.Route{Destination: free, Node: "x", Tagged: true}, true},
		"to a gateway":                              {providers.Route{Destination: free}, false},
		"to a machine of somebody else's":           {providers.Route{Destination: free, Machine: "vpn"}, false},
		"to an undecided Node's machine":            {providers.Route{Destination: free, Machine: "undecided", ClusterMachine: true}, false},
		"tagged, to a foreign Node":                 {providers.Route{Destination: free, Node: "foreign", Tagged: true}, false},
		"a foreign Node's pods, via ours":           {providers.Route{Destination: cidr("10.4.2.0/24"), Machine: "own"}, false},
		"a foreign Node's, stopped":                 {providers.Route{Destination: reused, Machine: "foreign", Blackhole: true, ClusterMachine: true}, false},
		"a foreign Node's, via a stopped appliance": {providers.Route{Destination: reused, Machine: "vpn", Blackhole: true}, false},
		"reused, and leading nowhere":               {providers.Route{Destination: reused, Blackhole: true}, true},
		"reused, to a dead machine of ours":         {providers.Route{Destination: reused, Machine: "x", Blackhole: true, ClusterMachine: true}, true},
		"reused, tagged, its Node gone":             {providers.Route{Destination: reused, Node: "x", Tagged: true}, true},
		"only named, its Node gone":                 {providers.Route{Destination: free, Node: "x", NameOnly: true}, false},
		"only named, for a namesake":                {providers.Route{Destination: free, Node: "own", NodeUID: "other", Addresses: []string{"10.9.9.9"}, NameOnly: true}, false},
		"only named, with our Node's UID":           {providers.Route{Destination: free, Node: "own", NodeUID: "uid-own", NameOnly: true}, true},
		"only named, with our Node's address":       {providers.Route{Destination: free, Node: "x", Addresses: []string{"10.0.0.1"}, NameOnly: true}, true},
		"outside the cluster":                       {providers.Route{Destination: cidr("10.5.0.0/24"), Blackhole: true}, false},
		"wider than a podCIDR":                      {providers.Route{Destination: cidr("10.4.8.0/23"), Machine: "own", Tagged: true}, false},
		"narrower than a podCIDR":                   {providers.Route{Destination: cidr("10.4.9.7/32"), Machine: "own"}, false},
	} {
		if got := planFor(statuses, []providers.Route{c.route}).removals; (len(got) == 1) != c.deleted {
			t.Errorf("%s: removes %+v", name, got)
		}
	}
}

func TestWhatBecomesOfANeededRoute(t *testing.T) {
	const running, stopped, unknown = providers.Running, providers.Stopped, providers.Unknown
	for name, c := range map[string]struct {
		machine  providers.State
		existing *providers.Route
		want     needState
	}{
		"absent":                            {running, nil, toCreate},
		"absent, the cloud unread":          {unknown, nil, toCreate},
		"absent, the machine stopped":       {stopped, nil, suspended},
		"present":                           {running, &providers.Route{Machine: "own"}, met},
		"present by name":                   {running, &providers.Route{Node: "own", Addresses: []string{"10.0.0.1"}}, met},
		"to an address the Node has lost":   {running, &providers.Route{Node: "own", Addresses: []string{"10.0.0.2"}}, toCreate},
		"a predecessor's blackhole":         {running, &providers.Route{Machine: "x", Blackhole: true}, toCreate},
		"own blackhole, running":            {running, &providers.Route{Machine: "own", Blackhole: true}, toCreate},
		"own blackhole, stopped":            {stopped, &providers.Route{Machine: "own", Blackhole: true}, suspended},
		"own blackhole, the cloud unread":   {unknown, &providers.Route{Machine: "own", Blackhole: true}, suspended},
		"not yet in effect":                 {running, &providers.Route{Node: "own", Tagged: true, Pending: true}, pending},
		"in error":                          {running, &providers.Route{Node: "own", Tagged: true, Failure: errors.New("no such hop")}, toCreate},
		"another cluster's, for a namesake": {running, &providers.Route{Node: "own", NodeUID: "other", Addresses: []string{"10.9.9.9"}, NameOnly: true}, obstructed},
		"an older release's":                {running, &providers.Route{Node: "own", Addresses: []string{"10.0.0.1"}, NameOnly: true}, met},
		"an operator's":                     {running, &providers.Route{}, obstructed},
	} {
		var routes []providers.Route
		if c.existing != nil {
			c.existing.Destination = cidr("10.4.1.0/24")
			routes = append(routes, *c.existing)
		}
		p := planFor([]nodestate.Status{node("own", sharding.Owned, c.machine, "10.4.1.0/24")}, routes)
		if len(p.needs) != 1 || p.needs[0].state != c.want || len(p.removals) > 0 {
			t.Errorf("%s: got %+v, want state %v", name, p, c.want)
		}
	}
}

func TestAContestedPodCIDRStaysWithTheNodeThatHasItsRouteAndElseGoesToTheOldest(t *testing.T) {
	const podCIDR = "10.4.1.0/24"
	for name, c := range map[string]struct {
		elder    sharding.Relation
		routedTo string
		want     map[string]needState
		contests int
	}{
		"the elder has the route":        {sharding.Owned, "z-elder", map[string]needState{"z-elder": met, "newcomer": obstructed}, 0},
		"the newcomer has the route":     {sharding.Owned, "newcomer", map[string]needState{"z-elder": obstructed, "newcomer": met}, 0},
		"neither has":                    {sharding.Owned, "", map[string]needState{"z-elder": toCreate, "newcomer": obstructed}, 0},
		"the elder is another's":         {sharding.Foreign, "", map[string]needState{"newcomer": obstructed}, 0},
		"ours has the route, not theirs": {sharding.Foreign, "newcomer", map[string]needState{"newcomer": met}, 1},
	} {
		elder, newcomer := node("z-elder", c.elder, providers.Running, podCIDR), node("newcomer", sharding.Owned, providers.Running, podCIDR)
		newcomer.Node.CreationTimestamp = metav1.NewTime(elder.Node.CreationTimestamp.Add(time.Hour))
		var routes []providers.Route
		if c.routedTo != "" {
			routes = append(routes, providers.Route{Destination: cidr(podCIDR), Machine: c.routedTo})
		}
		p := planFor([]nodestate.Status{elder, newcomer}, routes)
		got := map[string]needState{}
		for _, n := range p.needs {
			got[n.target.Node.Name] = n.state
		}
		if diff := cmp.Diff(c.want, got); diff != "" || len(p.removals) > 0 || len(p.contests) != c.contests {
			t.Errorf("%s: removals %v, contests %v, %s", name, p.removals, p.contests, diff)
		}
	}
}

func TestEveryTableNeedsEveryOwnPodCIDR(t *testing.T) {
	p := planFor([]nodestate.Status{
		node("own", sharding.Owned, providers.Running, "10.4.1.0/24", "fd00:0:0:1::/64"),
		node("no-cidr", sharding.Owned, providers.Running),
		node("foreign", sharding.Foreign, providers.Unknown, "10.4.2.0/24"),
	}, nil, nil)
	var got []string
	for _, n := range p.needs {
		got = append(got, fmt.Sprint(n.table, " ", n.destination, " ", n.target.ID))
	}
	want := []string{"table-0 10.4.1.0/24 own", "table-0 fd00:0:0:1::/64 own", "table-1 10.4.1.0/24 own", "table-1 fd00:0:0:1::/64 own"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPropertyNoPlanTouchesWhatCarriesAnothersPods(t *testing.T) {
	deletions := 0
	property.Check(t, func(t *rapid.T) {
		subnet := func(bits int) netip.Prefix {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 4, rapid.ByteRange(0, 5).Draw(t, "subnet"), 0}), bits).Masked()
		}
		var statuses []nodestate.Status
		var theirs []netip.Prefix
		var theirMachines []string
		for _, name := range []string{"a", "b", "c"} {
			relation, pods := sharding.Relation(rapid.IntRange(0, 3).Draw(t, "relation")), subnet(24)
			statuses = append(statuses, node(name, relation, providers.Running, pods.String()))
			if relation != sharding.Owned {
				theirs = append(theirs, pods)
				theirMachines = append(theirMachines, name)
			}
		}
		route := providers.Route{
			Destination: subnet(rapid.SampledFrom([]int{24, 24, 8, 16, 23, 25}).Draw(t, "bits")),
			Machine:     rapid.SampledFrom([]string{"", "a", "b", "x"}).Draw(t, "machine"),
			Tagged:      rapid.Bool().Draw(t, "tagged"), Blackhole: rapid.Bool().Draw(t, "blackhole"), ClusterMachine: rapid.Bool().Draw(t, "cluster"),
		}
		p := planFor(statuses, []providers.Route{route})
		replaced := slices.ContainsFunc(p.needs, func(n need) bool { return n.state == toCreate && n.existing != nil })
		if len(p.removals) > 0 || replaced {
			deletions++
			mayCarryTheirs := slices.ContainsFunc(theirs, route.Destination.Overlaps) && !route.Blackhole && !route.Tagged
			if mayCarryTheirs || slices.Contains(theirMachines, route.Machine) || route.Destination.Bits() < 24 {
				t.Fatalf("deletes %+v beside %v", route, theirs)
			}
		}
	})
	if deletions == 0 {
		t.Error("no case deleted a route")
	}
}
