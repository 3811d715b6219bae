package nsx

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

// The stock CPI and release 0.1.0 create a Service's objects in this order.
const (
	untilMonitor = iota
	untilPool
	untilAllocation
	untilServer
)

// seedAsTheStockCPI writes the objects of shop/web as the CPI makes them and NSX
// completes them, all with one ID. It returns their address.
func (f *fixture) seedAsTheStockCPI(id, cluster string, until int) (address string) {
	tags := func(more string) string {
		return `"tags":[{"scope":"cluster","tag":"` + cluster + `"},{"scope":"owner","tag":"vsphere-cloud-controller-manager"},` +
			`{"scope":"service","tag":"shop/web"}` + more + `]`
	}
	const port = `,{"scope":"port","tag":"TCP/80"}`
	f.Put("/infra/lb-monitor-profiles/"+id, `{"resource_type":"LBTcpMonitorProfile","monitor_port":30080,"interval":5,`+tags(port)+`}`)
	if until < untilPool {
		return ""
	}
	f.Put("/infra/lb-pools/"+id, `{"algorithm":"IP_HASH","snat_translation":{"type":"LBSnatIpPool","ip_addresses":[]},`+
		`"active_monitor_paths":["/infra/lb-monitor-profiles/`+id+`"],`+
		`"members":[{"admin_state":"ENABLED","display_name":"kubernetes:node-1","ip_address":"10.0.0.1","weight":3}],`+tags(port)+`}`)
	if until < untilAllocation {
		return ""
	}
	allocation := publicAllocations + "/" + id
	f.Put(allocation, `{`+tags("")+`}`)
	_, err := f.client.realization(f.Context(), allocation)
	f.must(err)
	if until < untilServer {
		return f.Address(allocation)
	}
	f.Put("/infra/lb-services/stock", `{"connectivity_path":"/infra/tier-1s/t1",`+
		`"tags":[{"scope":"cluster","tag":"kubernetes"},{"scope":"owner","tag":"vsphere-cloud-controller-manager"}]}`)
	f.Put("/infra/lb-virtual-servers/"+id, `{"enabled":true,"ip_address":"`+f.Address(allocation)+`","ports":["80"],"default_pool_member_ports":["30080"],`+
		`"pool_path":"/infra/lb-pools/`+id+`","lb_service_path":"/infra/lb-services/stock","application_profile_path":"/infra/lb-app-profiles/fast-tcp",`+
		tags(port+`,{"scope":"ippoolid","tag":"pool-1"},{"scope":"lbclass","tag":"default"}`)+`}`)
	return f.Address(allocation)
}

func TestTheStockCPIsObjectsAreAdoptedByAddressAndOthersLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.seedAsTheStockCPI("a", "other", untilServer)
	twins := f.seedAsTheStockCPI("b", "kubernetes", untilServer)
	address := f.seedAsTheStockCPI("ours", "kubernetes", untilServer) // It is on the second page.
	service := webService(address)
	for want, asked := range map[bool]*v1.Service{true: service, false: webService()} {
		if exists, err := f.balancers.Exists(t.Context(), asked); err != nil || exists != want {
			t.Errorf("with the status %v, Exists gives %t, %v", asked.Status, exists, err)
		}
	}
	f.expect("before", f.inventory(), fmt.Sprintf("shop/web false [%s %s]", twins, address))

	f.expect("the address", []string{f.ensure(service, owning(1)), f.ensure(service, owning(1))}, address, address)
	f.expect("writes", f.Writes(), "PUT /infra/lb-pools/ours", "PUT /infra/lb-monitor-profiles/ours", "PUT /infra/lb-virtual-servers/ours")
	f.expect("after", f.inventory(), "shop/web true ["+address+"]", "shop/web false ["+twins+"]")
	f.expect("the tags that a rollback needs", f.show(virtualServers.path, "id", "#owner", "#cluster", "#service", "#port", "#"+clusterIDScope)[2:],
		"ours vsphere-cloud-controller-manager kubernetes shop/web TCP/80 "+ourID)

	f.ensure(service, owning(1, 2))
	f.expect("the pool", f.show(pools.path, "id", "algorithm", "snat_translation", "members")[2:],
		`ours IP_HASH {"type":"LBSnatIpPool","ip_addresses":[]} [{"admin_state":"ENABLED","display_name":"kubernetes:node-1","ip_address":"10.0.0.1","weight":3},`+
			`{"admin_state":"ENABLED","display_name":"kubernetes:node-2","ip_address":"10.0.0.2"}]`)
	f.delete(orphan("web"))
	f.expect("the others' objects", f.counts(), "[1 2 2 2 2 0]")
	f.expect("the others' addresses", f.show(publicAllocations, "id"), "a", "b")
}

