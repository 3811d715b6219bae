package nsx

import "encoding/json"

// The objects of a load balancer. A Service has one IP allocation, and for each port
// a virtual server, a pool and, for TCP, a monitor. All the Services of a cluster
// share one lbService.
var (
	lbServices     = collection[lbService]{"LBService", "/infra/lb-services"}
	virtualServers = collection[virtualServer]{"VirtualServer", "/infra/lb-virtual-servers"}
	pools          = collection[pool]{"Pool", "/infra/lb-pools"}
	monitors       = collection[monitor]{"Monitor", "/infra/lb-monitor-profiles"}
	appProfiles    = collection[named]{"AppProfile", "/infra/lb-app-profiles"}
	ipPools        = collection[named]{"IPPool", "/infra/ip-pools"}
)

func allocationsOf(ipPool string) collection[allocation] {
	return collection[allocation]{"IPAllocation", ipPools.path + "/" + ipPool + "/ip-allocations"}
}

// The scopes of those objects' tags. A scope is NSX's word for a tag's key.
const (
	ownerScope   = "owner"
	clusterScope = "cluster"
	serviceScope = "service"
	portScope    = "port"
	ipPoolScope  = "ippoolid"
	classScope   = "lbclass"
)

type named struct {
	Name string `json:"display_name"`
	Type string `json:"resource_type"`
}

type lbService struct {
	Name    string `json:"display_name"`
	Size    string `json:"size"`
	Enabled bool   `json:"enabled"`
	Gateway string `json:"connectivity_path"`
}

type virtualServer struct {
	Name      string   `json:"display_name"`
	Enabled   bool     `json:"enabled"`
	Address   string   `json:"ip_address"`
	Ports     []string `json:"ports"`
	NodePorts []string `json:"default_pool_member_ports"`
	Pool      string   `json:"pool_path"`
	LBService string   `json:"lb_service_path"`
	Profile   string   `json:"application_profile_path"`
}

// pool holds its SNAT setting and its members as raw JSON, to preserve the fields
// that NSX and operators add.
type pool struct {
	Name     string            `json:"display_name"`
	SNAT     json.RawMessage   `json:"snat_translation,omitempty"`
	Monitors []string          `json:"active_monitor_paths"`
	Members  []json.RawMessage `json:"members"`
}

type member struct {
	State   string `json:"admin_state"`
	Name    string `json:"display_name"`
	Address string `json:"ip_address"`
}

type monitor struct {
	Name string `json:"display_name"`
	Type string `json:"resource_type"`
	Port int32  `json:"monitor_port"`
}

type allocation struct {
	Address string `json:"allocation_ip,omitempty"`
}
