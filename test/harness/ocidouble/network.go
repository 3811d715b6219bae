package ocidouble

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"
)

// VNIC is a network interface.
type VNIC struct {
	PrivateIP, PublicIP, HostnameLabel, VCN string
	// SecondaryIPs are private addresses that only ListPrivateIps shows.
	SecondaryIPs []string
	IPv6         []string
	Secondary    bool
	DefinedTags  DefinedTags
	// Attaching is a VNIC whose attachment has no VNIC ID yet.
	Attaching bool
}

// attachment is a VNIC with its place on an instance.
type attachment struct {
	VNIC
	id, subnet string
	index      int
	owner      *Instance
}

func (a attachment) state() core.VnicAttachmentLifecycleStateEnum {
	switch {
	case a.owner.State == "TERMINATED":
		return core.VnicAttachmentLifecycleStateDetached
	case a.Attaching:
		return core.VnicAttachmentLifecycleStateAttaching
	}
	return core.VnicAttachmentLifecycleStateAttached
}

func (a attachment) exists() bool { return a.state() == core.VnicAttachmentLifecycleStateAttached }

// listedFor reports whether a listing of addresses, by subnet or by VNIC, has this VNIC's.
func (a attachment) listedFor(r *http.Request) bool {
	return a.exists() && !a.owner.Unlisted && a.subnet == cmp.Or(r.FormValue("subnetId"), a.subnet) && a.id == cmp.Or(r.FormValue("vnicId"), a.id)
}

func (s *Server) attachments() (all []attachment) {
	for _, in := range s.instances {
		for i, vnic := range in.VNICs {
			if !in.Hidden {
				id := fmt.Sprintf("%sn%d", strings.Replace(in.ID, "instance", "vnic", 1), i)
				all = append(all, attachment{vnic, id, strings.Replace(vnic.VCN, "vcn", "subnet", 1), i, in})
			}
		}
	}
	return all
}

// listAttachments gives the newest first, and includes those of terminated instances.
func (s *Server) listAttachments(w http.ResponseWriter, r *http.Request) {
	var items []core.VnicAttachment
	for _, a := range slices.Backward(s.attachments()) {
		if a.owner.Unlisted || a.owner.Compartment != r.FormValue("compartmentId") || a.owner.ID != cmp.Or(r.FormValue("instanceId"), a.owner.ID) {
			continue
		}
		item := core.VnicAttachment{
			InstanceId: &a.owner.ID, SubnetId: &a.subnet, LifecycleState: a.state(),
			TimeCreated: &common.SDKTime{Time: time.Unix(1e9+int64(a.index), 0)},
		}
		if !a.Attaching {
			item.VnicId = &a.id
		}
		items = append(items, item)
	}
	page(s, w, r, items, "compartmentId")
}

func (s *Server) getVNIC(w http.ResponseWriter, r *http.Request) {
	for _, a := range s.attachments() {
		if a.exists() && a.id == r.PathValue("id") {
			vnic := core.Vnic{Id: &a.id, IsPrimary: new(!a.Secondary), PrivateIp: &a.PrivateIP, Ipv6Addresses: a.IPv6, DefinedTags: a.DefinedTags}
			if a.PublicIP != "" {
				vnic.PublicIp = &a.PublicIP
			}
			reply(w, http.StatusOK, vnic)
			return
		}
	}
	hide(w)
}

func (s *Server) getSubnet(w http.ResponseWriter, r *http.Request) {
	for _, a := range s.attachments() {
		if a.subnet == r.PathValue("id") {
			reply(w, http.StatusOK, core.Subnet{Id: &a.subnet, VcnId: &a.VCN})
			return
		}
	}
	hide(w)
}

func (s *Server) listPrivateIPs(w http.ResponseWriter, r *http.Request) {
	var items []core.PrivateIp
	for _, a := range s.attachments() {
		if !a.listedFor(r) {
			continue
		}
		primary := core.PrivateIp{VnicId: &a.id, IpAddress: &a.PrivateIP, IsPrimary: new(true)}
		if a.HostnameLabel != "" {
			primary.HostnameLabel = &a.HostnameLabel
		}
		items = append(items, primary)
		for _, ip := range a.SecondaryIPs {
			items = append(items, core.PrivateIp{VnicId: &a.id, IpAddress: &ip, IsPrimary: new(false)})
		}
	}
	page(s, w, r, items, "subnetId", "vnicId")
}

func (s *Server) listIPv6s(w http.ResponseWriter, r *http.Request) {
	var items []core.Ipv6
	for _, a := range s.attachments() {
		for _, ip := range a.IPv6 {
			if a.listedFor(r) {
				items = append(items, core.Ipv6{VnicId: &a.id, IpAddress: &ip})
			}
		}
	}
	page(s, w, r, items, "subnetId", "vnicId")
}
