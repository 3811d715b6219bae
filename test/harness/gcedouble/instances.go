package gcedouble

import (
	"cmp"
	"fmt"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// NodeTag is the network tag of every instance.
const NodeTag = "node"

// Instance describes a VM in the Project. AddInstance fills in what is left empty.
type Instance struct {
	Name, Zone, MachineType string

	IP, ExternalIP, IPv6 string
	// AliasRange is the first alias IP range of its first interface.
	AliasRange string
	// SecondIP is that of a second interface.
	SecondIP string
}

// Path returns the instance's, from "projects/" on.
func (i Instance) Path() string {
	return "projects/" + Project + "/zones/" + i.Zone + "/instances/" + i.Name
}

// ProviderID returns the canonical providerID.
func (i Instance) ProviderID() string { return "gce://" + Project + "/" + i.Zone + "/" + i.Name }

// NodeSpec returns what the instance's kubelet registers.
func (i Instance) NodeSpec() cluster.NodeSpec {
	return cluster.NodeSpec{Name: i.Name, ProviderID: i.ProviderID(), Uninitialized: true}
}

// AddInstance adds a running instance. One of the same name and zone is replaced, as a managed group does it.
func (s *Server) AddInstance(i Instance) Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	i.Name = cmp.Or(i.Name, fmt.Sprint("gcevm-", s.serial))
	i.Zone = cmp.Or(i.Zone, Zones()[s.serial%len(Zones())])
	i.MachineType = cmp.Or(i.MachineType, "e2-standard-4")
	i.IP = cmp.Or(i.IP, fmt.Sprintf("10.132.%d.%d", s.serial/250, s.serial%250+2))

	first := jsondoc.Doc{"name": "nic0", "networkIP": i.IP, "network": s.link("projects/" + Project + "/global/networks/" + Network)}
	if i.ExternalIP != "" {
		first["accessConfigs"] = []jsondoc.Doc{{"type": "ONE_TO_ONE_NAT", "natIP": i.ExternalIP}}
	}
	if i.IPv6 != "" {
		first["ipv6Address"] = i.IPv6
		first["stackType"] = "IPV4_IPV6"
	}
	if i.AliasRange != "" {
		first["aliasIpRanges"] = []jsondoc.Doc{{"ipCidrRange": i.AliasRange, "subnetworkRangeName": "pods"}}
	}
	interfaces := []jsondoc.Doc{first}
	if i.SecondIP != "" {
		interfaces = append(interfaces, jsondoc.Doc{"name": "nic1", "networkIP": i.SecondIP})
	}
	zone := s.link("projects/" + Project + "/zones/" + i.Zone)
	s.store(i.Path(), jsondoc.Doc{
		"status": "RUNNING", "zone": zone, "machineType": zone + "/machineTypes/" + i.MachineType, "canIpForward": true,
		"networkInterfaces": interfaces, "tags": jsondoc.Doc{"items": []string{NodeTag}},
	})
	return i
}

// SetStatus sets an instance's status. "TERMINATED" means stopped, and takes its external address away.
func (s *Server) SetStatus(i Instance, status string) {
	s.locked(func() {
		instance := s.resources[i.Path()]
		instance["status"] = status
		for _, access := range jsondoc.Items[jsondoc.Doc](jsondoc.Items[jsondoc.Doc](instance, "networkInterfaces")[0], "accessConfigs") {
			access["natIP"] = i.ExternalIP
			if status == "TERMINATED" {
				access.Delete("natIP")
			}
		}
	})
}

// DeleteInstance leaves no trace of it.
func (s *Server) DeleteInstance(i Instance) { s.locked(func() { delete(s.resources, i.Path()) }) }
