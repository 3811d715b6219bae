// Package smbios reads the UUID that a machine's firmware gives it. A kubelet
// reports that as its Node's system UUID.
package smbios

import (
	"bytes"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// UUID is a machine's system UUID. The zero value means that there is none.
type UUID [16]byte

// ParseUUID returns the zero UUID for anything but the 8-4-4-4-12 form.
func ParseUUID(text string) UUID {
	text = strings.TrimSpace(text)
	if len(text) != 36 { // The library takes other forms too.
		return UUID{}
	}
	id, err := uuid.Parse(text)
	if err != nil {
		return UUID{}
	}
	return UUID(id)
}

// String returns the 8-4-4-4-12 form, in lower case.
func (u UUID) String() string { return uuid.UUID(u).String() }

// IsZero reports whether there is no UUID.
func (u UUID) IsZero() bool { return u == UUID{} }

// Swapped returns the other byte order. Which one a machine reports depends on
// its SMBIOS version and its kernel.
func (u UUID) Swapped() UUID {
	slices.Reverse(u[:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return u
}

// Canonical returns the same value for both byte orders of a UUID.
func (u UUID) Canonical() UUID {
	other := u.Swapped()
	if bytes.Compare(other[:], u[:]) < 0 {
		return other
	}
	return u
}
