package inputs

import (
	"errors"
	"fmt"
)

// Sizes, for stating limits.
const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// MaxFileSize is the size limit of every file that has none of its own.
const MaxFileSize = 1 * MiB

const (
	// These limit a secrets directory or a Secret.
	maxKeys          = 2000
	maxDirectorySize = 8 * MiB

	// These limit all that a shard reads in one load. Its file may name any
	// number of others, and each is read again whenever changes are looked for.
	maxReads    = 1000
	maxReadSize = 64 * MiB

	maxYAMLDepth = 100
)

// ErrLimit is wrapped by every error about an input that exceeds a limit.
var ErrLimit = errors.New("exceeds the limit")

// LimitError returns an error such as "exceeds the limit of 100 lines", to
// follow the name of the input.
func LimitError(limit int, unit string) error {
	return fmt.Errorf("%w of %d %s", ErrLimit, limit, unit)
}

// SizeError is LimitError for a number of bytes.
func SizeError(limit int) error {
	if limit < MiB {
		return LimitError(limit/KiB, "KiB")
	}
	return LimitError(limit/MiB, "MiB")
}
