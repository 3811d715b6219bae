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
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// Instance describes an instance. Launch fills in what is left empty.
type Instance struct {
	ID, Name, Compartment string
	// State is a lifecycle state, such as STOPPED.
	State string
	// VNICs are in the order of their attachment. By default there is one.
	VNICs []VNIC
	// ISCSI gives it the defined tag of OpenShift's bare-metal hosts.
	ISCSI bool
	// Hidden keeps it out of every answer.
	Hidden bool
}

// VNIC is a network interface.
type VNIC struct {
	PrivateIP, PublicIP, HostnameLabel, VCN string
	IPv6                                    []string
	Secondary                               bool
}

// NodeSpec returns what the instance's kubelet registers.
func (in Instance) NodeSpec() cluster.NodeSpec {
	return cluster.NodeSpec{Name: in.Name, ProviderID: "oci://" + in.ID, Uninitialized: true}
}

// Node is NodeSpec's object.
func (in Instance) Node() *v1.Node { return in.NodeSpec().Node() }

// Launch adds an instance, by default a running one in the cluster's compartment and VCN.
func (s *Server) Launch(in Instance) Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.instances) + 1
	in.ID, in.Name = cmp.Or(in.ID, fmt.Sprintf("ocid1.instance.oc1.phx.sim%d", n)), cmp.Or(in.Name, fmt.Sprint("oci-", n))
	in.Compartment, in.State, in.VNICs = cmp.Or(in.Compartment, Compartment), cmp.Or(in.State, "RUNNING"), slices.Clone(in.VNICs)
	if in.VNICs == nil {
		in.VNICs = []VNIC{{}}
	}
	for i := range in.VNICs {
		vnic := &in.VNICs[i]
		vnic.PrivateIP, vnic.VCN = cmp.Or(vnic.PrivateIP, fmt.Sprintf("10.%d.%d.%d", 30+i, n/250, n%250+2)), cmp.Or(vnic.VCN, VCN)
	}
	stored := in
	s.instances = append(s.instances, &stored)
	return in
}

// Edit changes the instance that a providerID or an OCID names.
func (s *Server) Edit(id string, edit func(*Instance)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(s.instances[slices.IndexFunc(s.instances, func(in *Instance) bool { return in.ID == strings.TrimPrefix(id, "oci://") })])
}

// SetState sets an instance's lifecycle state.
func (s *Server) SetState(id, state string) { s.Edit(id, func(in *Instance) { in.State = state }) }

func (in *Instance) model() core.Instance {
	model := core.Instance{
		Id: &in.ID, DisplayName: &in.Name, CompartmentId: &in.Compartment, LifecycleState: core.InstanceLifecycleStateEnum(in.State),
		AvailabilityDomain: new("Uocm:PHX-AD-1"), FaultDomain: new("FAULT-DOMAIN-2"), Region: new("phx"), Shape: new("VM.Standard.E5.Flex"),
	}
	if in.ISCSI {
		model.DefinedTags = map[string]map[string]any{"openshift-demo": {"boot-volume-type": "ISCSI"}}
	}
	return model
}

// attached is a VNIC of an instance that has not been terminated.
type attached struct {
	VNIC
	id, subnet string
	index      int
	owner      *Instance
}

func (s *Server) attached() (all []attached) {
	for _, in := range s.instances {
		for i, vnic := range in.VNICs {
			if !in.Hidden && in.State != "TERMINATED" {
				id := fmt.Sprintf("%sn%d", strings.Replace(in.ID, "instance", "vnic", 1), i)
				all = append(all, attached{vnic, id, strings.Replace(vnic.VCN, "vcn", "subnet", 1), i, in})
			}
		}
	}
	return all
}

func (s *Server) listInstances(w http.ResponseWriter, r *http.Request) {
	var items []core.Instance
	for _, in := range s.instances {
		if !in.Hidden && in.Compartment == r.FormValue("compartmentId") {
			items = append(items, in.model())
		}
	}
	page(s, w, r, "compartmentId", items)
}

func (s *Server) getInstance(w http.ResponseWriter, r *http.Request) {
	if i := slices.IndexFunc(s.instances, func(in *Instance) bool { return in.ID == r.PathValue("id") && !in.Hidden }); i >= 0 {
		reply(w, http.StatusOK, s.instances[i].model())
		return
	}
	hide(w)
}

// listAttachments gives the newest first.
func (s *Server) listAttachments(w http.ResponseWriter, r *http.Request) {
	var items []core.VnicAttachment
	for _, a := range slices.Backward(s.attached()) {
		if a.owner.Compartment == r.FormValue("compartmentId") && a.owner.ID == cmp.Or(r.FormValue("instanceId"), a.owner.ID) {
			items = append(items, core.VnicAttachment{
				InstanceId: &a.owner.ID, VnicId: &a.id, SubnetId: &a.subnet, LifecycleState: core.VnicAttachmentLifecycleStateAttached,
				TimeCreated: &common.SDKTime{Time: time.Unix(1e9+int64(a.index), 0)},
			})
		}
	}
	page(s, w, r, "compartmentId", items)
}

func (s *Server) getVNIC(w http.ResponseWriter, r *http.Request) {
	for _, a := range s.attached() {
		if a.id == r.PathValue("id") {
			vnic := core.Vnic{Id: &a.id, IsPrimary: new(!a.Secondary), PrivateIp: &a.PrivateIP, Ipv6Addresses: a.IPv6}
			if a.PublicIP != "" {
				vnic.PublicIp = &a.PublicIP
			}
			reply(w, http.StatusOK, vnic)
			return
		}
	}
	hide(w)
}

func getSubnet(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, core.Subnet{Id: new(r.PathValue("id")), VcnId: new(strings.Replace(r.PathValue("id"), "subnet", "vcn", 1))})
}

func (s *Server) listPrivateIPs(w http.ResponseWriter, r *http.Request) {
	var items []core.PrivateIp
	for _, a := range s.attached() {
		if a.subnet == r.FormValue("subnetId") {
			items = append(items, core.PrivateIp{VnicId: &a.id, IpAddress: &a.PrivateIP, HostnameLabel: &a.HostnameLabel})
		}
	}
	page(s, w, r, "subnetId", items)
}
