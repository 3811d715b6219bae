package nsx

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/api"
)

func (f *fixture) expectWait(err error) {
	f.Helper()
	if !errors.As(err, new(*api.RetryError)) {
		f.Errorf("got %v, want a RetryError", err)
	}
}

// demanding returns a Service that needs an object of every kind.
func demanding() *v1.Service {
	service := newService("web")
	service.Spec.LoadBalancerSourceRanges, service.Spec.SessionAffinity = []string{"10.0.0.0/8"}, v1.ServiceAffinityClientIP
	return service
}

func (f *fixture) allCounts() []string {
	return append(f.counts(), fmt.Sprint(len(f.List(groups.path)), len(f.List(persistences.path))))
}

var everyCollection = []string{publicAllocations, lbServices.path, groups.path, persistences.path, monitors.path, pools.path, virtualServers.path}

func TestALateCreationMakesNoSecondObject(t *testing.T) {
	t.Parallel()
	for _, collection := range everyCollection {
		f, service := newFixture(t), demanding()
		deliver := f.holdBack(collection)
		f.ensureFails(service, "status 504")
		standby := f.cluster(ourID)
		address := standby.ensure(service, owning(1))
		deliver()
		f.expect("after a late write to "+collection, f.allCounts(), "[1 2 2 1 1 0]", "1 1")
		service.Spec.Ports = append(service.Spec.Ports, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: 443, NodePort: 30443})
		f.expect("the address", []string{standby.ensure(service, owning(1))}, address)
	}
}

func TestACreationThatOutlivesItsServiceIsSwept(t *testing.T) {
	t.Parallel()
	for _, collection := range everyCollection {
		f, service := newFixture(t), demanding()
		deliver := f.holdBack(collection)
		f.ensureFails(service, "status 504")
		f.delete(service)
		deliver()
		listed, err := f.balancers.List(t.Context())
		f.must(err)
		for _, lb := range listed {
			if lb.Proven {
				f.delete(orphan(lb.Service.Name))
			}
		}
		f.expect("after a late write to "+collection, f.allCounts(), nothing, "0 0")
	}
}

func TestALateDeletionIsMended(t *testing.T) {
	t.Parallel()
	for _, collection := range everyCollection {
		f, service := newFixture(t), demanding()
		f.ensure(service, owning(1))
		deliver := f.holdBack(collection)
		f.expectError(f.balancers.Delete(t.Context(), service, f.apply), "status 504")
		address := f.ensure(service, owning(1))
		deliver()
		f.expect("the address", []string{f.ensure(service, owning(1))}, address)
		f.delete(service)
		f.expect("after a late deletion in "+collection, f.allCounts(), nothing, "0 0")
	}
}

func TestSurplusObjectsGoAndThoseInUseStay(t *testing.T) {
	f, service := newFixture(t), webService()
	address := f.ensure(service, owning(1))
	var want []string
	for _, collection := range []string{publicAllocations, monitors.path, pools.path} {
		used := f.List(collection)[0]
		want = append(want, used.Text("id"))
		for _, id := range []string{"a", "z"} { // They are listed before and after the one in use.
			f.Put(collection+"/"+id, `{"resource_type":"LBTcpMonitorProfile","tags":`+used.Text("tags")+`}`)
		}
	}
	f.expect("the address", []string{f.ensure(service, owning(1))}, address)
	f.expect("what is left", append(append(f.show(publicAllocations, "id"), f.show(monitors.path, "id")...), f.show(pools.path, "id")...), want...)
}

func TestALateAddressRequestOfAnOlderReleaseBlocksNothing(t *testing.T) {
	f := newFixture(t)
	service := webService(f.seedAsTheStockCPI("stock", "kubernetes", untilServer))
	surplus := f.seedAsTheStockCPI("late", "kubernetes", untilAllocation)
	service.Spec.Ports = newService("web").Spec.Ports
	f.ensure(service, owning(1))
	f.expect("servers", f.show(virtualServers.path, "ip_address"), "198.51.100.1", "198.51.100.1")
	f.expect("the inventory", f.inventory(), "shop/web true [198.51.100.1]", "shop/web false ["+surplus+"]")
}

