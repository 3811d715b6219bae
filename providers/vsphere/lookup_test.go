package vsphere

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestANewNodeGetsEverythingFromItsVM(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{
		UUID: sampleSwapped, HostName: "Worker-1", Zone: "zone-a", CPUs: 4, MemoryMB: 8191,
		NICs: []sim.NIC{{Addresses: []string{"10.0.0.5", "10.0.0.9"}}},
		ExtraConfig: map[string]string{
			"guestinfo.metadata":          encode("network: {ethernets: {id0: {addresses: [10.0.0.9/24]}}}"),
			"guestinfo.metadata.encoding": "base64",
			"guestinfo.userdata":          "bootstrap-token",
		},
	})
	inject(server, "", faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		if strings.Contains(string(body), "bootstrap-token") {
			t.Error("the guest's user data was read")
		}
		return body
	}))
	cloud, flags := Type(), pflag.NewFlagSet("test", pflag.ContinueOnError)
	cloud.AddFlags(flags)
	check(t, flags.Parse([]string{"--node-labels=team=a,spot="}))
	r := &rig{t: t, backend: newSetup(t, sim.ConfigWithZones(server)).shard.Open(cloud).(*backend)}

	want := providers.Machine{
		ProviderID: "vsphere://" + sampleSwapped, Scope: server.Scope(), Handle: vm.Ref,
		Addresses: []v1.NodeAddress{
			{Type: v1.NodeHostName, Address: "Worker-1"},
			{Type: v1.NodeInternalIP, Address: "10.0.0.9"},
			{Type: v1.NodeExternalIP, Address: "10.0.0.9"},
		},
		InstanceType: "vsphere-vm.cpu-4.mem-7gb.os-ubuntu", Zone: "zone-a", Region: sim.Region,
		Labels: map[string]string{"team": "a", "spot": ""},
	}
	if diff := cmp.Diff(want, r.expect(providers.Running, byID(vm)).Machine); diff != "" {
		t.Error(diff)
	}
}

// Each case runs in the process that saw the VM alive, and in one started afterwards.
func TestStateOfAKnownNode(t *testing.T) {
	update := func(edit func(*sim.VM)) func(*sim.Server, sim.VM) error {
		return func(s *sim.Server, vm sim.VM) error { return s.Update(vm, edit) }
	}
	moveTo := func(datacenter string) func(*sim.Server, sim.VM) error {
		return func(s *sim.Server, vm sim.VM) error {
			last, err := s.Unregister(vm)
			last.Datacenter = datacenter
			_, again := s.CreateVM(last)
			return errors.Join(err, again)
		}
	}
	for name, tc := range map[string]struct {
		event      func(*sim.Server, sim.VM) error
		want       providers.State
		incomplete bool
	}{
		"powered off":                     {(*sim.Server).PowerOff, providers.Stopped, true},
		"VMware Tools stopped":            {update(func(vm *sim.VM) { vm.NoTools = true }), providers.Running, true},
		"destroyed":                       {(*sim.Server).Destroy, providers.Vanished, false},
		"inaccessible":                    {(*sim.Server).MakeInaccessible, providers.Unknown, false},
		"registered again":                {moveTo(sim.Datacenter), providers.Running, false},
		"moved out of the datacenters":    {moveTo("elsewhere"), providers.Unknown, false},
		"turned into a template":          {update(func(vm *sim.VM) { vm.Template = true }), providers.Unknown, false},
		"its handle now names another VM": {update(func(vm *sim.VM) { vm.UUID = sampleUUID }), providers.NotFound, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			config := sim.Config(server) + "global: {datacenters: [dc1]}"
			vm, witness := create(t, server, sim.VM{}), newRig(t, config)
			witness.expectVM(recorded(server, vm), server, vm)
			check(t, tc.event(server, vm))
			for _, r := range []*rig{witness, newRig(t, config)} {
				if got := r.expect(tc.want, recorded(server, vm)).Machine; (got.Incomplete != nil) != tc.incomplete {
					t.Errorf("Incomplete = %v, want it set: %v", got.Incomplete, tc.incomplete)
				}
			}
		})
	}
}

