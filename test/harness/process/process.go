// Package process finds and runs the programs that tests, the demo and the
// benchmarks need. A child gets a clean environment and, on Linux, dies with
// its parent.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	stopTimeout  = time.Minute
	pollInterval = 25 * time.Millisecond
)

// Options describes a child process.
type Options struct {
	// Path is the program. A bare name is resolved with [Find].
	Path string
	Args []string
	// Env holds KEY=VALUE entries that add to or override [Environment].
	Env []string
	// Dir is the working directory. Empty means the parent's.
	Dir string
	// Name labels errors and dumped output. It defaults to the program's name.
	Name string
}

// Process is a running or finished child. It is safe for concurrent use.
type Process struct {
	name                   string
	cmd                    *exec.Cmd
	done                   chan struct{}
	output, stdout, stderr buffer
	peakMemory             atomic.Int64
}

// Environment returns what every child starts with. It has none of the parent's
// proxies, cloud credentials or kubeconfig, not even by way of HOME, and it
// keeps AWS SDKs away from the instance metadata address.
func Environment() []string {
	env := []string{
		"HOME=/nonexistent",
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
	for _, key := range []string{"PATH", "TMPDIR", "LANG", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(key); ok {
			env = append(env, key+"="+value)
		}
	}
	return env
}

// Start starts a child and captures its output.
func Start(opts Options) (*Process, error) {
	path := opts.Path
	if !strings.ContainsRune(path, filepath.Separator) {
		var err error
		if path, err = Find(path); err != nil {
			return nil, err
		}
	}
	p := &Process{name: opts.Name, cmd: exec.Command(path, opts.Args...), done: make(chan struct{})}
	if p.name == "" {
		p.name = filepath.Base(path)
	}
	p.cmd.Dir = opts.Dir
	p.cmd.Env = append(Environment(), opts.Env...)
	p.cmd.Stdout = io.MultiWriter(&p.stdout, &p.output)
	p.cmd.Stderr = io.MultiWriter(&p.stderr, &p.output)
	p.cmd.SysProcAttr = childAttributes()
	p.cmd.WaitDelay = 10 * time.Second // A grandchild may keep the pipes open.

	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// The parent-death signal follows the thread that forked, so keep it alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // ExitCode reports the outcome.
	}
}

// Run runs a child to its end, or kills it when ctx ends. A non-zero exit is no
// error: see [Process.ExitCode].
func Run(ctx context.Context, opts Options) (*Process, error) {
	p, err := Start(opts)
	if err != nil {
		return nil, err
	}
	if _, err := p.Wait(ctx); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// StartForTest starts a child and hands it to [Process.KillAtCleanup].
func StartForTest(t testing.TB, opts Options) *Process {
	t.Helper()
	p, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	p.KillAtCleanup(t)
	return p
}

// KillAtCleanup kills the child when the test ends, and logs the end of its
// output if the test failed.
func (p *Process) KillAtCleanup(t testing.TB) {
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s:\n%s", p.name, p.Tail(200))
		}
	})
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the child.
func (p *Process) Signal(signal os.Signal) error {
	_, _ = p.Usage() // The last chance to read the peak memory.
	if err := p.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	return nil
}

// Freeze suspends the child, as a paused VM or a long stall would.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen child.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Stop sends SIGTERM and waits for the exit. A child that is still there after
// a minute is killed, and that is an error.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	_ = p.Thaw() // It may have exited already.
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_, err := p.Wait(ctx)
	if err != nil {
		p.Kill()
	}
	return err
}

// Kill sends SIGKILL and waits for the exit. It may be repeated.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // It may have exited already.
	<-p.done
}

// Wait waits for the exit and returns the exit code.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.ExitCode(), nil
	case <-ctx.Done():
		return -1, fmt.Errorf("wait for %s to exit: %w\n%s", p.name, ctx.Err(), p.Tail(30))
	}
}

// WaitUntil polls ready until it returns nil. It gives up, with the last reason
// and the end of the output, when the child exits or ctx ends.
func (p *Process) WaitUntil(ctx context.Context, ready func(context.Context) error) error {
	for {
		exited := p.Exited()
		err := ready(ctx)
		switch {
		case err == nil:
			return nil
		case exited:
			return fmt.Errorf("%s ended with %s: %w\n%s", p.name, p.cmd.ProcessState, err, p.Tail(30))
		case ctx.Err() != nil:
			return fmt.Errorf("wait for %s: %w: %w\n%s", p.name, ctx.Err(), err, p.Tail(30))
		}
		time.Sleep(pollInterval)
	}
}

// Exited reports whether the child has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// ExitCode returns the exit code, or -1 if the child runs or a signal ended it.
func (p *Process) ExitCode() int {
	if !p.Exited() {
		return -1
	}
	return p.cmd.ProcessState.ExitCode()
}
