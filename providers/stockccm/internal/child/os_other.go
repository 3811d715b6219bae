//go:build !linux

package child

import "syscall"

// diesWithParent cannot be had outside Linux.
func diesWithParent() *syscall.SysProcAttr { return ownGroup() }
