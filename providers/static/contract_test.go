package static

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
)

func TestContract(t *testing.T) {
	bmc := redfishdouble.NewForTest(t)
	systems := map[string]*redfishdouble.System{}
	var entries []string
	for i := range 40 {
		name := fmt.Sprint("server-", i)
		systems[name] = bmc.AddSystem()
		entries = append(entries, fmt.Sprintf("name: %s, addresses: [192.0.2.%d], bmc: %s", name, i+1, systems[name].BMC()))
	}
	created := 0
	providertest.Run(t, providertest.Fixture{
		Type:       Type(),
		ConfigPath: writeList(t, entries...),
		AbsentID:   "static://unlisted",
		Create: func(testing.TB) (withID, withoutID *v1.Node) {
			name := fmt.Sprint("server-", created)
			created++
			withoutID = cluster.NodeSpec{Name: name, SystemUUID: systems[name].UUID, NotReady: true}.Node()
			withID = withoutID.DeepCopy()
			withID.Spec.ProviderID = "static://" + name
			return withID, withoutID
		},
		Stop: func(_ testing.TB, node *v1.Node) { systems[node.Name].SetPower(redfishdouble.Off) },
		CutOff: func(testing.TB) func() {
			return bmc.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()}).Remove
		},
		Requests: func() int { return bmc.Proxy.Count() },
	})
}
