package vsphere

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// uuid is a VM's BIOS UUID. The zero value means that there is none.
type uuid [16]byte

// parseUUID returns the zero uuid for anything but the 8-4-4-4-12 form.
func parseUUID(text string) uuid {
	text = strings.TrimSpace(text)
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return uuid{}
	}
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(raw) != len(uuid{}) {
		return uuid{}
	}
	return uuid(raw)
}

func (u uuid) String() string {
	text := hex.EncodeToString(u[:])
	return text[:8] + "-" + text[8:12] + "-" + text[12:16] + "-" + text[16:20] + "-" + text[20:]
}

func (u uuid) isZero() bool { return u == uuid{} }

// swapped returns the other byte order. Which one a guest reports depends on
// its hardware version and its kernel.
func (u uuid) swapped() uuid {
	slices.Reverse(u[:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return u
}

// key returns the same one of the two byte orders for both.
func (u uuid) key() uuid {
	if other := u.swapped(); bytes.Compare(other[:], u[:]) < 0 {
		return other
	}
	return u
}

func parseProviderID(providerID string) (string, error) {
	idScheme, rest := providers.SplitID(providerID)
	if idScheme != scheme {
		return "", providers.ErrForeignID
	}
	id := parseUUID(rest)
	if id.isZero() {
		return "", fmt.Errorf("providerID %.100q is not of the form vsphere://BIOS-UUID", providerID)
	}
	return id.key().String(), nil
}
