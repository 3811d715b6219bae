package providertest_test

import (
	"errors"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
)

// testContract is the whole test. In a backend's package, name it TestContract.
func testContract(t *testing.T) {
	providertest.Run(t, newFixture())
}

// newFixture controls the fake Cloud. A real backend's fixture controls a
// simulator of its API, and sets ConfigPath to a file that points at it.
func newFixture() providertest.Fixture {
	cloud := providertest.NewCloud("acme")
	setOutage := func(err error) {
		cloud.FailProbe(err)
		cloud.FailLookup(err)
	}
	created := 0
	return providertest.Fixture{
		Type:     cloud.Type(),
		AbsentID: cloud.ProviderID("absent"),
		Create: func(testing.TB) (withID, withoutID *v1.Node) {
			created++
			name := fmt.Sprint("vm-", created)
			addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: name}}
			cloud.Put(providertest.Instance{ID: name, HostName: name, Machine: providers.Machine{Addresses: addresses}})

			withoutID = &v1.Node{}
			withoutID.Name = name
			withID = withoutID.DeepCopy()
			withID.Spec.ProviderID = cloud.ProviderID(name)
			return withID, withoutID
		},
		Stop:    func(_ testing.TB, node *v1.Node) { cloud.SetState(node.Name, providers.Stopped) },
		Destroy: func(_ testing.TB, node *v1.Node) { cloud.SetState(node.Name, providers.Terminated) },
		CutOff: func(testing.TB) (restore func()) {
			setOutage(errors.New("unreachable"))
			return func() { setOutage(nil) }
		},
	}
}

// Run needs a *testing.T, so it is called in testContract. The output shows the
// two Nodes that it expects from the fixture for each new machine.
func ExampleRun() {
	withID, withoutID := newFixture().Create(nil)
	fmt.Printf("%s %q\n", withID.Name, withID.Spec.ProviderID)
	fmt.Printf("%s %q\n", withoutID.Name, withoutID.Spec.ProviderID)
	// Output:
	// vm-1 "acme://vm-1"
	// vm-1 ""
}
