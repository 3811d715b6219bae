package ocidouble

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/core"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// The tenancy's tag namespaces. Oracle's OpenShift installer makes the first two.
const (
	ClusterTagNamespace   = "openshift-demo"
	OpenShiftTagNamespace = "openshift-tags"
	OtherTagNamespace     = "finance"
)

// maxDefinedTags is OCI's limit for one resource.
const maxDefinedTags = 64

// DefinedTags holds values by namespace and key, in the SDK's form.
type DefinedTags = map[string]map[string]any

// Instance describes an instance. Launch fills in what is left empty.
type Instance struct {
	ID, Name, Compartment string
	// State is a lifecycle state, such as STOPPED.
	State string
	// VNICs are in the order of their attachment. By default there is one.
	VNICs []VNIC

	DefinedTags  DefinedTags
	FreeformTags map[string]string

	// Hidden keeps it out of every answer.
	Hidden bool
	// Unlisted keeps it and its VNICs out of the listings, which lag behind a launch.
	Unlisted bool

	// version is the ETag.
	version int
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
	in.ID = cmp.Or(in.ID, fmt.Sprintf("ocid1.instance.oc1.phx.sim%d", n))
	in.Name = cmp.Or(in.Name, fmt.Sprint("oci-", n))
	in.Compartment = cmp.Or(in.Compartment, Compartment)
	in.State = cmp.Or(in.State, "RUNNING")
	in.VNICs = slices.Clone(in.VNICs)
	if in.VNICs == nil {
		in.VNICs = []VNIC{{}}
	}
	for i := range in.VNICs {
		vnic := &in.VNICs[i]
		vnic.PrivateIP = cmp.Or(vnic.PrivateIP, fmt.Sprintf("10.%d.%d.%d", 30+i, n/250, n%250+2))
		vnic.VCN = cmp.Or(vnic.VCN, VCN)
	}
	stored := in
	s.instances = append(s.instances, &stored)
	return in
}

// Edit changes the instance that a providerID or an OCID names.
func (s *Server) Edit(id string, edit func(*Instance)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.find(strings.TrimPrefix(id, "oci://"))
	edit(in)
	in.version++
}

// Instance returns the current state of the instance with an OCID.
func (s *Server) Instance(id string) Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.find(id)
}

// SetState sets an instance's lifecycle state.
func (s *Server) SetState(id, state string) { s.Edit(id, func(in *Instance) { in.State = state }) }

func (s *Server) find(id string) *Instance {
	for _, in := range s.instances {
		if in.ID == id {
			return in
		}
	}
	return nil
}

func (in *Instance) model() core.Instance {
	return core.Instance{
		Id: &in.ID, DisplayName: &in.Name, CompartmentId: &in.Compartment, LifecycleState: core.InstanceLifecycleStateEnum(in.State),
		AvailabilityDomain: new("Uocm:PHX-AD-1"), FaultDomain: new("FAULT-DOMAIN-2"), Region: new("phx"), Shape: new("VM.Standard.E5.Flex"),
		DefinedTags: in.DefinedTags, FreeformTags: in.FreeformTags,
	}
}

func (s *Server) listInstances(w http.ResponseWriter, r *http.Request) {
	var items []core.Instance
	for _, in := range s.instances {
		if !in.Hidden && !in.Unlisted && in.Compartment == r.FormValue("compartmentId") {
			items = append(items, in.model())
		}
	}
	page(s, w, r, items, "compartmentId")
}

func (s *Server) getInstance(w http.ResponseWriter, r *http.Request) {
	in := s.find(r.PathValue("id"))
	if in == nil || in.Hidden {
		hide(w)
		return
	}
	w.Header().Set("etag", strconv.Itoa(in.version))
	reply(w, http.StatusOK, in.model())
}

// updateInstance takes tags only. As in OCI, each kind that is given replaces all of that kind.
func (s *Server) updateInstance(w http.ResponseWriter, r *http.Request) {
	var details struct {
		DefinedTags  DefinedTags
		FreeformTags map[string]string
	}
	err := json.NewDecoder(r.Body).Decode(&details)
	count, unknownNamespace := 0, false
	for namespace, tags := range details.DefinedTags {
		count += len(tags)
		unknownNamespace = unknownNamespace || !slices.Contains([]string{ClusterTagNamespace, OpenShiftTagNamespace, OtherTagNamespace}, namespace)
	}
	in, etag := s.find(r.PathValue("id")), r.Header.Get("If-Match")
	switch {
	case in == nil || in.Hidden:
		hide(w)
	case err != nil || count > maxDefinedTags:
		refuse(w, http.StatusBadRequest, "InvalidParameter")
	case unknownNamespace:
		refuse(w, http.StatusBadRequest, "RelatedResourceNotAuthorizedOrNotFound")
	case etag != "" && etag != strconv.Itoa(in.version):
		refuse(w, http.StatusPreconditionFailed, "NoEtagMatch")
	case strings.HasPrefix(in.State, "TERMINAT"):
		refuse(w, http.StatusConflict, "IncorrectState")
	default:
		if details.DefinedTags != nil {
			in.DefinedTags = details.DefinedTags
		}
		if details.FreeformTags != nil {
			in.FreeformTags = details.FreeformTags
		}
		in.version++
		s.getInstance(w, r)
	}
}
