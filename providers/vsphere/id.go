package vsphere

import (
	"fmt"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// parseProviderID takes vsphere://BIOS-UUID. The key is the same for both byte orders of the UUID.
func parseProviderID(providerID string) (string, error) {
	idScheme, rest := providers.SplitID(providerID)
	if idScheme != scheme {
		return "", providers.ErrForeignID
	}
	id := vcenter.ParseUUID(rest)
	if id.IsZero() {
		return "", fmt.Errorf("providerID %.100q is not of the form vsphere://BIOS-UUID", providerID)
	}
	return id.Canonical().String(), nil
}
