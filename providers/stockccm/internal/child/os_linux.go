package child

import "syscall"

// diesWithParent covers a supervisor that is killed itself.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
