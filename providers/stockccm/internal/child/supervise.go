package child

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// The supervisor exits with the program's own code, or with one of these, as timeout(1) does.
const (
	exitTermOver   = 124
	exitNotStarted = 127
	exitBySignal   = 128

	highestSignal = 64
)

// clockCheck is how often the supervisor reads the time of day. A timer would
// not do: it stands still while a virtual machine is suspended.
const clockCheck = 50 * time.Millisecond

// Supervise is the main function of the supervisor. It returns the exit code once the program is gone.
func Supervise(command []string) int {
	deadlines := make(chan time.Time)
	go readDeadlines(deadlines)
	deadline := <-deadlines
	if len(command) == 0 || !time.Now().Before(deadline) {
		return exitTermOver
	}

	// The kernel kills the program when the thread that has started it ends.
	runtime.LockOSThread()
	command = withOwnLibraries(command)
	program := exec.Command(command[0], command[1:]...)
	program.Stdout = os.Stdout
	program.Stderr = os.Stderr
	program.ExtraFiles = []*os.File{os.NewFile(3, FilePath)}
	program.SysProcAttr = diesWithParent()
	if err := program.Start(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitNotStarted
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = program.Wait() // Its state says more.
	}()

	termOver := !outlives(exited, deadline, deadlines)
	_ = syscall.Kill(-program.Process.Pid, syscall.SIGKILL) // The group may be empty already.
	<-exited
	status, _ := program.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case termOver:
		return exitTermOver
	case status.Signaled():
		return exitBySignal + int(status.Signal())
	}
	return status.ExitStatus()
}

// readDeadlines closes the channel when the parent is gone. The zero time that then comes from it is past.
func readDeadlines(deadlines chan<- time.Time) {
	defer close(deadlines)
	for {
		var nanoseconds int64
		if _, err := fmt.Fscanln(os.Stdin, &nanoseconds); err != nil {
			return
		}
		deadlines <- time.Unix(0, nanoseconds)
	}
}

// outlives waits, and reports whether the term has outlived the program.
func outlives(exited <-chan struct{}, deadline time.Time, deadlines <-chan time.Time) bool {
	ticker := time.NewTicker(clockCheck)
	defer ticker.Stop()
	for time.Now().Before(deadline) {
		select {
		case <-exited:
			return true
		case deadline = <-deadlines:
		case <-ticker.C:
		}
	}
	return false
}

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