func TestTwoClustersWithTheSameNamesKeepApart(t *testing.T) {
	a := newFixture(t)
	b, first, second := a.cluster("cluster-b"), newService("web"), newService("web")
	addressA := a.ensure(first, owning(1))
	b.expect("what the other finds", b.inventory())
	b.delete(orphan("web"))
	b.must(b.balancers.UpdateTargets(t.Context(), second, owning(2), b.apply))
	b.expect("the other's changes", b.changes)

	addressB := b.ensure(second, owning(2))
	a.expect("addresses", []string{addressA, addressB}, "198.51.100.1", "198.51.100.2")
	a.expect("pools", a.show(pools.path, "#"+clusterIDScope, "@members"),
		"cluster-a [10.0.0.1]", "cluster-a [10.0.0.1]", "cluster-b [10.0.0.2]", "cluster-b [10.0.0.2]")
	a.expect("inventories", append(a.inventory(), b.inventory()...), "shop/web true ["+addressA+"]", "shop/web true ["+addressB+"]")
	b.delete(second)
	a.expect("what is left", a.counts(), "[1 2 2 1 1 0]")

	t.Log("An address that is freed and reused is no proof for the Service that had it.")
	a.clock.Step(time.Hour)
	a.ensure(newService("next"), owning(1))
	a.delete(first)
	a.expect("the reused address", []string{b.ensure(newService("web"), owning(2))}, addressA)
	a.Proxy.ResetCalls()
	a.ensureFails(first, `cluster ID "cluster-b"`)
	a.delete(first)
	a.expect("writes", a.Writes())
}

func TestTheSameAddressOnAnotherGatewayIsNotAdopted(t *testing.T) {
	f := newFixture(t)
	address := f.seedAsTheStockCPI("ours", "kubernetes", untilServer)
	f.seedAsTheStockCPI("twin", "kubernetes", untilServer)
	f.Put("/infra/tier-1s/t2", `{}`)
	f.Put("/infra/lb-services/twin", `{"connectivity_path":"/infra/tier-1s/t2"}`)
	f.Put("/infra/lb-virtual-servers/twin", `{"lb_service_path":"/infra/lb-services/twin","ip_address":"`+address+`"}`)
	service := webService(address)
	f.ensure(service, owning(2))
	f.delete(service)
	f.expect("pools", f.show(pools.path, "id", "@members", "#"+clusterIDScope), "twin [10.0.0.1] ")
}

func TestARestoredClusterAdoptsByAddressAndTheOldOneLetsGo(t *testing.T) {
	old, original := newFixture(t), newService("web")
	original.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
	address := old.ensure(original, owning(1))
	old.clock.Step(time.Hour)
	restored, service := old.cluster("cluster-b"), original.DeepCopy()
	service.UID, service.CreationTimestamp = "restored", metav1.NewTime(old.clock.Now())
	restored.expect("the address", []string{restored.ensure(service, owning(2))}, address)
	restored.expect("inventories", append(restored.inventory(), old.inventory()...), "shop/web true ["+address+"]")

	old.Proxy.ResetCalls()
	old.must(old.balancers.UpdateTargets(t.Context(), original, owning(3), old.apply))
	old.ensureFails(original, "gets no other")
	old.delete(original)
	old.expect("the old cluster's writes", old.Writes())

	restored.delete(orphan("web"))
	restored.expect("what is left", append(restored.counts(), restored.show(groups.path, "id")...), "[1 0 0 0 0 0]")
}

func TestHalfBuiltObjectsWithoutProofBlockNothingAndAreReported(t *testing.T) {
	for until := range untilServer + 1 {
		f, service := newFixture(t), webService()
		leftover := f.seedAsTheStockCPI("half", "kubernetes", until)
		before := f.counts()
		address := f.ensure(service, owning(1))
		f.expect("the inventory", f.inventory(), "shop/web true ["+address+"]", "shop/web false ["+leftover+"]")
		f.delete(service)
		if until < untilServer {
			f.expect("what is left", f.counts(), before...)
		}
		f.expect("writes to the leftovers", filter(f.Writes(), func(write string) bool { return strings.HasSuffix(write, "/half") }))
	}
}

