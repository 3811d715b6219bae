package doctor

import (
	"cmp"
	"fmt"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
)

const (
	external            = "External"
	machineConfigPrefix = "machineconfiguration.openshift.io/"
)

// Infrastructure is what matters here in OpenShift's object of that kind.
type Infrastructure struct {
	Status struct {
		PlatformStatus struct {
			Type     string `json:"type"`
			External struct {
				CloudControllerManager struct {
					State string `json:"state"`
				} `json:"cloudControllerManager"`
			} `json:"external"`
		} `json:"platformStatus"`
	} `json:"status"`
}

// checkInfrastructure compares the Nodes with the setting from which every kubelet's flag is rendered.
func checkInfrastructure(c Input, r *Report) {
	if c.Infrastructure == nil || c.Infrastructure.Status.PlatformStatus.Type != external {
		return
	}
	state := cmp.Or(c.Infrastructure.Status.PlatformStatus.External.CloudControllerManager.State, "empty")
	setting := "The Infrastructure's cloudControllerManager.state is " + state
	for _, node := range c.Nodes {
		flag, sign := inspect.KubeletIsExternal(node)
		switch {
		case state == external && flag == inspect.ProbablyNot && c.OptOutLabel(node) == "":
			r.add(Error, "OpenShiftMismatch", fmt.Sprintf("%s, but the kubelet probably lacks --cloud-provider=external: %s.", setting, sign),
				"Compare kubelet.service on the host with the pool's rendered MachineConfig, and check that the ControllerConfig has kept the field.", nodeRef(node))
		case state != external && flag == inspect.Yes:
			r.add(Error, "OpenShiftMismatch", fmt.Sprintf("%s, but the kubelet has --cloud-provider=external: %s.", setting, sign),
				"The state is fixed at installation. Remove the kubelet's flag, or install with cloudControllerManager: External.", nodeRef(node))
		}
	}
}

// checkMachineConfigs ignores a difference of currentConfig and desiredConfig, which any update causes.
func checkMachineConfigs(c Input, r *Report) {
	for _, node := range c.Nodes {
		if state := node.Annotations[machineConfigPrefix+"state"]; state == "Degraded" || state == "Unreconcilable" {
			r.add(Error, "MachineConfigDrift",
				fmt.Sprintf("The machine-config daemon reports %s: %s", state, cmp.Or(node.Annotations[machineConfigPrefix+"reason"], "no reason given")),
				"Make the host match its rendered MachineConfig again. If the file is kubelet.service, compare its --cloud-provider flag.", nodeRef(node))
		}
	}
}
