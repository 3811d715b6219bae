// Package providerid parses the providerIDs of a provider that multiccm knows only by its schemes.
package providerid

import (
	"errors"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// Opaque returns a Type.ParseID whose key is the whole providerID.
func Opaque(schemes []string) func(string) (string, error) {
	return func(providerID string) (string, error) {
		scheme, rest := providers.SplitID(providerID)
		if !slices.Contains(schemes, scheme) {
			return "", providers.ErrForeignID
		}
		if strings.Trim(rest, "/ ") == "" {
			return "", errors.New("the providerID has nothing after its scheme")
		}
		return providerID, nil
	}
}
