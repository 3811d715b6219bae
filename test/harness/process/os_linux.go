package process

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const maxRSSUnit = 1024

// A group of its own keeps a terminal's Ctrl-C from the child, so that the
// parent decides the order of a shutdown.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// Uncache drops a program from the page cache. How much of a program counts as resident
// depends on how it got there, so two that are compared should both come from the disk.
func Uncache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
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
