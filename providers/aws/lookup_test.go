package aws

import (
	"errors"
	"slices"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

func TestStates(t *testing.T) {
	f := newFixture(t)
	for state, want := range map[string]providers.State{
		"pending": providers.Running, "running": providers.Running, "stopping": providers.Running, "shutting-down": providers.Running,
		"stopped": providers.Stopped, "terminated": providers.Terminated, "levitating": providers.Unknown, "": providers.Unknown,
	} {
		instance := f.Launch(ec2double.Instance{})
		f.SetState(instance.ID, state)
		if got := f.lookup(known(instance)...)[0]; got.State != want {
			t.Errorf("an instance in state %q is %v (%v), want %v", state, got.State, got.Err, want)
		}
	}
}

func TestOddQueriesHoldUpNoOtherNode(t *testing.T) {
	f := newFixture(t)
	live, lagging, purged := f.Launch(ec2double.Instance{}), f.Launch(ec2double.Instance{Hidden: true}), f.Launch(ec2double.Instance{})
	f.Purge(purged.ID)
	placeholder := queryID("aws:///us-east-1b/i-placeholder-pool-2")
	placeholder.ID = "i-placeholder-pool-2"

	queries := append(known(live, lagging, purged), queryID(live.ID), placeholder, queryID("aws:///eu-west-1a/"+sampleID))
	results := f.expect(queries, providers.Running, providers.NotFound, providers.NotFound, providers.Running, providers.Unknown, providers.Unknown)
	expectEqual(t, "searched", []string{f.Scope()}, results[1].Searched)
	form := f.proxy.Calls(describeInstances)[0].Form
	expectEqual(t, "IDs sent", []string{live.ID, lagging.ID, purged.ID, ""},
		[]string{form.Get("Filter.1.Value.1"), form.Get("Filter.1.Value.2"), form.Get("Filter.1.Value.3"), form.Get("Filter.1.Value.4")})
	f.expectCalls(map[string]int{getIdentity: 1, describeInstances: 1})

	f.Reveal(lagging.ID)
	f.expect(known(lagging), providers.Running)
}

func TestAnotherRegionCostsNoCall(t *testing.T) {
	f := newFixture(t)
	expectError(t, f.expectOne(queryID("aws:///eu-west-1a/"+sampleID), providers.Unknown).Err, "eu-west-1a", "us-east-1")
	f.expectCalls(nil)
}

func TestShortAndEmptyPagesAreFollowed(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *ec2double.Options) { o.PageSize, o.EmptyPages = 7, true })
	queries := append([]providers.Query{queryID(absentID)}, known(f.LaunchMany(30, ec2double.Instance{})...)...)
	f.expect(queries, providers.NotFound, providers.Running)
	expectEqual(t, "pages", 10, f.proxy.Count(describeInstances))
}

func TestTenThousandNodesTakeFiftyCalls(t *testing.T) {
	f := newFixture(t)
	f.expect(known(f.LaunchMany(10000, ec2double.Instance{})...), providers.Running)
	f.expectCalls(map[string]int{getIdentity: 1, describeInstances: 50})
}

func TestCallsForABurstAndInSteadyState(t *testing.T) {
	f := newFixture(t)
	must(t, f.probe().Err)
	var lookups []<-chan int
	for batch := range slices.Chunk(joining(f.LaunchMany(1000, ec2double.Instance{})...), 100) {
		lookups = append(lookups, f.stream(batch))
	}
	running := 0
	for _, lookup := range lookups {
		for range lookup {
			running++
		}
	}
	expectEqual(t, "running machines", 1000, running)
	f.expectCalls(map[string]int{getIdentity: 1, describeInstances: 11, describeZones: 1, describeTopology: 1})

	f.expect(joining(f.Launch(ec2double.Instance{})), providers.Running)
	f.expectCalls(map[string]int{describeInstances: 1})

	expectEqual(t, "endpoint", providers.Endpoint{Name: "ec2", Scope: "aws/111111111111/us-east-1"}, f.probe())
	f.expectCalls(map[string]int{describeInstances: 1})
}

func TestClaims(t *testing.T) {
	f := newFixture(t)
	named := func(name string, in ec2double.Instance) string {
		in.PrivateDNSName = name
		return f.Launch(in).ProviderID()
	}
	untagged := ec2double.Instance{Tags: map[string]string{"kubernetes.io/cluster/demo2": "owned"}}
	stranger, dead := f.Launch(untagged), f.Launch(ec2double.Instance{State: ec2double.Terminated})
	named("ip-10-1-0-1.ec2.internal", untagged)
	named("ip-10-1-0-5.ec2.internal", ec2double.Instance{State: ec2double.Terminated})
	want := map[string]string{
		"ip-10-1-0-1.ec2.internal":    named("ip-10-1-0-1.ec2.internal", ec2double.Instance{}),
		"ip-10-1-0-2.corp.example":    named("ip-10-1-0-2.corp.example", ec2double.Instance{Tags: map[string]string{f.ClusterTag(): "shared"}}),
		"ip-10-1-0-3.ec2.internal":    named("ip-10-1-0-3.ec2.internal", ec2double.Instance{Tags: map[string]string{"KubernetesCluster": "demo"}}),
		stranger.ID:                   stranger.ProviderID(),
		stranger.ID + ".ec2.internal": stranger.ProviderID(),
		stranger.PrivateDNSName:       "",
		dead.ID:                       "",
		"ip-10-1-0-5.ec2.internal":    "",
		"ip-10-1-0-5":                 "",
		"ip-10-1-0-1.*":               "",
		"ip-10-1-0-?.ec2.internal":    "",
		"i-*":                         "",
		"*":                           "",
	}
	want["ip-10-1-0-1"] = want["ip-10-1-0-1.ec2.internal"]
	want["ip-10-1-0-3.corp.example"] = want["ip-10-1-0-3.ec2.internal"]
	want["ip-10-1-0-3.us-west-2.compute.internal"] = ""
	var queries []providers.Query
	for name := range want {
		queries = append(queries, queryName(name))
	}
	got := map[string]string{}
	for i, result := range f.lookup(queries...) {
		got[queries[i].Node.Name] = result.Machine.ProviderID
		if result.State != providers.Running && result.State != providers.NotFound {
			t.Errorf("%s is %v: %v", queries[i].Node.Name, result.State, result.Err)
		}
	}
	expectEqual(t, "providerIDs by name", want, got)
	f.expectCalls(map[string]int{getIdentity: 1, describeInstances: 3})

	f.expect([]providers.Query{queryName("worker-7"), queryName("ip-10-1-0-1.*")}, providers.NotFound)
	f.expectCalls(nil)
}

