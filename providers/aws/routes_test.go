package aws

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const (
	describeTables  = "DescribeRouteTables"
	createRoute     = "CreateRoute"
	modifyInstance  = "ModifyInstanceAttribute"
	modifyInterface = "ModifyNetworkInterfaceAttribute"

	clusterTagXML = "<tagSet><item><key>kubernetes.io/cluster/demo</key><value>shared</value></item></tagSet>"
	edgeXML       = "<associationSet><item><gatewayId>igw-1</gatewayId></item></associationSet>"
)

// changeLog is an Apply that keeps its descriptions.
type changeLog struct {
	dryRun bool

	mu           sync.Mutex
	descriptions []string
}

func (l *changeLog) apply(description string, change func() error) error {
	l.mu.Lock()
	l.descriptions = append(l.descriptions, description)
	l.mu.Unlock()
	if l.dryRun {
		return nil
	}
	return change()
}

func replyXML(action, content string) faultproxy.Fault {
	return faultproxy.Reply(http.StatusOK, "text/xml", fmt.Sprintf("<%sResponse>%s</%[1]sResponse>", action, content))
}

func refusal(code string) faultproxy.Fault {
	return faultproxy.EC2Error(http.StatusBadRequest, code, "Refused.")
}

func tableXML(id, vpc string, parts ...string) string {
	return fmt.Sprintf("<item><routeTableId>%s</routeTableId><vpcId>%s</vpcId>%s</item>", id, vpc, strings.Join(parts, ""))
}

func routesXML(routes ...string) string {
	return "<routeSet><item>" + strings.Join(routes, "</item><item>") + "</item></routeSet>"
}

func routeXML(destination, instance, origin, state string) string {
	field := "destinationCidrBlock"
	if strings.Contains(destination, ":") {
		field = "destinationIpv6CidrBlock"
	}
	return fmt.Sprintf("<%s>%s</%[1]s><instanceId>%[3]s</instanceId><origin>%s</origin><state>%s</state>", field, destination, instance, origin, state)
}

// serveTables serves one table a page.
func (f *fixture) serveTables(tables ...string) {
	for i, table := range tables {
		token, next := strings.Repeat("x", i), strings.Repeat("x", (i+1)%len(tables))
		f.proxy.Add(faultproxy.Rule{
			Operation: describeTables,
			Match:     func(call faultproxy.Call) bool { return call.Form.Get("NextToken") == token },
			Fault:     replyXML(describeTables, "<routeTableSet>"+table+"</routeTableSet><nextToken>"+next+"</nextToken>"),
		})
	}
}

// accept answers mutating calls that no older rule has refused.
func (f *fixture) accept(actions ...string) {
	for _, action := range actions {
		f.inject(action, replyXML(action, "<return>true</return>"))
	}
}

// refuseInstanceIDs treats every instance as one with several interfaces.
func (f *fixture) refuseInstanceIDs() {
	f.proxy.Add(faultproxy.Rule{Fault: refusal("InvalidInstanceID"), Match: func(call faultproxy.Call) bool { return call.Form.Has("InstanceId") }})
}

func (f *fixture) routes() providers.Routes {
	routes, _ := f.backend.(providers.RouteProvider).Routes()
	return routes
}

func (f *fixture) tables() []providers.RouteTable {
	f.t.Helper()
	tables, err := f.routes().Tables(f.t.Context())
	must(f.t, err)
	return tables
}

func (f *fixture) route(destination, instance string, log *changeLog) error {
	return f.routes().Create(f.t.Context(), "rtb-1", netip.MustParsePrefix(destination), providers.Target{ID: instance}, log.apply)
}

func twoInterfaces() ec2double.Instance {
	return ec2double.Instance{Interfaces: []ec2double.Interface{{Device: 1}, {Device: 0}}}
}

