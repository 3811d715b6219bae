package vsphere

import (
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestShowsAnyMachineAnswersForOneVCenter(t *testing.T) {
	p := newPair(t)
	checker, ok := providers.Backend(p.backend).(providers.ScopeChecker)
	if !ok {
		t.Fatal("the backend is no ScopeChecker")
	}
	expect := func(server *sim.Server, want bool) {
		t.Helper()
		if got, err := checker.ShowsAnyMachine(t.Context(), server.Scope()); got != want || err != nil {
			t.Errorf("got %t, %v; want %t", got, err, want)
		}
	}
	seed(t, p.second, 3, sim.VM{PoweredOff: true})
	expect(p.first, false)
	expect(p.second, true)

	inject(p.first, "", faultproxy.Hang())
	p.expectCalls(map[string]int{"CreateContainerView": 1, "RetrievePropertiesEx": 1, "CancelRetrievePropertiesEx": 1, "DestroyView": 1}, func() {
		expect(p.second, true)
	})
}
