package armdouble

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// VM describes a virtual machine. AddVM fills in what is left empty.
type VM struct {
	// Group is by default the ResourceGroup.
	Group string

	// Set names the scale set that has the VM, if any. That is uniform unless Flexible is true.
	Set      string
	Flexible bool
	// SetTags are the members of the set's tags, in JSON.
	SetTags string

	// Name is the resource's, or the instance ID in a uniform set. ComputerName is what its kubelet goes by.
	Name, ComputerName string
	UUID, Size         string

	// Zone is "1", "2", "3" or empty.
	Zone        string
	FaultDomain int

	IP, IPv6, PublicIP string
	// SecondIP is that of a further IP configuration.
	SecondIP string

	// ID is the resource's.
	ID string
}

// ProviderID returns the form that the stock CCM writes, with the resource group in lower case.
func (vm VM) ProviderID() string {
	return "azure://" + strings.Replace(vm.ID, "/"+vm.Group+"/", "/"+strings.ToLower(vm.Group)+"/", 1)
}

// NodeName returns the name that the VM's kubelet registers.
func (vm VM) NodeName() string { return strings.ToLower(vm.ComputerName) }

// NodeSpec returns what the VM's kubelet registers.
func (vm VM) NodeSpec() cluster.NodeSpec {
	return cluster.NodeSpec{Name: vm.NodeName(), ProviderID: vm.ProviderID(), SystemUUID: vm.UUID, Uninitialized: true}
}

// AddVM adds a running VM, with its network interface and any scale set or public address.
func (s *Server) AddVM(vm VM) VM {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	vm.Group = cmp.Or(vm.Group, ResourceGroup)
	vm.UUID = cmp.Or(vm.UUID, uuid.NewString())
	vm.Size = cmp.Or(vm.Size, "Standard_D2s_v3")
	vm.IP = cmp.Or(vm.IP, fmt.Sprintf("10.64.%d.%d", s.serial/250, s.serial%250+4))
	compute := s.groupID(vm.Group) + "/providers/Microsoft.Compute/"
	set := compute + "virtualMachineScaleSets/" + vm.Set

	resource := jsondoc.Doc{}
	var nic, publicIP string
	if vm.Set != "" && !vm.Flexible {
		vm.Name = cmp.Or(vm.Name, strconv.Itoa(s.serial))
		number, _ := strconv.ParseInt(vm.Name, 10, 64)
		vm.ComputerName = fmt.Sprintf("%s%06s", vm.Set, strings.ToUpper(strconv.FormatInt(number, 36)))
		vm.ID = set + "/virtualMachines/" + vm.Name
		nic = vm.ID + "/networkInterfaces/nic"
		publicIP = nic + "/ipConfigurations/ipv4/publicIPAddresses/public"
		resource = jsondoc.Parse(`{"name":"%s_%s","instanceId":%[2]q,"sku":{"name":%q}}`, vm.Set, vm.Name, vm.Size)
	} else {
		vm.Name = cmp.Or(vm.Name, fmt.Sprint("azvm-", s.serial))
		vm.ComputerName = cmp.Or(vm.ComputerName, vm.Name)
		vm.ID = compute + "virtualMachines/" + vm.Name
		nic = s.networkID(vm.Group, "networkInterfaces/"+vm.Name+"-nic")
		publicIP = s.networkID(vm.Group, "publicIPAddresses/"+vm.Name+"-ip")
	}
	resource["properties"] = map[string]any(jsondoc.Parse(`{"vmId":%q,"hardwareProfile":{"vmSize":%q},"osProfile":{"computerName":%q},
		"networkProfile":{"networkInterfaces":[{"id":%q,"properties":{"primary":true}}]}}`, vm.UUID, vm.Size, vm.ComputerName, nic))
	resource["instanceView"] = instanceView(vm, "running")
	if vm.Zone != "" {
		resource["zones"] = []string{vm.Zone}
	}
	if vm.Set != "" {
		mode := "Uniform"
		if vm.Flexible {
			mode = "Flexible"
			resource.Set("properties.virtualMachineScaleSet.id", set)
		}
		s.store(set, jsondoc.Parse(`{"tags":{%s},"properties":{"orchestrationMode":%q,"virtualMachineProfile":{"osProfile":{"computerNamePrefix":%q}}}}`,
			vm.SetTags, mode, vm.Set))
	}
	// Compute gives the resource group in upper case, whatever it was created with.
	s.store(strings.Replace(vm.ID, "/"+vm.Group+"/", "/"+strings.ToUpper(vm.Group)+"/", 1), resource)
	s.addInterface(vm, nic, publicIP)
	return vm
}

func (s *Server) addInterface(vm VM, id, publicIP string) {
	const configuration = `{"name":%q,"properties":{"primary":%t,"privateIPAddress":%q,"privateIPAddressVersion":%q}}`
	configurations := []jsondoc.Doc{jsondoc.Parse(configuration, "ipv4", true, vm.IP, "IPv4")}
	if vm.PublicIP != "" {
		configurations[0].Set("properties.publicIPAddress.id", publicIP)
		s.store(publicIP, jsondoc.Parse(`{"properties":{"ipAddress":%q}}`, vm.PublicIP))
	}
	if vm.IPv6 != "" {
		configurations = append(configurations, jsondoc.Parse(configuration, "ipv6", false, vm.IPv6, "IPv6"))
	}
	if vm.SecondIP != "" {
		configurations = append(configurations, jsondoc.Parse(configuration, "second", false, vm.SecondIP, "IPv4"))
	}
	nic := jsondoc.Parse(`{"properties":{"primary":true,"virtualMachine":{"id":%q}}}`, vm.ID)
	nic.Set("properties.ipConfigurations", configurations)
	s.store(id, nic)
}

func instanceView(vm VM, power string, more ...string) jsondoc.Doc {
	statuses := []jsondoc.Doc{{"code": "ProvisioningState/succeeded"}, {"code": "PowerState/" + power}}
	for _, code := range more {
		statuses = append(statuses, jsondoc.Doc{"code": code})
	}
	return jsondoc.Doc{"computerName": vm.ComputerName, "platformFaultDomain": vm.FaultDomain, "statuses": statuses}
}

// SetPower sets a VM's power state, such as "deallocated", and any further status codes.
func (s *Server) SetPower(vm VM, power string, more ...string) {
	s.locked(func() { s.resources[strings.ToLower(vm.ID)]["instanceView"] = instanceView(vm, power, more...) })
}

// SetProvisioningState sets a VM's, such as "Deleting".
func (s *Server) SetProvisioningState(vm VM, state string) {
	s.locked(func() { s.resources[strings.ToLower(vm.ID)].Set("properties.provisioningState", state) })
}

// Unlist keeps a VM out of every listing, as happens for a while after it was made.
func (s *Server) Unlist(vm VM) { s.locked(func() { s.unlisted[strings.ToLower(vm.ID)] = true }) }

// Remove deletes a resource and all below it. That may be a VM with its interface, a scale set or a resource group.
func (s *Server) Remove(id string) {
	id = strings.ToLower(id)
	s.locked(func() {
		for _, key := range s.keys(func(key string) bool {
			return strings.HasPrefix(key+"/", id+"/") || strings.EqualFold(s.resources[key].Text("properties.virtualMachine.id"), id)
		}) {
			delete(s.resources, key)
		}
		if parts := strings.Split(id, "/"); len(parts) == 5 {
			delete(s.groups, parts[4])
		}
	})
}
