package vsphere

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func compress(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return encode(packed.String())
}

func TestAddressRules(t *testing.T) {
	g := vcenter.Guest{HostName: "Node", NICs: []types.GuestNicInfo{
		{Network: "cni", DeviceConfigId: -1, IpAddress: []string{"100.64.0.1"}},
		{Network: "Private", IpAddress: []string{"junk", "0.0.0.0", "127.0.0.1", "169.254.0.1", "fe80::1", "ff02::1", "10.0.0.1", "10.0.1.1", "fd00::1"}},
		{Network: "Public", IpAddress: []string{"192.0.2.1", "2001:db8::1"}},
	}}
	for name, tc := range map[string]struct{ nodes, families, want string }{
		"by default both are the first usable address": {"", "", "In 10.0.0.1, Ex 10.0.0.1"},
		"an internal rule alone gives no external IP":  {"internalNetworkSubnetCidr: 10.0.1.0/24", "", "In 10.0.1.1"},
		"an external rule alone gives no internal IP":  {"externalVmNetworkName: PUBLIC", "", "Ex 192.0.2.1"},
		"subnets count in the order of the file":       {"internalNetworkSubnetCidr: '172.16.0.0/12,192.0.2.0/24,10.0.0.0/8'", "", "In 192.0.2.1"},
		"a subnet beats a network":                     {"internalNetworkSubnetCidr: 10.0.1.0/24, internalVmNetworkName: Public", "", "In 10.0.1.1"},
		"a network backs up a subnet":                  {"internalNetworkSubnetCidr: 172.16.0.0/12, internalVmNetworkName: Public", "", "In 192.0.2.1"},
		"a rule that matches nothing is no rule":       {"internalVmNetworkName: cni", "", "In 10.0.0.1, Ex 10.0.0.1"},
		"each side has its own excludes": {
			"excludeInternalNetworkSubnetCidr: 10.0.0.1/32, excludeExternalNetworkSubnetCidr: 10.0.0.0/8", "", "In 10.0.1.1, Ex 192.0.2.1",
		},
		"an exclude beats a subnet": {"internalNetworkSubnetCidr: 10.0.0.0/8, excludeInternalNetworkSubnetCidr: 10.0.0.0/24", "", "In 10.0.1.1"},
		"families come in their order": {
			"internalVmNetworkName: private, externalVmNetworkName: public", "ipv6, ipv4", "In fd00::1, Ex 2001:db8::1, In 10.0.0.1, Ex 192.0.2.1",
		},
		"two networks of which it is on neither": {"internalVmNetworkName: cni, externalVmNetworkName: b", "", `the guest is on neither network "cni" nor "b"`},
		"a family with no address": {
			"excludeInternalNetworkSubnetCidr: '::/0', excludeExternalNetworkSubnetCidr: '::/0'", "ipv4, ipv6", "the guest reports no usable IPv6 address",
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := fmt.Sprintf("global: {server: vc.test, user: u, password: p, ipFamily: [%s]}\nnodes: {%s}", tc.families, tc.nodes)
			loaded, err := newSetup(t, file).load(t.Context())
			check(t, err)
			addresses, err := nodeAddresses(g, addressRules{families: loaded.VCenters[0].Families, internal: loaded.Nodes.Internal, external: loaded.Nodes.External})
			got := abbreviate(addresses)
			if err != nil && err.Error() != tc.want || err == nil && got != "Ho Node, "+tc.want {
				t.Errorf("got %q, %v; want %q", got, err, tc.want)
			}
		})
	}
}

const ethernets = "ethernets:\n  z: {addresses: [10.0.0.9/24, '2001:DB8::1/64']}\n  a: {addresses: [junk, 10.0.0.1/8]}\n"

