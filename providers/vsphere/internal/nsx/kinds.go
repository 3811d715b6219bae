package nsx

import (
	"encoding/json"
	"fmt"
)

// The objects of a load balancer. A Service has one IP allocation, and for each port
// a virtual server, a pool and, for TCP, a monitor. It may have a group for its source
// ranges and a persistence profile for its session affinity. All the Services on a
// gateway share one lbService.
var (
	lbServices     = collection[lbService]{"LBService", "/infra/lb-services"}
	virtualServers = collection[virtualServer]{"VirtualServer", "/infra/lb-virtual-servers"}
	pools          = collection[pool]{"Pool", "/infra/lb-pools"}
	monitors       = collection[monitor]{"Monitor", "/infra/lb-monitor-profiles"}
	groups         = collection[group]{"Group", "/infra/domains/default/groups"}
	persistences   = collection[persistence]{"PersistenceProfile", "/infra/lb-persistence-profiles"}
	appProfiles    = collection[named]{"AppProfile", "/infra/lb-app-profiles"}
	ipPools        = collection[named]{"IPPool", "/infra/ip-pools"}
)

const allocationKind = "IPAllocation"

func allocationsOf(ipPool string) collection[allocation] {
	return collection[allocation]{allocationKind, ipPools.path + "/" + ipPool + "/ip-allocations"}
}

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

	AccessList  accessList `json:"access_list_control,omitzero"`
	Persistence string     `json:"lb_persistence_profile_path,omitempty"`
}

type accessList struct {
	Action  string `json:"action"`
	Enabled bool   `json:"enabled"`
	Group   string `json:"group_path"`
}

type group struct {
	Name        string       `json:"display_name"`
	Expressions []expression `json:"expression"`
}

type expression struct {
	Type      string   `json:"resource_type"`
	Addresses []string `json:"ip_addresses"`
}

type persistence struct {
	Name    string `json:"display_name"`
	Type    string `json:"resource_type"`
	Seconds int64  `json:"timeout"`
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

	// These are for HTTP.
	URL      string `json:"request_url,omitempty"`
	Version  string `json:"request_version,omitempty"`
	Statuses []int  `json:"response_status_codes,omitempty"`
}

type allocation struct {
	Address string `json:"allocation_ip,omitempty"`
}

// displayName cuts a name to the 255 characters that NSX takes.
func displayName(format string, args ...any) string {
	return fmt.Sprintf("%.255s", fmt.Sprintf(format, args...))
}