func TestTwoInstancesWithOneNameAreNotClaimed(t *testing.T) {
	f := newFixture(t)
	twins := f.LaunchMany(2, ec2double.Instance{Host: awsaccess.Host{PrivateIP: "10.1.0.1"}})
	err := f.expectOne(query(twins[0].NodeWithoutID()), providers.Unknown).Err
	expectEqual(t, "ambiguous", true, errors.Is(err, providers.ErrAmbiguous))
	expectError(t, err, twins[0].ID, twins[1].ID)
}

func TestFargate(t *testing.T) {
	f := newFixture(t, "NodeIPFamilies = ipv4,ipv6")
	f.AddFargate(ec2double.Interface{IPv4: []string{"10.0.1.2"}, IPv6: []string{"2001:db8::2"}})
	f.AddFargate(ec2double.Interface{IPv4: []string{"10.0.1.2"}, VPC: "vpc-other"})
	f.AddFargate(ec2double.Interface{IPv4: []string{"10.0.1.3"}, Detached: true})
	f.AddFargate(ec2double.Interface{IPv4: []string{"10.0.1.4", "10.0.1.5"}})
	pod := queryID("aws:///us-east-1a/3f2a/fargate-ip-10-0-1-2.ec2.internal")
	pod.Initialize = true

	results := f.expect([]providers.Query{pod, queryID("aws:///us-east-1a/fargate-10.0.1.3"), queryID("aws:///us-east-1a/fargate-10.0.1.5")},
		providers.Running, providers.NotFound)
	machine := results[0].Machine
	expectEqual(t, "addresses", []string{"InternalIP 10.0.1.2", "InternalDNS ip-10-0-1-2.ec2.internal", "InternalIP 2001:db8::2"}, spell(machine.Addresses))
	machine.Addresses = nil
	expectEqual(t, "machine", providers.Machine{
		ProviderID: "aws:///us-east-1a/fargate-10.0.1.2", Scope: f.Scope(), Zone: "us-east-1a", Region: "us-east-1",
		Labels: map[string]string{zoneIDLabel: "sim1-az1"},
	}, machine)
	f.expectCalls(map[string]int{getIdentity: 1, "DescribeNetworkInterfaces": 1, describeZones: 1})

	f.open("[Global]\nRegion = us-east-1\n")
	expectError(t, f.expectOne(pod, providers.Unknown).Err, "several machines", "vpc-other")
	f.expectOne(queryID("aws:///us-east-1a/fargate-10.0.1.4"), providers.Running)
	f.RemoveFargate("10.0.1.2")
	f.expectOne(pod, providers.NotFound)
}

func TestMachinesThatAnAWSServiceManagesAreFound(t *testing.T) {
	f := newFixture(t)
	instance := f.Launch(ec2double.Instance{Managed: true})
	f.AddFargate(ec2double.Interface{IPv4: []string{"10.0.1.2"}, Managed: true})
	f.expect([]providers.Query{query(instance.Node()), query(instance.NodeWithoutID()), queryID("aws:///us-east-1a/fargate-10.0.1.2")}, providers.Running)
}

func TestShowsAnyMachine(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *ec2double.Options) { o.EmptyPages = true })
	shows := func(scope string) bool {
		shown, err := f.backend.(providers.ScopeChecker).ShowsAnyMachine(t.Context(), scope)
		must(t, err)
		return shown
	}
	expectEqual(t, "in an empty account", false, shows(f.Scope()))

	f.LaunchMany(20, ec2double.Instance{State: ec2double.Stopped, Tags: map[string]string{}})
	f.proxy.ResetCalls()
	expectEqual(t, "with stopped instances of no cluster", true, shows(f.Scope()))
	f.expectCalls(map[string]int{describeInstances: 2})
	expectEqual(t, "in another account", false, shows(f.server.Account(otherAccount).Scope()))
}

// The codes are those that the SDK documents for StateReason.
func TestAnInstanceThatMayResumeIsNotPoweredOff(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		reason                   string
		canHibernate, poweredOff bool
	}{
		{"Client.UserInitiatedShutdown", false, true},
		{"Client.InstanceInitiatedShutdown", false, true},
		{"Client.UserInitiatedShutdown", true, true},
		{"Client.UserInitiatedHibernate", true, false},
		{"Client.InstanceInitiatedShutdown", true, false},
		{"Server.SpotInstanceShutdown", false, false},
	} {
		instance := f.Launch(ec2double.Instance{State: ec2double.Stopped, StateReason: c.reason, CanHibernate: c.canHibernate})
		if got := f.expectOne(known(instance)[0], providers.Stopped); got.Machine.PoweredOff != c.poweredOff {
			t.Errorf("%+v: PoweredOff is %t", c, got.Machine.PoweredOff)
		}
	}
}