func TestStaticAddresses(t *testing.T) {
	const inOrder = "[10.0.0.9 2001:db8::1 10.0.0.1]"
	nested := func(encoding, network string) string {
		return encode("network.encoding: " + encoding + "\nnetwork: " + network)
	}
	plain := encode("network:\n  " + strings.ReplaceAll(ethernets, "\n", "\n  "))
	for name, tc := range map[string]struct{ metadata, encoding, want string }{
		"in the order of the document": {plain, "base64", inOrder},
		"JSON":                         {encode(`{"network": {"ethernets": {"a": {"addresses": ["10.0.0.1/8"]}}}}`), "base64", "[10.0.0.1]"},
		"a network in base64":          {nested("b64", encode(ethernets)), "base64", inOrder},
		"a network in gzip":            {nested("gzip+base64", compress(ethernets)), "base64", inOrder},
		"a network that is not gzip":   {nested("gz+b64", encode(ethernets)), "base64", "[]"},
		"an encoding other than stock": {plain, "b64", "[]"},
		"not base64":                   {"%%%", "base64", "[]"},
		"not YAML":                     {encode("{"), "base64", "[]"},
		"no network":                   {encode("hostname: a"), "base64", "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := fmt.Sprint(staticAddresses(tc.metadata, tc.encoding)); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func FuzzStaticAddresses(f *testing.F) {
	f.Add("network: {ethernets: {a: &x {addresses: [10.0.0.1/8]}, b: *x, <<: *x}}")
	f.Add(ethernets)
	f.Fuzz(func(t *testing.T, text string) {
		for _, metadata := range []string{text, "network.encoding: gz+b64\nnetwork: " + compress(text)} {
			addresses := staticAddresses(encode(metadata), "base64")
			for _, address := range addresses {
				if !address.IsValid() || len(addresses) > maxStaticAddresses {
					t.Fatalf("%q gave %v", metadata, addresses)
				}
			}
		}
	})
}

func TestOSNames(t *testing.T) {
	for guestID, want := range map[string]string{
		"ubuntu64Guest": "ubuntu", "ubuntuGuest": "ubuntu", "rhel7Guest": "rhel7", "rhel10_64Guest": "rhel10", "rhel8Guest": "unknown",
		"debian10_64Guest": "debian10", "debian11_64Guest": "unknown", "centos64Guest": "centos64", "centos8_64Guest": "unknown",
		"oracleLinux64Guest": "oracleLinux", "oracleLinux6_64Guest": "oracleLinux6", "winXPPro64Guest": "winxppro", "winNTGuest": "winnt",
		"other3xLinux64Guest": "linux", "other4xLinux64Guest": "unknown", "genericLinuxGuest": "linux", "otherGuest64": "other",
		"darwin11Guest": "darwin", "darwin16_64Guest": "darwin", "darwin17_64Guest": "unknown", "coreos64Guest": "coreos",
		"vmwarePhoton64Guest": "photon", "redhatGuest": "rhel", "windows9_64Guest": "win10", "windows7Guest": "win7",
		"windows9Server64Guest": "win10server", "windows2019srv_64Guest": "unknown", "vmkernel65Guest": "vmkernel65", "": "unknown",
	} {
		if got := osName(guestID); got != want {
			t.Errorf("osName(%q) = %q, want %q", guestID, got, want)
		}
	}
}

// Each case goes through a lookup, and through the check that the node controller makes of a --node-ip.
func TestAddressesThatTheNodeUses(t *testing.T) {
	server := sim.NewForTest(t)
	vm := create(t, server, sim.VM{HostName: "node", NICs: []sim.NIC{
		{Network: "Private", Addresses: []string{"10.1.0.100", "10.1.0.7", "fd00::7"}},
		{Network: "Public", Addresses: []string{"192.0.2.1"}},
		{GuestOnly: true, Addresses: []string{"172.16.0.7"}},
	}})
	const split = "internalVmNetworkName: Private, externalVmNetworkName: Public"
	for name, tc := range map[string]struct {
		nodes, nodeIP, internalIP string
		isNew                     bool
		want                      string
	}{
		"a --node-ip behind a floating address":  {nodeIP: "10.1.0.7", isNew: true, want: "In 10.1.0.7, Ex 10.1.0.7"},
		"a --node-ip on a bond or a tunnel":      {nodeIP: "172.16.0.7", isNew: true, want: "In 172.16.0.7, Ex 10.1.0.100"},
		"a --node-ip of both families":           {nodeIP: "10.1.0.7,fd00:0::7", isNew: true, want: "In 10.1.0.7, Ex 10.1.0.7, In fd00::7"},
		"a --node-ip outside the rule":           {nodes: "internalVmNetworkName: Public", nodeIP: "10.1.0.7", want: "In 10.1.0.7"},
		"a --node-ip that is the ExternalIP":     {nodes: split, nodeIP: "192.0.2.1", isNew: true, want: "In 10.1.0.100, Ex 192.0.2.1"},
		"a --node-ip that the VM lacks":          {nodeIP: "10.9.9.9", isNew: true, want: "In 10.1.0.100, Ex 10.1.0.100"},
		"a --node-ip beats the InternalIP":       {nodeIP: "10.1.0.100", internalIP: "10.1.0.7", want: "In 10.1.0.100, Ex 10.1.0.100"},
		"an InternalIP behind a floating one":    {internalIP: "10.1.0.7", want: "In 10.1.0.7, Ex 10.1.0.7"},
		"an InternalIP beside an ExternalIP":     {nodes: split, internalIP: "10.1.0.7", want: "In 10.1.0.7, Ex 192.0.2.1"},
		"an InternalIP outside a new rule":       {nodes: "internalVmNetworkName: Public", internalIP: "10.1.0.7", want: "In 10.1.0.7"},
		"an InternalIP that the VM has lost":     {internalIP: "10.9.9.9", want: "In 10.1.0.100, Ex 10.1.0.100"},
		"an InternalIP of a Node not yet in use": {internalIP: "10.1.0.7", isNew: true, want: "In 10.1.0.100, Ex 10.1.0.100"},
		"a --node-ip where all is excluded": {
			nodes: "excludeInternalNetworkSubnetCidr: 0.0.0.0/0, excludeExternalNetworkSubnetCidr: 0.0.0.0/0", nodeIP: "10.1.0.7", want: "In 10.1.0.7",
		},
	} {
		t.Run(name, func(t *testing.T) {
			query := recorded(server, vm)
			query.Initialize = tc.isNew
			if tc.nodeIP != "" {
				query.Node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: tc.nodeIP}
			}
			query.Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: tc.internalIP}}
			got := newRig(t, sim.Config(server)+"nodes: {"+tc.nodes+"}").expect(providers.Running, query).Machine
			if abbreviate(got.Addresses) != "Ho node, "+tc.want {
				t.Errorf("got %q (%v), want %q", abbreviate(got.Addresses), got.Incomplete, tc.want)
			}
			if tc.nodeIP != "" && tc.nodeIP != "10.9.9.9" {
				_, err := nodehelpers.GetNodeAddressesFromNodeIP(tc.nodeIP, got.Addresses)
				check(t, err)
			}
		})
	}
}

func abbreviate(addresses []v1.NodeAddress) string {
	var parts []string
	for _, address := range addresses {
		parts = append(parts, fmt.Sprintf("%.2s %s", address.Type, address.Address))
	}
	return strings.Join(parts, ", ")
}
