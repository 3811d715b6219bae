package vsphere

import (
	"fmt"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// parseProviderID takes vsphere://BIOS-UUID and, like the stock CPI, a bare UUID. The
// key is the same for both byte orders of the UUID.
func parseProviderID(providerID string) (string, error) {
	idScheme, rest := providers.SplitID(providerID)
	id := smbios.ParseUUID(rest)
	isBareUUID := rest == providerID && !id.IsZero()
	if idScheme != scheme && !isBareUUID {
		return "", providers.ErrForeignID
	}
	if id.IsZero() {
		return "", fmt.Errorf("providerID %.100q is not of the form vsphere://BIOS-UUID", providerID)
	}
	return id.Canonical().String(), nil
}
