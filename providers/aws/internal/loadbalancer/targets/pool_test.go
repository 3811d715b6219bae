package targets

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

func TestPool(t *testing.T) {
	for _, test := range []struct {
		name                             string
		instance                         Instance
		undecided                        bool
		classic, network, stays, awaited bool
	}{
		{name: "running", instance: Instance{State: "running", ClusterTagged: true}, classic: true, network: true, stays: true},
		{name: "pending", instance: Instance{State: "pending", ClusterTagged: true}, classic: true, stays: true, awaited: true},
		{name: "stopped", instance: Instance{State: "stopped", ClusterTagged: true}, classic: true, stays: true},
		{name: "terminated", instance: Instance{State: "terminated", ClusterTagged: true}, stays: true},
		{name: "untagged", instance: Instance{State: "running"}, stays: true},
		{name: "in another VPC", instance: Instance{State: "running", ClusterTagged: true, VPC: "other"}, stays: true},
		{name: "not yet shown", instance: Instance{MayAppear: true}, stays: true, awaited: true},
		{name: "unknown", stays: true},
		{name: "undecided", instance: Instance{State: "running", ClusterTagged: true}, undecided: true, stays: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			owned, undecided := []string{"i"}, []string(nil)
			if test.undecided {
				owned, undecided = undecided, owned
			}
			p := &Pool{}
			p.classify(owned, undecided, map[string]Instance{"i": test.instance}, "vpc")
			classic, _ := p.Diff(model.Classic, nil, nil)
			network, _ := p.Diff(model.Network, nil, nil)
			_, removed := p.Diff(model.Network, sets.New("i"), nil)
			got := [...]bool{len(classic) == 1, len(network) == 1, len(removed) == 0, p.PendingError(model.Network, nil) != nil}
			if want := [...]bool{test.classic, test.network, test.stays, test.awaited}; got != want {
				t.Errorf("joins Classic, joins Network, stays, is awaited: got %v, want %v", got, want)
			}
		})
	}
}

func TestRegisterInBatches(t *testing.T) {
	run := &reconcile.Run{ApplyTargets: func(_ string, change func() error) error { return change() }}
	var sizes []int
	err := (&Pool{run: run}).Register(t.Context(), model.Network, "here", make([]string, 250), func(ids []string) error {
		sizes = append(sizes, len(ids))
		return nil
	})
	if got := fmt.Sprint(sizes, err); got != "[100 100 50] <nil>" {
		t.Errorf("batches and error are %s", got)
	}
}
