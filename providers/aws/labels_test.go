package aws

import (
	"net/http"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const firstLayer = "topology.k8s.aws/network-node-layer-1"

func withTopology(instanceType string) ec2double.Instance {
	return ec2double.Instance{Type: instanceType, NetworkNodes: []string{"nn-top", "nn-middle", "nn-leaf"}}
}

func TestMachineOfANewNode(t *testing.T) {
	f := newFixture(t)
	instance := f.Launch(withTopology("p5.48xlarge"))
	machine := f.expect(joining(instance), providers.Running)[0].Machine
	machine.Addresses = nil
	expectEqual(t, "machine", providers.Machine{
		ProviderID: "aws:///us-east-1a/" + instance.ID, Scope: f.Scope(), InstanceType: "p5.48xlarge", Zone: "us-east-1a", Region: "us-east-1",
		Labels: map[string]string{
			"topology.k8s.aws/zone-id": "sim1-az1", firstLayer: "nn-top",
			"topology.k8s.aws/network-node-layer-2": "nn-middle", "topology.k8s.aws/network-node-layer-3": "nn-leaf",
		},
	}, machine)
}

func TestLabelsAreNotLookedUpWithoutNeed(t *testing.T) {
	f := newFixture(t)
	instance, dead := f.Launch(withTopology("p5.48xlarge")), f.Launch(ec2double.Instance{State: ec2double.Terminated})
	labelled := joining(instance)[0]
	labelled.Node.Labels[zoneIDLabel], labelled.Node.Labels[firstLayer] = "given", "given"
	f.expect([]providers.Query{known(instance)[0], labelled, joining(dead)[0]}, providers.Running, providers.Running, providers.Terminated)
	f.expectCalls(map[string]int{getIdentity: 1, describeInstances: 1})
}

func TestZoneIDs(t *testing.T) {
	f := newFixture(t)
	usual := f.Launch(ec2double.Instance{})
	local := f.Launch(ec2double.Instance{Host: awsaccess.Host{Zone: "us-east-1-bos-1a"}})

	f.Deny(describeZones, true)
	expectError(t, f.expect(joining(usual), providers.Running)[0].Machine.Incomplete, "us-east-1a", "UnauthorizedOperation")

	f.Deny(describeZones, false)
	results := f.expect(joining(usual, local), providers.Running)
	must(t, results[0].Machine.Incomplete)
	expectError(t, results[1].Machine.Incomplete, "does not list zone us-east-1-bos-1a")

	f.server.AddZone(local.Zone, "sim1-bos1-az1")
	expectEqual(t, "zone ID", "sim1-bos1-az1", f.expect(joining(local), providers.Running)[0].Machine.Labels[zoneIDLabel])
}

func TestANewZoneHoldsUpNoNodeOfAKnownOne(t *testing.T) {
	f := newFixture(t)
	usual := f.Launch(ec2double.Instance{})
	f.expect(joining(usual), providers.Running)
	f.inject(describeZones, faultproxy.Hang())
	running := f.stream(joining(f.Launch(ec2double.Instance{Host: awsaccess.Host{Zone: "us-east-1-bos-1a"}}), usual))
	expectEqual(t, "first answer", 1, <-running)
	expectEqual(t, "answers while the zone list hangs", 0, len(running))
}

func TestTopologyIsAskedInHundreds(t *testing.T) {
	f := newFixture(t)
	for _, result := range f.expect(joining(f.LaunchMany(150, withTopology("g6e.xlarge"))...), providers.Running) {
		expectEqual(t, "first layer", "nn-top", result.Machine.Labels[firstLayer])
	}
	expectEqual(t, "topology calls", 2, f.proxy.Count(describeTopology))
}

func TestWhatIsRememberedOfMissingTopology(t *testing.T) {
	for _, test := range []struct {
		name       string
		first      ec2double.Instance
		fault      faultproxy.Fault
		remembered bool
	}{
		{"a type without one", ec2double.Instance{Type: "m5.large"}, nil, true},
		{"a pending instance says nothing of its type", ec2double.Instance{Type: "m5.large", State: "pending"}, nil, false},
		{"a required type is always asked", ec2double.Instance{Type: "p5.48xlarge"}, nil, false},
		{"no right", ec2double.Instance{Type: "p5.48xlarge"}, faultproxy.EC2Error(http.StatusForbidden, "UnauthorizedOperation", ""), true},
		{"no such API in the region", ec2double.Instance{Type: "p5.48xlarge"}, faultproxy.EC2Error(http.StatusBadRequest, "UnsupportedOperation", ""), true},
		{"an empty body", ec2double.Instance{Type: "m5.large"}, faultproxy.Reply(http.StatusOK, "text/xml", ""), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			rule := f.inject(describeTopology, test.fault)
			must(t, f.expect(joining(f.Launch(test.first)), providers.Running)[0].Machine.Incomplete)
			rule.Remove()

			next := joining(f.Launch(withTopology(test.first.Type)))
			labelled := func() bool { return f.expect(next, providers.Running)[0].Machine.Labels[firstLayer] != "" }
			expectEqual(t, "labelled at once", !test.remembered, labelled())
			f.clock.Step(noTopologyTTL)
			expectEqual(t, "labelled a day later", true, labelled())
		})
	}
}

func TestATopologyErrorHoldsUpOnlyRequiredTypes(t *testing.T) {
	for pattern, want := range map[string][]bool{"": {true, false}, "^g6": {false, true}} {
		f := newFixture(t, "SupportedTopologyInstanceTypePattern = "+pattern)
		f.inject(describeTopology, faultproxy.EC2Error(http.StatusInternalServerError, "InternalError", ""))
		results := f.expect(joining(f.Launch(withTopology("trn1.32xlarge")), f.Launch(withTopology("g6e.xlarge"))), providers.Running)
		expectEqual(t, "waiting with the pattern "+pattern, want, []bool{results[0].Machine.Incomplete != nil, results[1].Machine.Incomplete != nil})
	}
}
