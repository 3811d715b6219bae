package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/multiccm/multiccm/test/harness/process"
)

// launcherScript adds what envtest lacks. Its children inherit the environment,
// hide their PID, and outlive a test binary that times out or is interrupted.
// The larger GOGC saves much of the CPU that a start costs.
const launcherScript = `#!/bin/sh
program=%s
[ "$1" = --help ] && exec "$program" --help
exec >>"$0.log" 2>&1
echo $$ >"$0.pid"
(
	while kill -0 $$; do
		kill -0 $PPID || { kill -KILL $$; sleep 2; rm -rf %s; exit; }
		sleep 1
	done
) 2>/dev/null &
exec env -i GOGC=300 "$program" "$@"
`

// daemon is a program that envtest starts through a launcher script. A nil
// daemon is one that never ran.
type daemon struct{ launcher string }

func newDaemon(dir, name string) (*daemon, error) {
	program, err := process.Find(name)
	if err != nil {
		return nil, err
	}
	d := &daemon{launcher: filepath.Join(dir, name)}
	// A child forked while the script is open for writing would make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return d, os.WriteFile(d.launcher, fmt.Appendf(nil, launcherScript, shellQuote(program), shellQuote(dir)), 0o700)
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// pid returns the process ID, or 0 if the program does not run.
func (d *daemon) pid() int {
	if d == nil {
		return 0
	}
	text, _ := os.ReadFile(d.launcher + ".pid") // No file, no process.
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 0 || syscall.Kill(pid, 0) != nil {
		return 0
	}
	return pid
}

func (d *daemon) running() bool { return d.pid() != 0 }

// kill does not ask nicely: an API server with open watches takes a minute to stop.
func (d *daemon) kill() error {
	pid := d.pid()
	if pid == 0 {
		return nil
	}
	_ = syscall.Kill(pid, syscall.SIGKILL) // The wait below reports a failure.
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if err := Poll(ctx, func(context.Context) error {
		if d.running() {
			return fmt.Errorf("%s still runs", filepath.Base(d.launcher))
		}
		return nil
	}); err != nil {
		return err
	}
	return os.Remove(d.launcher + ".pid")
}

func (d *daemon) logTail() string {
	if d == nil {
		return ""
	}
	log, err := os.ReadFile(d.launcher + ".log")
	if err != nil {
		return ""
	}
	return fmt.Sprintf("\nend of the %s log:\n%s", filepath.Base(d.launcher), log[max(0, len(log)-3000):])
}