func TestWhatWasJustDeletedCanBeMadeAgain(t *testing.T) {
	f, service := newFixture(t), demanding()
	for range 3 {
		f.ensure(service, owning(1))
		f.expect("objects", f.allCounts(), "[1 2 2 1 1 0]", "1 1")
		f.delete(service)
		f.expect("what is left", f.allCounts(), nothing, "0 0")
	}
}

func TestAServiceKeepsItsAddressWhenItsAllocationIsGone(t *testing.T) {
	f, first, service := newFixture(t), newService("first"), webService()
	f.ensure(first, owning(1))
	address := f.ensure(service, owning(1))
	f.delete(first) // A new allocation would get its address.
	f.Remove(f.List(publicAllocations)[0].Text("path"))
	f.expect("the address", []string{f.ensure(service, owning(1))}, address)
	f.expect("allocations", f.show(publicAllocations, "allocation_ip"), address)

	t.Log("So it does if somebody else has taken the address, and it says so.")
	f.Remove(f.List(publicAllocations)[0].Text("path"))
	f.Put(publicAllocations+"/thief", `{"allocation_ip":"`+address+`"}`)
	service.Spec.Ports[0].NodePort = 31080
	f.expect("the status", f.ensureFails(service, "allocating "+address), address)
	f.expect("servers", f.show(virtualServers.path, "ip_address", "default_pool_member_ports"), address+` ["31080"]`)
	f.expect("allocations", f.show(publicAllocations, "id"), "thief")
}

func TestALoadBalancerThatIsGoneComesBackAtItsAddress(t *testing.T) {
	f := newFixture(t)
	f.expect("the address", []string{f.ensure(webService("198.51.100.77"), owning(1))}, "198.51.100.77")

	f = newFixture(t)
	service := webService(f.seedAsTheStockCPI("stock", "kubernetes", untilAllocation))
	f.ensure(service, owning(1))
	f.expect("allocations", f.show(publicAllocations, "id"), "stock")
	f.delete(orphan("web"))
	f.expect("allocations", f.show(publicAllocations, "id"))
}

func TestAnAllocationInErrorThatHasItsAddressIsUsed(t *testing.T) {
	f := newFixture(t)
	f.FailRealization("one edge is down")
	f.expect("the address", []string{f.ensure(webService(), owning(1))}, "198.51.100.1")
}

func TestASlowAllocationIsAWaitAndIsNotRepeated(t *testing.T) {
	f, service := newFixture(t), webService()
	f.HoldRealization(true)
	f.client.patience = 10 * time.Millisecond
	for range 2 {
		_, err := f.balancers.Ensure(t.Context(), service, owning(1), f.apply)
		f.expectWait(err)
	}
	f.HoldRealization(false)
	f.client.patience = defaultPatience
	f.ensure(service, owning(1))
	f.expect("objects", f.counts(), "[1 1 1 1 1 0]")
}

func TestLoadBalancerIPIsHonouredOrRefused(t *testing.T) {
	f, service, rival := newFixture(t), webService(), newService("rival")
	service.Spec.LoadBalancerIP, rival.Spec.LoadBalancerIP = " 198.51.100.50", "198.51.100.50"
	f.expect("the address", []string{f.ensure(service, owning(1))}, "198.51.100.50")
	for range 2 {
		f.expect("the rival's status", f.ensureFails(rival, "allocating 198.51.100.50 from IP pool pool-1: NSX could not realise it: The pool has no such"))
	}
	f.expect("objects", f.counts(), "[1 1 1 1 1 0]")

	service.Spec.LoadBalancerIP = "198.51.100.51"
	f.expect("the status", f.ensureFails(service, "keeps its address 198.51.100.50"), "198.51.100.50")
	f.delete(service)
	f.expect("the rival's address", []string{f.ensure(rival, owning(1))}, "198.51.100.50")
}
