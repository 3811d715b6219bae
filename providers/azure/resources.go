package azure

import (
	"slices"
	"strings"
)

// kind is a type of resource: its name in the metrics, and the version of its API.
type kind struct{ name, version string }

const (
	computeVersion = "2025-04-01"
	networkVersion = "2024-05-01"

	// setNetworkVersion is the only one in which a uniform scale set shows its network resources.
	setNetworkVersion = "2018-10-01"
)

var (
	virtualMachines  = kind{"VirtualMachine", computeVersion}
	scaleSets        = kind{"ScaleSet", computeVersion}
	availabilitySets = kind{"AvailabilitySet", computeVersion}
	interfaces       = kind{"NetworkInterface", networkVersion}
	publicIPs        = kind{"PublicIPAddress", networkVersion}
	routeTables      = kind{"RouteTable", networkVersion}
	virtualNetworks  = kind{"VirtualNetwork", networkVersion}
)

// resource is what every resource has, and all that a reference to one has.
type resource struct{ ID string }

// key is the ID in lower case. Azure answers in any case.
func (r resource) key() string { return strings.ToLower(r.ID) }

type identified interface{ key() string }

type virtualMachine struct {
	resource
	Location string
	Zones    []string
	// SKU has the size of a VM in a uniform scale set.
	SKU        struct{ Name string }
	Properties struct {
		VMID                   string
		ProvisioningState      string
		HardwareProfile        struct{ VMSize string }
		OSProfile              struct{ ComputerName string }
		NetworkProfile         struct{ NetworkInterfaces []interfaceRef }
		InstanceView           *instanceView
		VirtualMachineScaleSet resource
		AvailabilitySet        resource
	}
}

type interfaceRef struct {
	resource
	Properties struct{ Primary bool }
}

type instanceView struct {
	PlatformFaultDomain int
	Statuses            []status
}

type status struct{ Code string }

func (v *instanceView) has(code string) bool {
	return slices.ContainsFunc(v.Statuses, func(s status) bool { return strings.EqualFold(s.Code, code) })
}

// scaleSet also serves for an availability set, which has only the tags.
type scaleSet struct {
	resource
	Tags       map[string]string
	Properties struct {
		OrchestrationMode     string
		VirtualMachineProfile struct {
			OSProfile struct{ ComputerNamePrefix string }
		}
	}
}

type networkInterface struct {
	resource
	Properties struct{ IPConfigurations []ipConfiguration }
}

type ipConfiguration struct {
	Properties struct {
		Primary          bool
		PrivateIPAddress string
		PublicIPAddress  resource
	}
}

type publicIP struct {
	resource
	Properties struct{ IPAddress string }
}