// unreadable makes vCenter answer for a VM's UUID with a fault, as it does when
// the right to read it is withdrawn.
func unreadable(fault string) faultproxy.Fault {
	value := regexp.MustCompile(`<propSet><name>config\.uuid</name>.*?</propSet>`)
	return faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		return value.ReplaceAll(body, fmt.Appendf(nil, `<missingSet><path>config.uuid</path><fault>`+
			`<fault xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:type="%s"/></fault></missingSet>`, fault))
	})
}

// blindSearch makes every search for a UUID miss.
func blindSearch(server *sim.Server) {
	inject(server, "FindAllByUuid", soapReply(200, `<FindAllByUuidResponse xmlns="urn:vim25"/>`))
}

func TestNoFaultMakesALiveVMMissing(t *testing.T) {
	const read = "RetrievePropertiesEx"
	hideVMs := faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		return regexp.MustCompile(`<objects><obj type="VirtualMachine">.*?</objects>`).ReplaceAll(body, nil)
	})
	for name, tc := range map[string]struct {
		operation string
		fault     faultproxy.Fault
		reason    string
	}{
		"connections are cut":             {"", faultproxy.CutBefore(), "EOF"},
		"a proxy answers 503":             {"", faultproxy.Reply(503, "text/html", "busy"), "503"},
		"a login page answers":            {"", faultproxy.Reply(200, "text/html", "<html></html>"), "html"},
		"the envelope is empty":           {"", soapReply(200, ""), "empty"},
		"a read returns no object":        {read, soapReply(200, `<RetrievePropertiesExResponse xmlns="urn:vim25"/>`), "empty"},
		"a read is forbidden":             {read, soapFault("NoPermission"), "NoPermission"},
		"another object is not found":     {read, soapFault("ManagedObjectNotFound"), "ManagedObjectNotFound"},
		"the VM may not be read":          {read, unreadable("NoPermission"), "NoPermission"},
		"a property is not authenticated": {read, unreadable("NotAuthenticated"), "session has ended"},
		"reads leave the VM out":          {read, hideVMs, "still exists"},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			live, dead, r := create(t, server, sim.VM{}), create(t, server, sim.VM{}), newRig(t, sim.Config(server))
			check(t, server.Destroy(dead))
			blindSearch(server)
			r.expect(providers.Vanished, recorded(server, dead))

			rule := inject(server, tc.operation, tc.fault)
			expectText(t, r.expect(providers.Unknown, recorded(server, live)).Err, "vCenter vc1", tc.reason)
			expectText(t, newRig(t, sim.Config(server)).expect(providers.Unknown, recorded(server, live)).Err, tc.reason)

			rule.Remove()
			r.expect(providers.Running, recorded(server, live))
			r.expect(providers.Vanished, recorded(server, dead))
		})
	}
}

func TestManyVMsVanishOnlyIfVCenterSaysSoOfEach(t *testing.T) {
	rewrite := func(pattern, with string) faultproxy.Fault {
		return faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
			return regexp.MustCompile(pattern).ReplaceAll(body, []byte(with))
		})
	}
	server := sim.NewForTest(t)
	queries := each(seed(t, server, 20, sim.VM{}), func(vm sim.VM) providers.Query { return recorded(server, vm) })
	inject(server, "RetrievePropertiesEx", rewrite(`<objects><obj type="VirtualMachine">.*?</objects>`, ""))
	expectText(t, newRig(t, sim.Config(server)).expect(providers.Unknown, queries...).Err, "still exists")

	t.Log("The filter misses each VM for another reason.")
	inject(server, "WaitForUpdatesEx", rewrite(`<objectSet><kind>enter</kind>(<obj .*?</obj>).*?</objectSet>`,
		`<missingSet>$1<fault><fault xsi:type="SystemError"/></fault></missingSet>`))
	expectText(t, newRig(t, sim.Config(server)).expect(providers.Unknown, queries...).Err, "still exists")

	server.Proxy.RemoveRules()
	inject(server, "RetrievePropertiesEx", soapReply(200, `<RetrievePropertiesExResponse xmlns="urn:vim25"/>`))
	expectText(t, newRig(t, sim.Config(server)).expect(providers.Unknown, each(seed(t, server, 20, sim.VM{}), byID)...).Err, "empty")
}

