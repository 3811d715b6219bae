package vsphere

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// hangLookup starts a lookup, and returns once one of its calls hangs. The lookup goes
// on until the test ends.
func (r *rig) hangLookup(server *sim.Server, rule faultproxy.Rule, queries ...providers.Query) {
	r.t.Helper()
	rule.Count, rule.Fault = 1, faultproxy.Hang()
	hang := server.Proxy.Add(rule)
	var running sync.WaitGroup
	running.Go(func() { r.Lookup(r.t.Context(), queries, func(int, providers.Result) {}) })
	r.t.Cleanup(running.Wait)
	eventually(r.t, "the call hangs", func() bool { return hang.Hits() > 0 })
}

func TestOneHangingCallDelaysNoOtherLookup(t *testing.T) {
	for name, rule := range map[string]faultproxy.Rule{
		"the view of a listing": {Operation: "CreateContainerView"},
		"a listing":             {Operation: "RetrievePropertiesEx"},
		"a read of the tags":    {Operation: "GET /rest/com/vmware/cis/tagging/category"},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			vms := seed(t, server, 40, sim.VM{Zone: "a"})
			r := newRig(t, sim.ConfigWithZones(server), func(s *setup) { s.timeouts.SharedRead = time.Millisecond })
			r.hangLookup(server, rule, each(vms[:20], byID)...)

			ctx, cancel := context.WithTimeout(t.Context(), never/2)
			defer cancel()
			r.Lookup(ctx, each(vms[20:], byID), func(_ int, result providers.Result) {
				if result.Machine.Zone != "a" {
					t.Errorf("got %+v", result)
				}
			})
		})
	}
}

func TestACallThatKeepsHangingDoesNotMakeItsVCenterCountAsHung(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.Config(server))
	check(t, r.probe(0).Err)
	search := faultproxy.Rule{Operation: "FindAllByDnsName", Fault: faultproxy.Hang()}
	first := server.Proxy.Add(search)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	r.Lookup(ctx, []providers.Query{claim("stranger", "")}, func(int, providers.Result) {})
	first.Remove()

	r.hangLookup(server, search, claim("stranger", ""))
	r.expectVM(recorded(server, vm), server, vm)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{})
	r := newRig(t, sim.Config(server), func(s *setup) { s.timeouts.Call = 30 * time.Second })
	r.expectVM(recorded(server, vm), server, vm)

	overload := faultproxy.Reply(503, "text/html", "busy")
	server.Proxy.Add(faultproxy.Rule{Count: 1, Fault: func(e faultproxy.Exchange) (*http.Response, error) {
		response, err := overload(e)
		response.Header.Set("Retry-After", "60")
		return response, err
	}})
	r.expect(providers.Unknown, recorded(server, vm))
	r.expectCalls(map[string]int{}, func() { expectText(t, r.expect(providers.Unknown, recorded(server, vm)).Err, "Retry-After") })
}
