package vcenter

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// VM describes a virtual machine. The zero value makes a running Ubuntu guest
// with 2 CPUs, 4 GiB and one address.
type VM struct {
	// Name is the display name, and the default HostName.
	Name string
	// UUID is the BIOS UUID. Several VMs may share one.
	UUID     string
	HostName string
	NICs     []NIC

	// Zone, if set, puts the VM in a cluster tagged with it and with Region.
	Zone, Region string
	// Datacenter is an inventory path, such as "dc2" or "europe/dc3".
	Datacenter string

	CPUs, MemoryMB int32
	GuestID        string
	ExtraConfig    map[string]string

	// Template and Placeholder, a Site Recovery Manager's, imply PoweredOff.
	Template, Placeholder, PoweredOff bool
	// NoTools keeps the guest from reporting its name and NICs.
	NoTools bool

	// Ref is the value of the managed object reference. CreateVM sets it.
	Ref string
}

// NIC is a network interface as the guest reports it.
type NIC struct {
	Network   string
	Addresses []string
	// GuestOnly marks an interface with no virtual device, such as a CNI's.
	GuestOnly bool
}

// ProviderID returns the providerID of the VM's Node.
func (vm VM) ProviderID() string { return "vsphere://" + strings.ToLower(vm.UUID) }

// SwappedUUID returns the UUID in the byte order that some guests report.
func (vm VM) SwappedUUID() string {
	groups := strings.Split(vm.UUID, "-")
	for i, group := range groups[:3] {
		var pairs []string
		for pair := range slices.Chunk([]byte(group), 2) {
			pairs = slices.Insert(pairs, 0, string(pair))
		}
		groups[i] = strings.Join(pairs, "")
	}
	return strings.Join(groups, "-")
}

// Node returns what the VM's kubelet registers with --cloud-provider=external:
// a tainted Node with no providerID.
func (vm VM) Node() *v1.Node {
	name := strings.ToLower(vm.HostName)
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Spec: v1.NodeSpec{Taints: []v1.Taint{
			{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule},
		}},
		Status: v1.NodeStatus{NodeInfo: v1.NodeSystemInfo{SystemUUID: vm.SwappedUUID()}},
	}
}

// withDefaults completes the description of a server's nth VM.
func (vm VM) withDefaults(n int) VM {
	vm.UUID = cmp.Or(vm.UUID, string(uuid.NewUUID()))
	vm.Name = cmp.Or(vm.Name, fmt.Sprintf("node-%.8s", uuid.NewUUID()))
	vm.HostName = cmp.Or(vm.HostName, vm.Name)
	vm.Datacenter = cmp.Or(vm.Datacenter, Datacenter)
	vm.CPUs, vm.MemoryMB = cmp.Or(vm.CPUs, 2), cmp.Or(vm.MemoryMB, 4096)
	vm.GuestID = cmp.Or(vm.GuestID, "ubuntu64Guest")
	vm.PoweredOff = vm.PoweredOff || vm.Template || vm.Placeholder
	if vm.Zone != "" {
		vm.Region = cmp.Or(vm.Region, Region)
	}
	if vm.NICs == nil {
		address := netip.AddrFrom4([4]byte{10, byte(20 + n>>16), byte(n >> 8), byte(n)})
		vm.NICs = []NIC{{Network: Network, Addresses: []string{address.String()}}}
	}
	return vm
}

func (vm VM) config() *types.VirtualMachineConfigInfo {
	config := &types.VirtualMachineConfigInfo{Name: vm.Name, Uuid: vm.UUID, Template: vm.Template, GuestId: vm.GuestID}
	if vm.Placeholder {
		config.ManagedBy = &types.ManagedByInfo{ExtensionKey: "com.vmware.vcDr", Type: "placeholderVm"}
	}
	for key, value := range vm.ExtraConfig {
		config.ExtraConfig = append(config.ExtraConfig, &types.OptionValue{Key: key, Value: value})
	}
	return config
}

func (vm VM) guest() *types.GuestInfo {
	if vm.PoweredOff || vm.NoTools {
		return &types.GuestInfo{}
	}
	guest := &types.GuestInfo{HostName: vm.HostName}
	for i, nic := range vm.NICs {
		info := types.GuestNicInfo{Network: nic.Network, IpAddress: nic.Addresses, DeviceConfigId: 4000 + int32(i)}
		if nic.GuestOnly {
			info.DeviceConfigId = -1
		} else if guest.IpAddress == "" && len(nic.Addresses) > 0 {
			guest.IpAddress = nic.Addresses[0]
		}
		guest.Net = append(guest.Net, info)
	}
	return guest
}

// describe makes the simulator's object show vm.
func (vm VM) describe(object *mo.VirtualMachine) {
	object.Config, object.Guest = vm.config(), vm.guest()
	object.Summary.Config = types.VirtualMachineConfigSummary{
		Name: vm.Name, Uuid: vm.UUID, NumCpu: vm.CPUs, MemorySizeMB: vm.MemoryMB, GuestId: vm.GuestID,
	}
	object.Runtime.ConnectionState = types.VirtualMachineConnectionStateConnected
	object.Runtime.PowerState = types.VirtualMachinePowerStatePoweredOn
	if vm.PoweredOff {
		object.Runtime.PowerState = types.VirtualMachinePowerStatePoweredOff
	}
}
