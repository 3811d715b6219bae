package process

import (
	"fmt"
	"syscall"
	"time"
)

// Usage is what a child has consumed.
type Usage struct {
	// PeakMemory is the largest resident set, in bytes.
	PeakMemory int64
	// CPU is user and system time together.
	CPU time.Duration
}

// Usage returns the child's consumption so far. Outside Linux it is known only
// after the exit.
//
// The peak that Linux reports at an exit is never below the parent's own. So a
// reading from the child's lifetime, which every signal takes, is preferred.
func (p *Process) Usage() (Usage, error) {
	if !p.Exited() {
		usage, err := liveUsage(p.PID())
		if err != nil {
			return Usage{}, fmt.Errorf("read the usage of %s: %w", p.name, err)
		}
		p.peakMemory.Store(usage.PeakMemory)
		return usage, nil
	}
	state := p.cmd.ProcessState
	usage := Usage{PeakMemory: p.peakMemory.Load(), CPU: state.UserTime() + state.SystemTime()}
	if final, ok := state.SysUsage().(*syscall.Rusage); ok && usage.PeakMemory == 0 {
		usage.PeakMemory = final.Maxrss * maxRSSUnit
	}
	return usage, nil
}

// UsageOf returns the consumption so far of a running process, on Linux.
func UsageOf(pid int) (Usage, error) { return liveUsage(pid) }
