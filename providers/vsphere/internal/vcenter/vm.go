package vcenter

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

const (
	pathUUID       = "config.uuid"
	pathTemplate   = "config.template"
	pathManagedBy  = "config.managedBy"
	pathCPUs       = "summary.config.numCpu"
	pathMemory     = "summary.config.memorySizeMB"
	pathGuestID    = "summary.config.guestId"
	pathPower      = "runtime.powerState"
	pathConnection = "runtime.connectionState"
	pathHost       = "runtime.host"
	pathPool       = "resourcePool"
	pathVApp       = "parentVApp"
	pathHostName   = "guest.hostName"
	pathNICs       = "guest.net"

	// The rest of extraConfig is large, and holds the guest's bootstrap secrets.
	pathMetadata         = `config.extraConfig["guestinfo.metadata"]`
	pathMetadataEncoding = `config.extraConfig["guestinfo.metadata.encoding"]`
)

func vmPaths() []string {
	return []string{
		pathUUID, pathTemplate, pathManagedBy, pathCPUs, pathMemory, pathGuestID, pathPower, pathConnection,
		pathHost, pathPool, pathVApp, pathHostName, pathNICs, pathMetadata, pathMetadataEncoding,
	}
}

// VM is what one read showed of a virtual machine.
type VM struct {
	// Handle is the value of its managed object reference, such as "vm-42".
	Handle  string
	name    string
	UUID    smbios.UUID
	Running bool
	// PoweredOff is false for a suspended VM. It is also false while vCenter has lost
	// touch with the host, as the power state is then only the last one that it knew.
	PoweredOff bool
	// Placeholder marks a template or a Site Recovery Manager placeholder. It can
	// have the UUID of a Node's VM, but cannot run.
	Placeholder bool
	// Unreadable says why nothing can be concluded from the other fields.
	Unreadable error

	// parent is a folder or a vApp.
	parent, host, pool moref

	CPUs, MemoryMB int32
	GuestID        string
	Guest          Guest
}

// Guest is what VMware Tools reports, and what the guest was set up with.
type Guest struct {
	HostName                   string
	NICs                       []types.GuestNicInfo
	Metadata, MetadataEncoding string
}

func newVM(object types.ObjectContent) *VM {
	option := func(path string) string {
		text, _ := property[types.OptionValue](object, path).Value.(string)
		return text
	}
	manager := property[types.ManagedByInfo](object, pathManagedBy)
	placeholder := strings.HasPrefix(manager.ExtensionKey, "com.vmware.vcDr") && manager.Type == "placeholderVm"
	power := property[types.VirtualMachinePowerState](object, pathPower)
	connected := property[types.VirtualMachineConnectionState](object, pathConnection) == types.VirtualMachineConnectionStateConnected
	return &VM{
		Handle:      object.Obj.Value,
		name:        property[string](object, "name"),
		UUID:        smbios.ParseUUID(property[string](object, pathUUID)),
		Running:     power == types.VirtualMachinePowerStatePoweredOn,
		PoweredOff:  power == types.VirtualMachinePowerStatePoweredOff && connected,
		Placeholder: placeholder || property[bool](object, pathTemplate),
		Unreadable:  whyUnreadable(object),
		parent:      cmp.Or(property[moref](object, "parent"), property[moref](object, pathVApp)),
		host:        property[moref](object, pathHost),
		pool:        property[moref](object, pathPool),
		CPUs:        property[int32](object, pathCPUs),
		MemoryMB:    property[int32](object, pathMemory),
		GuestID:     property[string](object, pathGuestID),
		Guest: Guest{
			HostName:         property[string](object, pathHostName),
			NICs:             property[types.ArrayOfGuestNicInfo](object, pathNICs).GuestNicInfo,
			Metadata:         option(pathMetadata),
			MetadataEncoding: option(pathMetadataEncoding),
		},
	}
}

func whyUnreadable(object types.ObjectContent) error {
	for _, missing := range object.MissingSet {
		if missing.Path != pathMetadata && missing.Path != pathMetadataEncoding && missing.Fault.Fault != nil {
			return fmt.Errorf("its %s cannot be read: %w", missing.Path, soap.WrapVimFault(missing.Fault.Fault))
		}
	}
	state := property[types.VirtualMachineConnectionState](object, pathConnection)
	if state == types.VirtualMachineConnectionStateInaccessible || state == types.VirtualMachineConnectionStateInvalid {
		return fmt.Errorf("it is %s", state)
	}
	if smbios.ParseUUID(property[string](object, pathUUID)).IsZero() || property[types.VirtualMachinePowerState](object, pathPower) == "" {
		return fmt.Errorf("it shows no configuration (connection state %q)", state)
	}
	return nil
}

// String names the VM for a message.
func (vm *VM) String() string {
	if vm.name == "" {
		return "VM " + vm.Handle
	}
	return fmt.Sprintf("VM %q (%s)", vm.name, vm.Handle)
}
