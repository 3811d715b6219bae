package e2e

import (
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func (w *world) joinWithoutID(name, systemUUID string) string {
	w.t.Helper()
	return w.join(cluster.NodeSpec{Name: name, SystemUUID: systemUUID, Uninitialized: true, NotReady: true})
}

func TestNodesWithoutProviderIDAreClaimedByTheRightBackend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	east, west := w.addEC2("aws-east", "us-east-1"), w.addEC2("aws-west", "us-west-2")
	lab, plant := w.addVCenter("vsphere-lab"), w.addVCenter("vsphere-plant")
	inEast, inWest := east.LaunchMany(2, ec2double.Instance{}), west.Launch(ec2double.Instance{Host: awsaccess.Host{ID: "i-0bbbbbbbbbbbbbbb1"}})
	plain, swapped, named := lab.create(vcenter.VM{}), plant.create(vcenter.VM{}), lab.create(vcenter.VM{HostName: "db-1"})
	// Its host name is that of an EC2 instance, whose systemUUID contradicts it.
	lab.create(vcenter.VM{HostName: inWest.PrivateDNSName})
	w.start()

	for _, tc := range []struct{ evidence, node, systemUUID, shard, providerID string }{
		{"private DNS name", inEast[0].PrivateDNSName, "", "aws-east", inEast[0].ProviderID()},
		{"instance ID in the name", inEast[1].ID + ".ec2.internal", "", "aws-east", inEast[1].ProviderID()},
		{"private DNS name in another region", inWest.PrivateDNSName, "ec2a1b2c-0000-4000-8000-0123456789ab", "aws-west", inWest.ProviderID()},
		{"systemUUID", "worker-1", strings.ToUpper(plain.UUID), "vsphere-lab", plain.ProviderID()},
		{"byte-swapped systemUUID", "worker-2", swapped.SwappedUUID(), "vsphere-plant", swapped.ProviderID()},
		{"guest host name", "db-1", "", "vsphere-lab", named.ProviderID()},
	} {
		node := w.awaitNode(w.joinWithoutID(tc.node, tc.systemUUID), initializedBy(tc.shard))
		if node.Spec.ProviderID != tc.providerID {
			t.Errorf("%s: providerID %q, want %q", tc.evidence, node.Spec.ProviderID, tc.providerID)
		}
	}
}

func TestWeakEvidenceClaimsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	original := vsphere.create(vcenter.VM{})
	vsphere.create(vcenter.VM{UUID: original.UUID})
	replica := w.start()
	taken := w.addNode(vsphere)

	unclaimed := []string{
		w.joinWithoutID(aws.Launch(ec2double.Instance{Tags: map[string]string{}}).PrivateDNSName, ""),
		w.joinWithoutID(vsphere.create(vcenter.VM{}).HostName, "11111111-2222-4333-8444-555555555555"),
		w.join(cluster.NodeSpec{Name: aws.launch().Name, NotReady: true}), // Its kubelet wants no cloud provider.
		w.joinWithoutID("cloned", original.UUID),
		w.joinWithoutID("second-name", taken.SystemUUID),
	}
	w.awaitEvent("Node", "cloned", "ClaimRefused", "several machines")
	w.awaitEvent("Node", "second-name", "ClaimRefused", taken.Name)
	w.addNode(vsphere)
	w.outlastGrace(aws)
	w.expectUntouched(replica, unclaimed...)
}
