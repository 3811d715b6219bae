package process

import (
	"errors"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const maxRSSUnit = 1024

// A group of its own keeps a terminal's Ctrl-C from the child, so that the
// parent decides the order of a shutdown.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func liveUsage(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	if err := errors.Join(statErr, statusErr); err != nil {
		return Usage{}, err
	}
	if status.VmHWM == 0 {
		return Usage{}, errors.New("the process is exiting")
	}
	return Usage{PeakMemory: int64(status.VmHWM), CPU: time.Duration(stat.CPUTime() * float64(time.Second))}, nil
}