func TestWhichTablesGetRoutes(t *testing.T) {
	legacy := func(id string) string {
		return "<tagSet><item><key>KubernetesCluster</key><value>" + id + "</value></item></tagSet>"
	}
	twoVPCs := []string{tableXML("rtb-1", "vpc-1", clusterTagXML), tableXML("rtb-2", "vpc-2", clusterTagXML)}
	for _, tc := range []struct {
		name, global string
		tables, want []string
		fault        string
	}{
		{name: "every tagged table of every page", want: []string{"rtb-1", "rtb-3"}, tables: []string{
			tableXML("rtb-3", "vpc-1", clusterTagXML), "", tableXML("rtb-2", "vpc-1", legacy("other")), tableXML("rtb-1", "vpc-1", legacy("demo")),
		}},
		{name: "no edge table", want: []string{"rtb-2"}, tables: []string{
			tableXML("rtb-1", "vpc-1", clusterTagXML, edgeXML), tableXML("rtb-2", "vpc-1", clusterTagXML),
		}},
		{name: "those of the VPC", global: "VPC = vpc-2", tables: twoVPCs, want: []string{"rtb-2"}},
		{name: "no guess between VPCs", tables: twoVPCs, fault: "in vpc-1 and vpc-2: set VPC"},
		{name: "none in the VPC", global: "VPC = vpc-2", tables: twoVPCs[:1], fault: "in vpc-2 has the tag kubernetes.io/cluster/demo"},
		{name: "none at all", tables: []string{""}, fault: "set RouteTableID"},
		{name: "the named one, tagged or not", global: "RouteTableID = rtb-1", tables: []string{tableXML("rtb-1", "vpc-1")}, want: []string{"rtb-1"}},
		{name: "a named edge table", global: "RouteTableID = rtb-1", tables: []string{tableXML("rtb-1", "vpc-1", edgeXML)}, fault: "associated with a gateway"},
		{name: "a named one left out of the answer", global: "RouteTableID = rtb-1", tables: []string{""}, fault: "garbled"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(t)
			f.open("[Global]\nRegion = us-east-1\nKubernetesClusterID = demo\n" + tc.global + "\n" + f.Overrides())
			f.serveTables(tc.tables...)
			tables, err := f.routes().Tables(t.Context())
			if tc.fault != "" {
				expectError(t, err, tc.fault)
				return
			}
			must(t, err)
			var ids []string
			for _, table := range tables {
				ids = append(ids, table.ID)
			}
			expectEqual(t, "tables", tc.want, ids)
		})
	}
}

func TestRoutesCarryTheirEvidence(t *testing.T) {
	f := newFixture(t)
	member, vpn := f.Launch(ec2double.Instance{}).ID, f.Launch(ec2double.Instance{Tags: map[string]string{}}).ID
	f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML, routesXML(
		routeXML("10.0.0.0/16", member, "CreateRouteTable", "blackhole"),
		routeXML("10.244.1.0/24", "", "EnableVgwRoutePropagation", "blackhole"),
		routeXML("10.244.1.0/24", member, "CreateRoute", "active"),
		routeXML("10.244.2.0/24", vpn, "CreateRoute", "active"),
		routeXML("10.244.3.0/24", member, "Advertisement", "active"),
		routeXML("fd00:0:0:1::/64", "", "CreateRoute", "blackhole"),
		"<destinationPrefixListId>pl-1</destinationPrefixListId>",
	)))
	want := []providers.Route{
		{Destination: netip.MustParsePrefix("10.0.0.0/16")},
		{Destination: netip.MustParsePrefix("10.244.1.0/24"), Machine: member, ClusterMachine: true},
		{Destination: netip.MustParsePrefix("10.244.2.0/24"), Machine: vpn},
		{Destination: netip.MustParsePrefix("fd00:0:0:1::/64"), Blackhole: true},
	}
	expect := func(when string) {
		t.Helper()
		if diff := cmp.Diff(want, f.tables()[0].Routes, cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
			t.Errorf("routes %s (-want +got):\n%s", when, diff)
		}
	}
	expect("at first")

	f.inject(describeInstances, refusal("InternalFailure"))
	want[1].ClusterMachine = false
	expect("while instances cannot be read")
}

