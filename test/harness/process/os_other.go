//go:build !linux

package process

import (
	"errors"
	"syscall"
)

const maxRSSUnit = 1 // macOS counts bytes.

// With no parent-death signal, the child stays in the parent's process group,
// where Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }

func liveUsage(int) (Usage, error) { return Usage{}, errors.ErrUnsupported }

// Uncache does nothing here.
func Uncache(string) error { return nil }
