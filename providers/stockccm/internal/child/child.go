// Package child runs a program that must not outlive a leadership term.
//
// A process that is frozen can kill nothing. So the program runs under a supervisor: a second
// copy of this binary, which is told the term's deadline again and again. It kills the program
// when that passes, or when its pipe closes because the parent has died or wants it stopped.
package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// SuperviseCommand is the first argument with which this binary must call Supervise.
	SuperviseCommand = "supervise-child"

	// FilePath is where the program finds Spec.File.
	FilePath = "/dev/fd/3"

	deadlinePeriod = 200 * time.Millisecond

	// supervisorPatience is how long a supervisor may take to stop before it is killed itself.
	supervisorPatience = 2 * time.Second

	// longestLine is the most that is read of one line of output.
	longestLine = 64 << 10
)

// Spec describes one run of a program.
type Spec struct {
	Command, Env []string

	// File is content that only the program can read, at FilePath.
	File []byte

	// TermLeft returns how long the term lasts unless it is renewed.
	TermLeft func() time.Duration

	// Output gets each line that the program prints.
	Output func(line string)
}

// Run runs the program until it exits or ctx ends, and returns once it is gone. The
// error says how it has ended, and is never nil.
func Run(ctx context.Context, spec Spec) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	file, err := namelessFile(spec.File)
	if err != nil {
		return fmt.Errorf("could not be started, as it needs a writable temporary directory: %w", err)
	}
	defer file.Close()

	supervisor := exec.CommandContext(ctx, self, append([]string{SuperviseCommand}, spec.Command...)...)
	supervisor.Env = append([]string{}, spec.Env...) // Nil would pass on this process's own.
	supervisor.ExtraFiles = []*os.File{file}
	supervisor.SysProcAttr = ownGroup()
	supervisor.WaitDelay = supervisorPatience
	deadlines, err := supervisor.StdinPipe()
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	supervisor.Cancel = deadlines.Close
	output, printed := io.Pipe()
	supervisor.Stdout = printed
	supervisor.Stderr = printed
	if err := supervisor.Start(); err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}

	var helpers sync.WaitGroup
	helpers.Go(func() { sendDeadlines(deadlines, spec.TermLeft) })
	helpers.Go(func() { readLines(output, spec.Output) })
	_ = supervisor.Wait() // Its state says more.
	_ = printed.Close()   // That cannot fail.
	helpers.Wait()
	return describeExit(supervisor.ProcessState)
}

// namelessFile returns a file that no directory lists, so that nothing is left of it after a crash.
func namelessFile(content []byte) (*os.File, error) {
	file, err := os.CreateTemp("", "multiccm-")
	if err != nil {
		return nil, err
	}
	removeErr := os.Remove(file.Name())
	_, writeErr := file.WriteAt(content, 0)
	if err := errors.Join(removeErr, writeErr); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// sendDeadlines returns once the pipe is closed. A deadline is a time of day and not
// a duration, because this process may be frozen between working it out and sending it.
func sendDeadlines(pipe io.Writer, termLeft func() time.Duration) {
	for {
		now := time.Now()
		if _, err := fmt.Fprintln(pipe, now.Add(termLeft()).UnixNano()); err != nil {
			return
		}
		time.Sleep(deadlinePeriod)
	}
}

// readLines drops the rest of a line that is too long.
func readLines(from io.Reader, to func(line string)) {
	reader := bufio.NewReaderSize(from, longestLine)
	continued := false
	for {
		line, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if !continued {
			to(string(line))
		}
		continued = more
	}
}

func describeExit(state *os.ProcessState) error {
	switch code := state.ExitCode(); {
	case code == exitNotStarted:
		return errors.New("could not be started")
	case code == exitTermOver:
		return errors.New("was killed, because the Lease was not renewed in time")
	case code > exitBySignal && code <= exitBySignal+highestSignal:
		return fmt.Errorf("was killed by signal %d", code-exitBySignal)
	case code < 0:
		return errors.New("was killed together with its supervisor")
	default:
		return fmt.Errorf("has exited with code %d", code)
	}
}