func TestCallsForTheRoutesOfHundredsOfNodes(t *testing.T) {
	for _, several := range []bool{false, true} {
		t.Run(fmt.Sprint("several interfaces: ", several), func(t *testing.T) {
			f, kind := newFixture(t), ec2double.Instance{}
			if several {
				kind = twoInterfaces()
				f.refuseInstanceIDs()
			}
			f.accept(createRoute, modifyInstance, modifyInterface)
			f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML))
			var ids []string
			for range 200 {
				ids = append(ids, f.Launch(kind).ID)
			}
			f.tables()
			f.proxy.ResetCalls()

			var group errgroup.Group
			group.SetLimit(8)
			for i, id := range ids {
				group.Go(func() error { return f.route(fmt.Sprintf("10.244.%d.0/24", i), id, &changeLog{}) })
				group.Go(func() error { return f.route(fmt.Sprintf("fd00:0:0:%x::/64", i), id, &changeLog{}) })
			}
			must(t, group.Wait())
			if !several {
				f.expectCalls(map[string]int{modifyInstance: 200, createRoute: 400})
				return
			}
			for _, call := range f.proxy.Calls(createRoute, modifyInterface) {
				if eni := call.Form.Get("NetworkInterfaceId"); !strings.HasSuffix(eni, "-0") {
					t.Fatalf("%s names the interface %q, want the primary one", call.Operation, eni)
				}
			}
			expectEqual(t, "lookups, interfaces changed and routes", []int{1, 200, 400},
				[]int{f.proxy.Count(describeInstances), f.proxy.Count(modifyInterface), f.proxy.Count(createRoute)})
		})
	}
}

func TestADryRunDescribesTheSameRouteChanges(t *testing.T) {
	f := newFixture(t)
	id := f.Launch(twoInterfaces()).ID
	f.refuseInstanceIDs()
	f.accept(createRoute, modifyInterface, "DeleteRoute")
	f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML))
	for _, dryRun := range []bool{true, false} {
		log := &changeLog{dryRun: dryRun}
		f.tables()
		must(t, f.routes().Delete(t.Context(), "rtb-1", providers.Route{Destination: netip.MustParsePrefix("10.244.9.0/24")}, log.apply))
		must(t, errors.Join(f.route("10.244.1.0/24", id, log), f.route("fd00::/64", id, log)))
		expectEqual(t, "descriptions", []string{
			"delete route 10.244.9.0/24 from rtb-1",
			"turn off the source/destination check of " + id,
			"create route 10.244.1.0/24 to " + id + " in rtb-1",
			"create route fd00::/64 to " + id + " in rtb-1",
		}, log.descriptions)
		expectEqual(t, "any write", !dryRun, slices.ContainsFunc(f.shard.Calls(), func(call providers.Call) bool { return call.Write }))
	}
}

func TestRefusedRouteChanges(t *testing.T) {
	f := newFixture(t)
	id, other := f.Launch(ec2double.Instance{}).ID, f.Launch(ec2double.Instance{}).ID
	f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML, routesXML(routeXML("10.244.1.0/24", id, "CreateRoute", "active"))))
	f.tables()
	create := func(action, code, instance string) error {
		defer f.inject(action, refusal(code)).Remove()
		return f.route("10.244.1.0/24", instance, &changeLog{})
	}

	expectError(t, create(modifyInstance, "UnauthorizedOperation", id), "UnauthorizedOperation")
	expectError(t, create(modifyInstance, "InvalidInstanceID", id), "InvalidInstanceID")
	expectError(t, create(createRoute, "Unused", "fargate-10.0.0.1"), "only to an EC2 instance")
	expectEqual(t, "routes to a machine that would drop their packets", 0, f.proxy.Count(createRoute))

	f.accept(modifyInstance)
	full := create(createRoute, "RouteLimitExceeded", id)
	expectError(t, full, "rtb-1", "Routes per route table")
	expectEqual(t, "the table is full", true, errors.Is(full, providers.ErrTableFull))
	must(t, create(createRoute, "RouteAlreadyExists", id))
	expectError(t, create(createRoute, "RouteAlreadyExists", other), "RouteAlreadyExists")

	remove := func(code string) error {
		defer f.inject("DeleteRoute", refusal(code)).Remove()
		return f.routes().Delete(t.Context(), "rtb-1", f.tables()[0].Routes[0], (&changeLog{}).apply)
	}
	must(t, remove("InvalidRoute.NotFound"))
	expectError(t, remove("UnauthorizedOperation"), "UnauthorizedOperation")
}

