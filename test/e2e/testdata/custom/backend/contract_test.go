package providertest_test

import (
	"errors"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"

	backend "example.com/custom/backend"
)

func TestABackendOfOurOwn(t *testing.T) {
	cloud := backend.NewCloud("own")
	providertest.Run(t, fixture(cloud, func(id string, machine providers.Machine) {
		cloud.Put(backend.Instance{ID: id, HostName: id, Machine: machine})
	}))
}

func TestTheExampleBackend(t *testing.T) {
	var cloud *providertest.Cloud = providertest.NewCloud("example")
	providertest.Run(t, fixture(cloud, func(id string, machine providers.Machine) {
		cloud.Put(providertest.Instance{ID: id, HostName: id, Machine: machine})
	}))
}

type cloud interface {
	Type() providers.Type
	ProviderID(id string) string
	SetState(id string, state providers.State)
	FailProbe(err error)
	FailLookup(err error)
}

func fixture(c cloud, put func(id string, machine providers.Machine)) providertest.Fixture {
	created := 0
	return providertest.Fixture{
		Type:     c.Type(),
		AbsentID: c.ProviderID("absent"),
		Prepare:  func(shard *providertest.Shard) { shard.SetSecret("default", "login", nil) },
		Create: func(testing.TB) (withID, withoutID *v1.Node) {
			created++
			id := fmt.Sprint("machine-", created)
			put(id, providers.Machine{Addresses: []v1.NodeAddress{{Type: v1.NodeHostName, Address: id}}})
			withoutID = &v1.Node{}
			withoutID.Name = id
			withID = withoutID.DeepCopy()
			withID.Spec.ProviderID = c.ProviderID(id)
			return withID, withoutID
		},
		Stop:    func(_ testing.TB, node *v1.Node) { c.SetState(node.Name, providers.Stopped) },
		Destroy: func(_ testing.TB, node *v1.Node) { c.SetState(node.Name, providers.Terminated) },
		CutOff: func(testing.TB) (restore func()) {
			c.FailProbe(errors.New("unreachable"))
			c.FailLookup(errors.New("unreachable"))
			return func() {
				c.FailProbe(nil)
				c.FailLookup(nil)
			}
		},
	}
}
