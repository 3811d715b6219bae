package oci

import (
	"fmt"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/core"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/providers"
)

const (
	faultDomainLabel = "oci.oraclecloud.com/fault-domain"

	// Oracle's CSI driver needs the annotation to attach a volume. In an IPv6-only
	// cluster, it needs the label to create one.
	compartmentAnnotation   = "oci.oraclecloud.com/compartment-id"
	availabilityDomainLabel = "csi-ipv6-full-ad-name"
)

func terminated(instance *core.Instance) bool {
	return instance.LifecycleState == core.InstanceLifecycleStateTerminating || instance.LifecycleState == core.InstanceLifecycleStateTerminated
}

// describe returns an instance's state and its Machine, without the addresses.
func (s *session) describe(instance *core.Instance) providers.Result {
	state := providers.Running
	_, known := core.GetMappingInstanceLifecycleStateEnum(string(instance.LifecycleState))
	switch {
	case !known:
		return providers.Result{Err: fmt.Errorf("the instance is in the unknown state %q", instance.LifecycleState)}
	case terminated(instance):
		return providers.Result{State: providers.Terminated, Machine: providers.Machine{Scope: s.scope}}
	case instance.LifecycleState == core.InstanceLifecycleStateStopping, instance.LifecycleState == core.InstanceLifecycleStateStopped:
		state = providers.Stopped
	}
	domain := ptr.Deref(instance.AvailabilityDomain, "")
	machine := providers.Machine{
		ProviderID:   scheme + "://" + ptr.Deref(instance.Id, ""),
		Scope:        s.scope,
		InstanceType: ptr.Deref(instance.Shape, ""),
		Zone:         domain[strings.Index(domain, ":")+1:], // The prefix is the tenancy's.
		Region:       ptr.Deref(instance.Region, ""),
		Labels:       map[string]string{},
		PoweredOff:   instance.LifecycleState == core.InstanceLifecycleStateStopped,
	}
	if instance.FaultDomain != nil {
		machine.Labels[faultDomainLabel] = *instance.FaultDomain
	}
	if s.ipv6Only {
		machine.Labels[availabilityDomainLabel] = strings.ReplaceAll(domain, ":", ".")
	}
	if instance.CompartmentId != nil {
		machine.Annotations = map[string]string{compartmentAnnotation: *instance.CompartmentId}
	}
	return providers.Result{State: state, Machine: machine}
}
