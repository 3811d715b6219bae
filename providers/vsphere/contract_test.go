package vsphere

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestContract(t *testing.T) {
	t.Run("one vCenter", func(t *testing.T) { runContract(t, sim.NewForTest(t)) })
	t.Run("two vCenters", func(t *testing.T) { runContract(t, sim.NewForTest(t), sim.NewForTest(t)) })
}

func runContract(t *testing.T, servers ...*sim.Server) {
	home, vms := servers[len(servers)-1], map[string]sim.VM{}
	providertest.Run(t, providertest.Fixture{
		Type:       Type(),
		ConfigPath: writeFile(t, "vsphere.conf", sim.ConfigWithZones(servers...)+nsxdouble.NewForTest(t).Config()),
		AbsentID:   "vsphere://42000000-0000-4000-8000-000000000001",
		Create: func(t testing.TB) (withID, withoutID *v1.Node) {
			vm := create(t, home, sim.VM{Zone: "zone-a"})
			withID = vm.Node()
			withID.Spec.ProviderID, vms[withID.Name] = vm.ProviderID(), vm
			return withID, vm.Node()
		},
		Stop:    func(t testing.TB, node *v1.Node) { check(t, home.PowerOff(vms[node.Name])) },
		Destroy: func(t testing.TB, node *v1.Node) { check(t, home.Destroy(vms[node.Name])) },
		CutOff: func(testing.TB) func() {
			for _, server := range servers {
				inject(server, "", faultproxy.CutBefore())
			}
			return func() {
				for _, server := range servers {
					server.Proxy.RemoveRules()
				}
			}
		},
		Requests: func() (count int) {
			for _, server := range servers {
				count += server.Proxy.Count()
			}
			return count
		},
	})
}