func TestAFailedSearchIsNoMiss(t *testing.T) {
	server := sim.NewForTest(t)
	live, dead, r := create(t, server, sim.VM{}), create(t, server, sim.VM{}), newRig(t, sim.Config(server))
	check(t, server.Destroy(dead))
	inject(server, "FindAllByUuid", soapFault("SystemError"))
	if got := r.lookup(recorded(server, live), recorded(server, dead)); got[0].State != providers.Running || got[1].State != providers.Unknown {
		t.Errorf("got %v and %v, want running and unknown", got[0].State, got[1].State)
	}
}

func TestABrokenConnectionIsTriedAsOftenAsConfigured(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.Config(server)+"global: {soapRoundtripCount: 4}")
	server.Proxy.Add(faultproxy.Rule{Operation: "RetrievePropertiesEx", Count: 3, Fault: faultproxy.CutAfter()})
	r.expect(providers.Running, recorded(server, vm))
	server.Proxy.Add(faultproxy.Rule{Operation: "RetrievePropertiesEx", Count: 4, Fault: faultproxy.Reply(502, "text/html", "")})
	r.expect(providers.Unknown, recorded(server, vm))
	r.expect(providers.Running, recorded(server, vm))
}

func TestAHandleMeansNothingInAnotherScope(t *testing.T) {
	first, second := sim.NewForTest(t), sim.NewForTest(t)
	vm, stranger := create(t, first, sim.VM{}), create(t, second, sim.VM{})
	if vm.Ref != stranger.Ref {
		t.Fatalf("the test needs equal references, and has %s and %s", vm.Ref, stranger.Ref)
	}
	r := newRig(t, sim.Config(second))
	check(t, second.MakeInaccessible(stranger))
	r.expect(providers.NotFound, recorded(first, vm))
	check(t, second.Destroy(stranger))
	r.expect(providers.NotFound, recorded(first, vm))
}

func TestDatacenters(t *testing.T) {
	server := sim.NewForTest(t)
	inside, outside := create(t, server, sim.VM{Datacenter: "europe/dc2"}), create(t, server, sim.VM{})
	config := func(list string) string { return sim.Config(server) + "global: {datacenters: [" + list + "]}" }
	absent := byID(sim.VM{UUID: sampleUUID})

	for _, spelling := range []string{"dc2", "europe/dc2", "/europe/dc2", server.DatacenterRef("europe/dc2")} {
		t.Run("named "+spelling, func(t *testing.T) {
			r := newRig(t, config(`"`+spelling+`"`))
			check(t, r.probe(0).Err)
			r.expectVM(byID(inside), server, inside)
			expectText(t, r.expect(providers.Unknown, byID(outside), recorded(server, outside)).Err, "not in the datacenters")
			r.expect(providers.NotFound, absent, claim(outside.Name, outside.UUID))
		})
	}
	t.Run("none named means all", func(t *testing.T) {
		newRig(t, config("")).expect(providers.Running, byID(inside), byID(outside))
	})
	t.Run("a missing one holds back misses but not hits", func(t *testing.T) {
		r := newRig(t, config("dc2, dc9"))
		expectText(t, r.probe(0).Err, `"dc9"`)
		r.expectVM(byID(inside), server, inside)
		expectText(t, r.expect(providers.Unknown, absent).Err, `"dc9"`)
	})
}

