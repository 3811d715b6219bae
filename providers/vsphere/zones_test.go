package vsphere

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

type placed = map[sim.Level]string

func TestZoneRules(t *testing.T) {
	for name, tc := range map[string]struct {
		zones, regions placed
		want           string
	}{
		"zone on the cluster, region on the datacenter": {placed{sim.OnCluster: "a"}, placed{sim.OnDatacenter: "r"}, "r/a"},
		"a higher tag wins until both are known":        {placed{sim.OnHost: "a", sim.OnCluster: "b"}, placed{sim.OnDatacenter: "r"}, "r/b"},
		"the walk stops once both are known":            {placed{sim.OnHost: "a", sim.OnCluster: "b"}, placed{sim.OnHost: "r"}, "r/a"},
		"the host's chain beats the pool's and the VM's": {
			placed{sim.OnHost: "a", sim.OnPool: "b", sim.OnVM: "c"}, placed{sim.OnDatacenter: "r"}, "r/a",
		},
		"the pool's chain beats the VM's": {placed{sim.OnPool: "b", sim.OnVM: "c"}, placed{sim.OnDatacenter: "r"}, "r/b"},
		"the VM and its folder":           {placed{sim.OnVM: "c"}, placed{sim.OnFolder: "r"}, "r/c"},
		"chains are not merged":           {placed{sim.OnHost: "a"}, placed{sim.OnVM: "r"}, "tags of both categories"},
		"a category is missing":           {placed{sim.OnHost: "a"}, nil, `"k8s-region" does not exist`},
		"a tag is no label value":         {placed{sim.OnHost: "Zone A"}, placed{sim.OnHost: "r"}, `"Zone A" cannot be a label value`},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			vm := create(t, server, sim.VM{})
			check(t, server.Tag(vm, sim.OnHost, "backup", "daily"))
			for category, tags := range map[string]placed{sim.ZoneCategory: tc.zones, sim.RegionCategory: tc.regions} {
				for level, tag := range tags {
					check(t, server.Tag(vm, level, category, tag))
				}
			}
			got := newRig(t, sim.ConfigWithZones(server)).expect(providers.Running, byID(vm)).Machine
			if !strings.HasPrefix(tc.want, "r/") {
				expectText(t, got.Incomplete, tc.want)
			} else if place := got.Region + "/" + got.Zone; place != tc.want || got.Incomplete != nil {
				t.Errorf("placed in %s (%v), want %s", place, got.Incomplete, tc.want)
			}
		})
	}
}

func TestNewTagsArePickedUp(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.ConfigWithZones(server))
	expectZone := func(want string) {
		t.Helper()
		if got := r.expect(providers.Running, byID(vm)).Machine; got.Zone != want || (got.Incomplete == nil) != (want != "") {
			t.Fatalf("zone = %q (%v), want %q", got.Zone, got.Incomplete, want)
		}
	}
	expectZone("")
	create(t, server, sim.VM{Zone: "elsewhere"})
	expectZone("")
	check(t, server.Tag(vm, sim.OnVM, sim.ZoneCategory, "a"))
	check(t, server.Tag(vm, sim.OnDatacenter, sim.RegionCategory, "r"))
	expectZone("a")
	check(t, server.Tag(vm, sim.OnHost, sim.ZoneCategory, "b"))
	r.clock.Step(10 * time.Second)
	expectZone("b")

	// A tag that is deleted between two calls makes the reading start over.
	server.Proxy.Add(faultproxy.Rule{Match: isREST, Count: 1, Fault: faultproxy.Reply(http.StatusNotFound, "application/json", "{}")})
	r.clock.Step(time.Hour)
	expectZone("b")
}

func isREST(call faultproxy.Call) bool { return strings.HasPrefix(call.Path, "/rest/") }

func TestAHungTagServiceDelaysOnlyNewNodes(t *testing.T) {
	server := sim.NewForTest(t)
	vms, r := seed(t, server, 2, sim.VM{Zone: "a"}), newRig(t, sim.ConfigWithZones(server))
	hang := server.Proxy.Add(faultproxy.Rule{Match: isREST, Fault: faultproxy.Hang()})
	r.expect(providers.Running, recorded(server, vms[1]))
	if hang.Hits() > 0 {
		t.Error("tags were read for a Node that is initialised")
	}
	zones := ""
	r.Lookup(t.Context(), []providers.Query{byID(vms[0]), recorded(server, vms[1])}, func(_ int, result providers.Result) {
		zones += "[" + result.Machine.Zone + "]"
		hang.Remove()
	})
	if zones != "[][a]" {
		t.Errorf("zones came as %s, want the initialised Node first", zones)
	}
}

func TestAnObjectThatMayNotBeReadGivesNoWrongZone(t *testing.T) {
	const denied = `<fault><fault xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:type="NoPermission"/></fault>`
	objects := regexp.MustCompile(`<objects>(<obj type="(?:HostSystem|ClusterComputeResource|ResourcePool)">[^<]*</obj>).*?</objects>`)
	for name, tc := range map[string]struct{ replacement, reason string }{
		"its properties are refused": {
			`<objects>$1<missingSet><path>name</path>` + denied + `</missingSet><missingSet><path>parent</path>` + denied + `</missingSet></objects>`,
			"NoPermission",
		},
		"it is left out": {"", "does not show"},
	} {
		t.Run(name, func(t *testing.T) {
			server := sim.NewForTest(t)
			vm, r := create(t, server, sim.VM{}), newRig(t, sim.ConfigWithZones(server))
			check(t, server.Tag(vm, sim.OnCluster, sim.ZoneCategory, "a"))
			check(t, server.Tag(vm, sim.OnFolder, sim.ZoneCategory, "b"))
			check(t, server.Tag(vm, sim.OnDatacenter, sim.RegionCategory, "r"))
			rule := inject(server, "RetrievePropertiesEx", faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
				return objects.ReplaceAll(body, []byte(tc.replacement))
			}))
			expectText(t, r.expect(providers.Running, byID(vm)).Machine.Incomplete, "HostSystem", tc.reason)

			rule.Remove()
			if got := r.expect(providers.Running, byID(vm)).Machine; got.Zone != "a" || got.Incomplete != nil {
				t.Errorf("with the right granted, the zone is %q (%v), want a", got.Zone, got.Incomplete)
			}
		})
	}
}