func TestAHangingCallHoldsUpNoOtherRoute(t *testing.T) {
	for _, action := range []string{createRoute, modifyInterface, describeInstances} {
		t.Run(action, func(t *testing.T) {
			f := newFixture(t)
			first, second := f.Launch(twoInterfaces()).ID, f.Launch(twoInterfaces()).ID
			reached := make(chan struct{})
			f.proxy.Add(faultproxy.Rule{Operation: action, Count: 1, Fault: func(e faultproxy.Exchange) (*http.Response, error) {
				close(reached)
				return faultproxy.Hang()(e)
			}})
			f.refuseInstanceIDs()
			f.accept(createRoute, modifyInterface)
			f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML))
			f.tables()

			var hanging sync.WaitGroup
			t.Cleanup(hanging.Wait)
			hanging.Go(func() { _ = f.route("10.244.1.0/24", first, &changeLog{}) })
			<-reached
			must(t, f.route("10.244.2.0/24", second, &changeLog{}))
			must(t, f.route("fd00::/64", first, &changeLog{}))
			f.tables()
			expectEqual(t, "the call still hangs", true, f.proxy.Calls(action)[0].Completed.IsZero())
		})
	}
}

func TestAnImpairedZoneHoldsUpNeitherARouteNorTheProbe(t *testing.T) {
	f := newFixture(t)
	id := f.Launch(twoInterfaces()).ID
	f.refuseInstanceIDs()
	f.accept(createRoute, modifyInterface)
	f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML))
	f.tables()
	f.server.Impair("us-east-1c", true)
	must(t, f.route("10.244.1.0/24", id, &changeLog{}))
	must(t, f.probe().Err)
}

func TestARouteGoesFromATableThatLostItsTag(t *testing.T) {
	f := newFixture(t)
	dead := func(eni string) string {
		return routesXML(routeXML("10.244.1.0/24", "", "CreateRoute", "blackhole") + "<networkInterfaceId>" + eni + "</networkInterfaceId>")
	}
	f.serveTables(
		tableXML("rtb-1", f.VPC, clusterTagXML, dead("eni-1")),
		tableXML("rtb-untagged", f.VPC, dead("eni-1")),
		tableXML("rtb-to-another-machine", f.VPC, dead("eni-2")),
		tableXML("rtb-of-another-cluster", f.VPC, strings.Replace(clusterTagXML, "demo", "other", 1), dead("eni-1")),
	)
	denial := f.proxy.Add(faultproxy.Rule{Fault: refusal("UnauthorizedOperation"), Match: func(call faultproxy.Call) bool { return names(call, "rtb-untagged") }})
	f.accept("DeleteRoute")
	for range 2 {
		log := &changeLog{}
		must(t, f.routes().Delete(t.Context(), "rtb-1", f.tables()[0].Routes[0], log.apply))
		expectEqual(t, "changes", []string{"delete route 10.244.1.0/24 from rtb-untagged", "delete route 10.244.1.0/24 from rtb-1"}, log.descriptions)
		denial.Remove()
	}
}
