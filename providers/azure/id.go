package azure

import (
	"fmt"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	scheme      = "azure"
	computePath = "/providers/Microsoft.Compute/"

	// namePattern is that of a resource or its group. None ends in a dot, so none is "..".
	namePattern = `[\pL\pN_.()-]*[\pL\pN_()-]`
)

var (
	validName = cloudapi.LazyRegexp(`^` + namePattern + `$`)
	machineID = cloudapi.LazyRegexp(`^(?i)/subscriptions/([0-9a-f-]+)/resourceGroups/(` + namePattern + `)/providers/Microsoft\.Compute/` +
		`(?:virtualMachines/(` + namePattern + `)|virtualMachineScaleSets/(` + namePattern + `)/virtualMachines/(?:[\w.-]+_)?(\d+))$`)
)

// vmRef is the resource ID of a VM, in parts.
type vmRef struct {
	subscription, group string

	// set is empty unless the VM is in a uniform scale set. name is then its number.
	set, name string
}

func parseRef(resourceID string) (vmRef, error) {
	parts := machineID().FindStringSubmatch(resourceID)
	if parts == nil {
		return vmRef{}, fmt.Errorf("%.300q is not the resource ID of a VM", resourceID)
	}
	return vmRef{subscription: strings.ToLower(parts[1]), group: strings.ToLower(parts[2]), set: parts[4], name: parts[3] + parts[5]}, nil
}

func groupID(subscription, group string) string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + group
}

// setID returns that of the VM's uniform scale set.
func (r vmRef) setID() string {
	return groupID(r.subscription, r.group) + computePath + "virtualMachineScaleSets/" + r.set
}

// String returns the ID as the stock providerID has it. Only the names of the VM and its set keep their letter case.
func (r vmRef) String() string {
	if r.set != "" {
		return r.setID() + "/virtualMachines/" + r.name
	}
	return groupID(r.subscription, r.group) + computePath + "virtualMachines/" + r.name
}

// parseID gives the resource ID in lower case, as Azure ignores case.
func parseID(providerID string) (string, error) {
	idScheme, resourceID := providers.SplitID(providerID)
	if idScheme != scheme {
		return "", providers.ErrForeignID
	}
	ref, err := parseRef(resourceID)
	if err != nil {
		return "", err
	}
	return strings.ToLower(ref.String()), nil
}

// scopeOf returns the scope. It is stored on Nodes and Leases, so its format can never change.
func scopeOf(subscription string) string { return "azure/" + subscription }

func inScope(providerID, scope string) bool {
	ref, err := parseRef(strings.TrimPrefix(providerID, scheme+"://"))
	return err != nil || !strings.HasPrefix(scope, scopeOf("")) || scopeOf(ref.subscription) == scope
}