func TestVMsThatShareAUUID(t *testing.T) {
	for name, twin := range map[string]sim.VM{
		"a template":         {Template: true},
		"an SRM placeholder": {Placeholder: true},
		"a stopped copy":     {PoweredOff: true},
	} {
		t.Run(name+" yields to the running VM", func(t *testing.T) {
			server := sim.NewForTest(t)
			twin.UUID = sampleUUID
			create(t, server, twin)
			r := newRig(t, sim.Config(server))
			r.lookup(byID(twin)) // The index now knows the twin alone.
			vm := create(t, server, sim.VM{UUID: sampleUUID})
			r.expectVM(byID(vm), server, vm)
			r.expectVM(claim("node", sampleSwapped), server, vm)
		})
	}
	t.Run("two that run under one name are told apart by the handle alone", func(t *testing.T) {
		server := sim.NewForTest(t)
		vm, r := create(t, server, sim.VM{UUID: sampleUUID}), newRig(t, sim.Config(server))
		r.expectVM(byID(vm), server, vm)
		twin := create(t, server, sim.VM{UUID: sampleSwapped, HostName: vm.HostName})
		for _, query := range []providers.Query{byID(vm), claim("node", sampleUUID)} {
			if err := r.expect(providers.Unknown, query).Err; !errors.Is(err, providers.ErrAmbiguous) {
				t.Errorf("error = %v, want ErrAmbiguous", err)
			}
		}
		r.expectVM(recorded(server, twin), server, twin)
	})
	t.Run("a placeholder alone is never claimed, and is no proof of death", func(t *testing.T) {
		server := sim.NewForTest(t)
		placeholder, r := create(t, server, sim.VM{Placeholder: true}), newRig(t, sim.Config(server))
		r.expect(providers.NotFound, claim("node", placeholder.UUID))
		r.expect(providers.Unknown, byID(placeholder))
	})
}

func TestClaims(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{Name: "display-name", HostName: "worker-1"})
	seed(t, server, 2, sim.VM{HostName: "localhost"})
	// So many queries make the backend list the inventory instead of searching it.
	var crowd []providers.Query
	for i := range 20 {
		crowd = append(crowd, claim(fmt.Sprint("stranger-", i), ""))
	}
	for name, tc := range map[string]struct {
		query providers.Query
		want  providers.State
	}{
		"by systemUUID":                       {claim("other", vm.UUID), providers.Running},
		"by swapped systemUUID in upper case": {claim("other", strings.ToUpper(vm.SwappedUUID())), providers.Running},
		"by host name with no systemUUID":     {claim("worker-1", ""), providers.Running},
		"by host name with a blank UUID":      {claim("worker-1", "00000000-0000-0000-0000-000000000000"), providers.Running},
		"not against another systemUUID":      {claim("worker-1", sampleUUID), providers.NotFound},
		"not against a machine ID":            {claim("worker-1", "0123456789abcdef0123456789abcdef"), providers.NotFound},
		"not by display name":                 {claim("display-name", ""), providers.NotFound},
		"not by a name that two guests have":  {claim("localhost", ""), providers.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			for _, others := range [][]providers.Query{nil, crowd} {
				got := newRig(t, sim.Config(server)).lookup(append([]providers.Query{tc.query}, others...)...)[0]
				if got.State != tc.want || tc.want == providers.Running && got.Machine.ProviderID != vm.ProviderID() {
					t.Errorf("beside %d other queries: got %+v, want %v", len(others), got, tc.want)
				}
			}
		})
	}
}

func TestAMissNeverComesFromTheIndex(t *testing.T) {
	server := sim.NewForTest(t)
	old, r := seed(t, server, 20, sim.VM{}), newRig(t, sim.Config(server))
	r.expect(providers.Running, each(old, byID)...)

	r.expect(providers.Running, byID(create(t, server, sim.VM{})))
	r.expect(providers.Running, each(seed(t, server, 20, sim.VM{}), byID)...)
	last, err := server.Unregister(old[0])
	check(t, err)
	r.expectVM(recorded(server, old[0]), server, create(t, server, last))
}

