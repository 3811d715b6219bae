package nsx

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

const staticRoutes = nsxdouble.Gateway + "/static-routes"

func TestRoutesHaveTheStockFormAndCarryTheirEvidence(t *testing.T) {
	f := newFixture(t)
	f.Put(staticRoutes+"/operators", `{"network":"10.244.8.0/24","next_hops":[{"ip_address":"10.0.0.8"}]}`)
	f.Put(staticRoutes+"/others", `{"network":"10.244.9.0/24","tags":[{"scope":"vsphere.k8s.io/cluster-name","tag":"b"},{"scope":"vsphere.k8s.io/node-name","tag":"node-1"}]}`)
	for _, destination := range []string{"10.244.1.0/24", "fd00:1::/64"} {
		f.must(f.routes.Create(t.Context(), "t1", netip.MustParsePrefix(destination), nodes(1)[0], f.apply))
	}
	f.expect("routes", f.show(staticRoutes, "id", "display_name", "network", "@next_hops", "#"+clusterNameScope, "#"+nodeNameScope)[2:],
		"uid-1_10.244.1.0_24 kubernetes_node-1_10.244.1.0/24 10.244.1.0/24 [10.0.0.1] kubernetes node-1",
		"uid-1_fd00:1::_64 kubernetes_node-1_fd00:1::/64 fd00:1::/64 [2001:db8::1] kubernetes node-1")

	tables, err := f.routes.Tables(t.Context())
	f.must(err)
	var evidence []string
	for _, route := range tables[0].Routes {
		evidence = append(evidence, fmt.Sprintf("%s %t %q %s", route.Destination, route.Tagged, route.Node, route.Addresses))
	}
	f.expect("evidence", evidence, `10.244.8.0/24 false "" [10.0.0.8]`, `10.244.9.0/24 false "" []`,
		`10.244.1.0/24 true "node-1" [10.0.0.1]`, `fd00:1::/64 true "node-1" [2001:db8::1]`)
	for range 2 {
		f.must(f.routes.Delete(t.Context(), "t1", tables[0].Routes[3], f.apply))
	}
	f.expect("what is left", f.show(staticRoutes, "id"), "operators", "others", "uid-1_10.244.1.0_24")
}

func TestARouteThatNSXCannotRealiseIsTakenBack(t *testing.T) {
	f := newFixture(t)
	f.FailRealization("no edge cluster")
	f.expectError(f.routes.Create(t.Context(), "t1", netip.MustParsePrefix("10.244.1.0/24"), nodes(1)[0], f.apply), "no edge cluster")
	f.expect("routes", f.show(staticRoutes, "id"))
}
