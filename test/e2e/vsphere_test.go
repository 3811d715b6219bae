package e2e

import (
	"encoding/base64"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func nic(network string, addresses ...string) vcenter.NIC {
	return vcenter.NIC{Network: network, Addresses: addresses}
}

func addressesOf(node *v1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		addresses = append(addresses, string(address.Type)+" "+address.Address)
	}
	return addresses
}

func TestVSphereNodesGetTheDocumentedAddresses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	w.configure("vsphere", vcenter.Config(vsphere.Server)+`
global:
  ipFamily: [ipv4]
nodes:
  internalNetworkSubnetCidr: 10.2.0.0/16,10.1.0.0/16
  excludeInternalNetworkSubnetCidr: 10.1.0.100/32
  externalVmNetworkName: dmz
`)
	w.start()

	static := base64.StdEncoding.EncodeToString([]byte("network: {ethernets: {eth0: {addresses: [192.168.0.9/24]}}}"))
	for _, tc := range []struct {
		rule string
		vm   vcenter.VM
		want []string
	}{
		{
			"where no rule matches, the first usable address is both internal and external",
			vcenter.VM{NICs: []vcenter.NIC{
				{Addresses: []string{"10.2.0.1"}, GuestOnly: true},
				nic("lan", "169.254.0.1", "fd00::1", "192.168.0.1", "192.168.0.2"),
			}},
			[]string{"InternalIP 192.168.0.1", "ExternalIP 192.168.0.1"},
		},
		{
			"subnets count in their order, and an internal match alone gives no external address",
			vcenter.VM{NICs: []vcenter.NIC{nic("lan", "10.1.0.1", "10.2.0.1")}},
			[]string{"InternalIP 10.2.0.1"},
		},
		{
			"an excluded address is passed over, and a network's name matches in any case",
			vcenter.VM{NICs: []vcenter.NIC{nic("DMZ", "203.0.113.7"), nic("lan", "10.1.0.100", "10.1.0.2")}},
			[]string{"InternalIP 10.1.0.2", "ExternalIP 203.0.113.7"},
		},
		{
			"static addresses come first",
			vcenter.VM{
				NICs:        []vcenter.NIC{nic("lan", "192.168.0.8", "192.168.0.9")},
				ExtraConfig: map[string]string{"guestinfo.metadata": static, "guestinfo.metadata.encoding": "base64"},
			},
			[]string{"InternalIP 192.168.0.9", "ExternalIP 192.168.0.9"},
		},
	} {
		tc.vm.HostName = "Guest.example.com"
		node := w.awaitNode(w.join(vmNode(vsphere.create(tc.vm))), initializedBy("vsphere"))
		if diff := cmp.Diff(append([]string{"Hostname Guest.example.com"}, tc.want...), addressesOf(node)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.rule, diff)
		}
	}
}

func TestVSphereNodesGetTheDocumentedLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	w.configure("vsphere", vcenter.ConfigWithZones(vsphere.Server))
	vm := vsphere.create(vcenter.VM{Zone: "zone-a", CPUs: 4, MemoryMB: 8700, GuestID: "rhel9_64Guest"})
	w.must(vsphere.Tag(vm, vcenter.OnVM, vcenter.ZoneCategory, "loses-to-the-cluster"))
	w.start("--node-labels=site=berlin,team=,pool=default,node-role.kubernetes.io/worker=")

	spec := vmNode(vm)
	spec.Labels = map[string]string{"pool": "gpu"}
	node := w.awaitNode(w.join(spec), initializedBy("vsphere"))
	const instanceType = "vsphere-vm.cpu-4.mem-8gb.os-rhel9"
	labels := map[string]string{
		v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64", "pool": "gpu",
		v1.LabelInstanceTypeStable: instanceType, v1.LabelInstanceType: instanceType,
		v1.LabelTopologyZone: "zone-a", v1.LabelFailureDomainBetaZone: "zone-a",
		v1.LabelTopologyRegion: vcenter.Region, v1.LabelFailureDomainBetaRegion: vcenter.Region,
		"site": "berlin", "team": "", shardLabel: "vsphere",
	}
	if diff := cmp.Diff(labels, node.Labels); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[string]string{scopeAnnotation: vsphere.Scope(), handleAnnotation: vm.Ref}, node.Annotations); diff != "" {
		t.Errorf("annotations (-want +got):\n%s", diff)
	}
}

func TestAVSphereNodeWaitsForItsGuestToReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	vm := vsphere.create(vcenter.VM{NoTools: true})
	w.start()

	w.awaitEvent("Node", w.join(vmNode(vm)), "InitializationBlocked")
	w.must(vsphere.Update(vm, func(vm *vcenter.VM) { vm.NoTools = false }))
	w.awaitNode(vm.Name, initializedBy("vsphere"))
}