func TestSkipNodeDeletionIsHonoured(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{})
	check(t, server.Destroy(vm))
	r := newRig(t, sim.Config(server), func(s *setup) { s.env = []string{"SKIP_NODE_DELETION=false"} })
	expectText(t, r.expect(providers.Unknown, recorded(server, vm), byID(vm)).Err, "SKIP_NODE_DELETION")
}

func TestAClaimWithAnUnknownSystemUUIDNeedsTheNameAndAnAddress(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{HostName: "worker-1", NICs: []sim.NIC{{Addresses: []string{"10.0.0.5"}}}})
	r := newRig(t, sim.Config(server))
	reporting := func(name, address string) providers.Query {
		query := claim(name, sampleUUID)
		query.Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}
		return query
	}
	r.expectVM(reporting("worker-1", "10.0.0.5"), server, vm)
	r.expect(providers.NotFound, reporting("worker-1", "10.0.0.6"), reporting("worker-2", "10.0.0.5"))

	byUUID := create(t, server, sim.VM{UUID: sampleUUID})
	r.expectVM(reporting("worker-1", "10.0.0.5"), server, byUUID)
}

func TestDatacentersWithCommasAndWildcards(t *testing.T) {
	server := sim.NewForTest(t)
	datacenters := []string{"dc1", "dc2", "Plant 2, North", "Plant 2", "lab[1]", "lab1", "europe/paris"}
	var queries []providers.Query
	for _, datacenter := range datacenters {
		queries = append(queries, byID(create(t, server, sim.VM{Datacenter: datacenter})))
	}
	for list, want := range map[string][]string{
		`["Plant 2, North"]`:      {"Plant 2, North"},
		`["dc1, dc2"]`:            {"dc1", "dc2"},
		`"dc1,dc2,"`:              {"dc1", "dc2"},
		`"dc1, Plant 2, North"`:   {"dc1", "Plant 2, North"},
		`["Plant 2, North", dc2]`: {"dc2", "Plant 2, North"},
		`["Plant 2, dc2"]`:        {"dc2", "Plant 2"},
		`["dc*"]`:                 {"dc1", "dc2"},
		`["/europe/*"]`:           {"europe/paris"},
		`["lab[1]"]`:              {"lab[1]"},
		`[" , "]`:                 datacenters,
	} {
		t.Run(list, func(t *testing.T) {
			r := newRig(t, sim.Config(server)+"global: {datacenters: "+list+"}")
			check(t, r.probe(0).Err)
			var found []string
			for i, result := range r.lookup(queries...) {
				if result.State == providers.Running {
					found = append(found, datacenters[i])
				}
			}
			if diff := cmp.Diff(want, found); diff != "" {
				t.Error(diff)
			}
		})
	}
	for list, missing := range map[string]string{`["x*"]`: `"x*"`, `["dc1, dc9"]`: `"dc9"`, `["Plant 2", North]`: `"North"`} {
		expectText(t, newRig(t, sim.Config(server)+"global: {datacenters: "+list+"}").probe(0).Err, missing)
	}
}

func TestABareUUIDIsAnotherProvidersUntilItsVMIsSeen(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.Config(server))
	unseen, seen := byID(vm), recorded(server, vm)
	unseen.Node.Spec.ProviderID = vm.UUID
	seen.Node.Spec.ProviderID = vm.UUID
	r.expectVM(unseen, server, vm)

	check(t, server.Destroy(vm))
	r.expect(providers.Vanished, seen)
	if err := r.expect(providers.Unknown, unseen).Err; !errors.Is(err, providers.ErrForeignID) {
		t.Errorf("error = %v, want ErrForeignID", err)
	}
}
