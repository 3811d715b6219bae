package azure

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

var kindsOfVM = map[string]armdouble.VM{"single": {}, "uniform": {Set: "Pool"}, "flexible": {Set: "Flex", Flexible: true}}

func withoutID(vm armdouble.VM) cluster.NodeSpec {
	spec := vm.NodeSpec()
	spec.ProviderID = ""
	return spec
}

func TestContract(t *testing.T) {
	for name, kind := range kindsOfVM {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.SetPageSize(20)
			f.Hasten(1000)
			byName := map[string]armdouble.VM{}
			providertest.Run(t, providertest.Fixture{
				Type: Type(), ConfigPath: writeFile(t, f.Config()), AbsentID: "azure://" + path.Dir(f.AddVM(kind).ID) + "/999999",
				Create: func(testing.TB) (*v1.Node, *v1.Node) {
					vm := f.AddVM(kind)
					byName[vm.NodeName()] = vm
					return vm.NodeSpec().Node(), withoutID(vm).Node()
				},
				Stop:     func(_ testing.TB, node *v1.Node) { f.SetPower(byName[node.Name], "deallocated") },
				Destroy:  func(_ testing.TB, node *v1.Node) { f.Remove(byName[node.Name].ID) },
				CutOff:   func(testing.TB) func() { return f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()}).Remove },
				Requests: func() int { return f.Proxy.Count() },
			})
		})
	}
}

func TestEverySpellingOfAVMHasOneKey(t *testing.T) {
	const set = "azure:///subscriptions/0A/resourceGroups/Prod/providers/Microsoft.Compute/virtualMachineScaleSets/Pool/virtualMachines/"
	for _, id := range []string{set + "7", set + "Pool_7", strings.ToLower(set) + "7"} {
		if key, err := parseID(id); key != strings.ToLower(set[len("azure://"):])+"7" || !inScope(id, "azure/0a") || inScope(id, "azure/0b") {
			t.Errorf("%s gives %q, %v", id, key, err)
		}
	}
	for _, id := range []string{set + "..", set + "7?x=", set + "7/../8", strings.Replace(set, "Prod", "..", 1) + "7"} {
		if key, err := parseID(id); err == nil {
			t.Errorf("%s gives %q", id, key)
		}
	}
}

func TestWhatANodeGets(t *testing.T) {
	f := newFixture(t)
	for name, kind := range kindsOfVM {
		kind.Group = "Other-RG"
		kind.FaultDomain = 2
		kind.IP, kind.IPv6, kind.PublicIP, kind.SecondIP = "10.64.9.4", "fd00::4", "198.18.0.4", "10.64.9.5"
		kind.SetTags = `"kubernetesNodeCIDRMaskIPV4":"25"`
		vm := f.AddVM(kind)
		spec := vm.NodeSpec()
		m := f.expect(providers.Running, spec.Node()).Machine
		want := fmt.Sprintf("%s Standard_D2s_v3 westeurope 2 [{Hostname %s} {InternalIP 10.64.9.4} {ExternalIP 198.18.0.4} {InternalIP fd00::4}]", vm.ProviderID(), spec.Name)
		if got := fmt.Sprint(m.ProviderID, " ", m.InstanceType, " ", m.Region, " ", m.Zone, " ", m.Addresses); got != want || (m.PodCIDRSizes[v1.IPv4Protocol] == 25) != (vm.Set != "") {
			t.Errorf("%s: got %s and the sizes %v, want %s", name, got, m.PodCIDRSizes, want)
		}
		spec.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: vm.SecondIP}
		if got := f.expect(providers.Running, spec.Node()).Machine.Addresses; got[1].Address != vm.SecondIP {
			t.Errorf("%s: with a --node-ip, the addresses are %v", name, got)
		}
	}
	if zone := f.expect(providers.Running, f.AddVM(armdouble.VM{Zone: "3"}).NodeSpec().Node()).Machine.Zone; zone != "westeurope-3" {
		t.Errorf("the zone is %s", zone)
	}
}

func TestStates(t *testing.T) {
	f := newFixture(t)
	for _, tc := range []struct {
		power, more, provisioning string
		want                      providers.State
		off                       bool
	}{
		{power: "starting", want: providers.Running},
		{power: "stopping", want: providers.Running},
		{power: "stopped", want: providers.Stopped, off: true},
		{power: "deallocating", want: providers.Stopped},
		{power: "deallocated", want: providers.Stopped, off: true},
		{power: "deallocated", more: "HibernationState/Hibernated", want: providers.Stopped},
		{power: "deallocated", provisioning: "Updating", want: providers.Running},
		{power: "running", provisioning: "Deleting", want: providers.Terminated},
	} {
		for _, kind := range kindsOfVM {
			vm := f.AddVM(kind)
			f.SetPower(vm, tc.power, tc.more)
			if tc.provisioning != "" {
				f.SetProvisioningState(vm, tc.provisioning)
			}
			if m := f.expect(tc.want, vm.NodeSpec().Node()).Machine; m.PoweredOff != tc.off {
				t.Errorf("%+v: PoweredOff is %t", tc, m.PoweredOff)
			}
		}
	}
}