func TestAServiceWithAnAddressGetsNoSecondLoadBalancer(t *testing.T) {
	f := newFixture(t)
	service := webService(f.seedAsTheStockCPI("stock", "prod", untilServer))
	f.expect("the status", f.ensureFails(service, `has the cluster name "prod", but --cluster-name is "kubernetes"`))
	f.expectError(f.balancers.Delete(t.Context(), service, f.apply), `cluster name "prod"`)
	if exists, err := f.balancers.Exists(t.Context(), service); err != nil || !exists {
		t.Errorf("Exists gives %t, %v", exists, err)
	}
	f.shard.Options.ClusterName = "prod"
	f.configure("size: SMALL", "size: SMALL, tags: {owner: me}")
	f.ensureFails(service, `has the owner "vsphere-cloud-controller-manager"`)
	elsewhere := newService("elsewhere")
	elsewhere.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	f.ensureFails(elsewhere, "holds the address lb.example.com")
	f.expect("writes", f.Writes())

	elsewhere.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "203.0.113.9"}}
	f.ensureFails(elsewhere, "holds the address 203.0.113.9")
	f.expect("objects", f.counts(), "[1 1 1 1 1 0]")

	t.Log("The same holds for a load balancer that has the cluster's ID.")
	f.configure()
	f.ensure(service, owning(1))
	f.shard.Options.ClusterName = "renamed"
	f.configure()
	f.expect("the status", f.ensureFails(service, `has the cluster name "prod"`), "198.51.100.1")
}

func TestAnAdoptedLoadBalancerGoesWhereverItsDeletionFails(t *testing.T) {
	t.Parallel()
	for skip, hit := 0, true; hit; skip++ {
		f := newFixture(t)
		service := webService(f.seedAsTheStockCPI("stock", "kubernetes", untilServer))
		rule := f.Proxy.Add(faultproxy.Rule{Skip: skip, Count: 1, Match: writeTo(""), Fault: faultproxy.Reply(http.StatusBadGateway, "text/plain", "")})
		_ = f.balancers.Delete(t.Context(), service, f.apply) // It fails if the rule is hit.
		hit = rule.Hits() > 0
		rule.Remove()
		if len(f.List(virtualServers.path)) == 0 {
			service = orphan("web")
		}
		f.delete(service)
		f.expect(fmt.Sprint("after a failure of write ", skip), f.counts(), nothing)
	}
}

func TestAServiceThatIsNeverEnsuredIsAdoptedWithItsTargets(t *testing.T) {
	f := newFixture(t)
	service := webService(f.seedAsTheStockCPI("stock", "kubernetes", untilServer))
	f.must(f.balancers.UpdateTargets(t.Context(), service, owning(2), f.apply))
	f.expect("pools", f.show(pools.path, "@members"), "[10.0.0.2]")
	f.delete(orphan("web"))
	f.expect("what is left", f.counts(), nothing)
}

func TestAsManyTagsAsTheStockCPITakesStillWork(t *testing.T) {
	f, service := newFixture(t), newService(strings.Repeat("s", 63))
	var configured []string
	for i := range 24 {
		configured = append(configured, fmt.Sprintf("tag%d: x", i))
	}
	f.shard.Options.ClusterName = strings.Repeat("c", 200)
	f.configure("size: SMALL", "size: SMALL, tags: {"+strings.Join(configured, ", ")+"}")
	address := f.ensure(service, owning(1))
	f.expect("the stock tags", f.show(virtualServers.path, "#port", "#ippoolid", "#lbclass", "#tag23"), "TCP/80 pool-1 default x", "UDP/53 pool-1 default x")
	f.expect("the inventory", f.inventory(), "shop/"+service.Name+" true ["+address+"]")
	f.delete(orphan(service.Name))
	f.expect("what is left", f.counts(), nothing)
}

func TestWithoutAClusterIDAServiceStillFindsItsOwn(t *testing.T) {
	f, service := newFixture(t).cluster(""), newService("web")
	address := f.ensure(service.DeepCopy(), owning(1))
	f.expect("the address", []string{f.ensure(service.DeepCopy(), owning(1))}, address)
	f.expect("the inventory", f.inventory(), "shop/web false ["+address+"]")
	f.delete(newService("web"))
	f.expect("after a namesake's deletion", f.counts(), "[1 2 2 1 1 0]")
	f.delete(service)
	f.expect("what is left", f.counts(), nothing)
}

var publicAllocations = allocationsOf(nsxdouble.PublicPool).path
