package vsphere

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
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

// vm is what one read showed of a virtual machine.
type vm struct {
	handle, name string
	id           uuid
	running      bool
	// standIn marks a template or a Site Recovery Manager placeholder, which
	// can carry the UUID of a node and cannot be one.
	standIn bool
	// unreadable says why nothing can be concluded from the other fields.
	unreadable error

	// parent is a folder or a vApp.
	parent, host, pool moref

	cpus, memoryMB int32
	guestID        string
	guest          guest
}

// guest is what VMware Tools reports, and what the guest was set up with.
type guest struct {
	hostName                   string
	nics                       []types.GuestNicInfo
	metadata, metadataEncoding string
}

func newVM(object types.ObjectContent) *vm {
	option := func(path string) string {
		text, _ := property[types.OptionValue](object, path).Value.(string)
		return text
	}
	manager := property[types.ManagedByInfo](object, pathManagedBy)
	placeholder := strings.HasPrefix(manager.ExtensionKey, "com.vmware.vcDr") && manager.Type == "placeholderVm"
	return &vm{
		handle:     object.Obj.Value,
		name:       property[string](object, "name"),
		id:         parseUUID(property[string](object, pathUUID)),
		running:    property[types.VirtualMachinePowerState](object, pathPower) == types.VirtualMachinePowerStatePoweredOn,
		standIn:    placeholder || property[bool](object, pathTemplate),
		unreadable: whyUnreadable(object),
		parent:     cmp.Or(property[moref](object, "parent"), property[moref](object, pathVApp)),
		host:       property[moref](object, pathHost),
		pool:       property[moref](object, pathPool),
		cpus:       property[int32](object, pathCPUs),
		memoryMB:   property[int32](object, pathMemory),
		guestID:    property[string](object, pathGuestID),
		guest: guest{
			hostName:         property[string](object, pathHostName),
			nics:             property[types.ArrayOfGuestNicInfo](object, pathNICs).GuestNicInfo,
			metadata:         option(pathMetadata),
			metadataEncoding: option(pathMetadataEncoding),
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
	if parseUUID(property[string](object, pathUUID)).isZero() || property[types.VirtualMachinePowerState](object, pathPower) == "" {
		return fmt.Errorf("it shows no configuration (connection state %q)", state)
	}
	return nil
}

func (m *vm) String() string {
	if m.name == "" {
		return "VM " + m.handle
	}
	return fmt.Sprintf("VM %q (%s)", m.name, m.handle)
}