func TestAClaimNeedsMoreThanAName(t *testing.T) {
	f := newFixture(t)
	vm := f.AddVM(armdouble.VM{Group: "Other-RG"})
	f.AddVM(armdouble.VM{})
	inGroup := map[string]string{groupLabel: "other-rg"}
	ip := func(address string) map[string]string {
		return map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: address}
	}
	const otherUUID = "4237aaaa-bbbb-cccc-dddd-eeeeffff0000"
	for _, spec := range []cluster.NodeSpec{
		{Name: "renamed", Labels: inGroup, SystemUUID: smbios.ParseUUID(vm.UUID).Swapped().String()},
		{Name: vm.NodeName(), Labels: inGroup},
		{Name: vm.NodeName(), Labels: inGroup, SystemUUID: otherUUID, Annotations: ip(vm.IP)},
	} {
		if id := f.expect(providers.Running, spec.Node()).Machine.ProviderID; id != vm.ProviderID() {
			t.Errorf("%+v gets %s", spec, id)
		}
	}
	for _, spec := range []cluster.NodeSpec{
		{Name: vm.NodeName(), SystemUUID: vm.UUID},
		{Name: vm.NodeName(), Labels: inGroup, SystemUUID: otherUUID},
		{Name: vm.NodeName(), Labels: inGroup, Annotations: ip("192.0.2.1")},
	} {
		f.expect(providers.NotFound, spec.Node())
	}
}

func TestNoFaultIsAMiss(t *testing.T) {
	f := newFixture(t)
	f.Hasten(1000)
	for _, kind := range kindsOfVM {
		lagging := f.AddVM(kind)
		f.Unlist(lagging)
		f.expect(providers.Running, lagging.NodeSpec().Node())
	}
	vm := f.AddVM(armdouble.VM{})
	node := vm.NodeSpec().Node()
	const json = "application/json"
	for _, fault := range []faultproxy.Fault{
		faultproxy.Reply(http.StatusNotFound, "text/html", "<html>a proxy's page</html>"),
		faultproxy.Reply(http.StatusNotFound, json, `{"error":{"code":"SubscriptionNotFound"}}`),
		faultproxy.Reply(http.StatusOK, json, "{}"),
		faultproxy.Reply(http.StatusOK, json, ""),
		faultproxy.Reply(http.StatusOK, json, `{"value":[],"nextLink":"http://elsewhere.invalid/"}`),
		faultproxy.Reply(http.StatusTooManyRequests, json, `{"error":{"code":"OperationNotAllowed"}}`),
	} {
		rule := f.Proxy.Add(faultproxy.Rule{Fault: fault})
		f.expect(providers.Unknown, node)
		f.expect(providers.Unknown, withoutID(vm).Node())
		rule.Remove()
	}
	f.Deny(armdouble.ResourceGroup, true)
	if err := errors.Join(f.expect(providers.Unknown, node).Err, f.probe().Err); strings.Count(fmt.Sprint(err), "AuthorizationFailed") != 2 {
		t.Errorf("without rights, got %v", err)
	}
	f.Deny(armdouble.ResourceGroup, false)
	for member, want := range map[string]string{`"subscriptionId":"` + armdouble.Tenant + `"`: "SubscriptionNotFound", `"resourceGroup":"typo"`: "ResourceGroupNotFound"} {
		f.open(f.Config(member))
		if state := f.probe(); !strings.Contains(fmt.Sprint(state.Err), want) || state.Scope != "" {
			t.Errorf("with %s, the probe gives %+v", member, state)
		}
	}
}

func TestAVMIsMissingOnceItsSetOrGroupIsGoneAndItsNodeIsOldEnough(t *testing.T) {
	f := newFixture(t, `"nodeInstanceNotFoundGracePeriodInSeconds":600`)
	inSet, inGroup := f.AddVM(armdouble.VM{Set: "pool"}), f.AddVM(armdouble.VM{Group: "other"})
	f.Remove(path.Dir(path.Dir(inSet.ID)))
	f.Remove(strings.Split(inGroup.ID, "/providers/")[0])
	for _, vm := range []armdouble.VM{inSet, inGroup} {
		node := vm.NodeSpec().Node()
		f.expect(providers.NotFound, node)
		node.CreationTimestamp = metav1.Now()
		f.expect(providers.Unknown, node)
	}
}

func TestABatchCostsAFewCalls(t *testing.T) {
	for name, want := range map[string]int{"single": 4, "flexible": 5, "uniform": 4} {
		f := newFixture(t)
		f.SetPageSize(1000)
		var nodes []*v1.Node
		for i := range 200 {
			kind := kindsOfVM[name]
			kind.PublicIP = fmt.Sprint("198.18.1.", i)
			nodes = append(nodes, f.AddVM(kind).NodeSpec().Node())
		}
		f.probe()
		f.Proxy.ResetCalls()
		if last := f.lookup(nodes...)[199]; len(last.Machine.Addresses) != 3 || f.Proxy.Count() != want {
			t.Errorf("%s: got %+v after the calls %v, want %d", name, last, f.Proxy.Counts(), want)
		}
	}
}
