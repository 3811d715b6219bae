package process_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/process"
)

func shell(script string) process.Options {
	return process.Options{Path: "sh", Args: []string{"-c", script}}
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestRunHasACleanEnvironment(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:0")
	opts := shell(`echo "$AWS_PROFILE|$HTTPS_PROXY|$AWS_EC2_METADATA_DISABLED|$EXTRA"; echo oops >&2; exit 3`)
	opts.Env = []string{"EXTRA=given"}
	p, err := process.Run(patience(t), opts)
	if err != nil {
		t.Fatal(err)
	}
	if p.Stdout() != "||true|given\n" || p.Stderr() != "oops\n" || p.ExitCode() != 3 {
		t.Errorf("stdout %q, stderr %q, exit code %d", p.Stdout(), p.Stderr(), p.ExitCode())
	}
	if err := p.WaitForOutput(patience(t), "never"); err == nil || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("waiting on a dead child gave %v, want its exit status", err)
	}
}

func TestStopThawsAFrozenChild(t *testing.T) {
	p := process.StartForTest(t, shell(`trap 'exit 7' TERM; echo up; while :; do :; done`))
	if err := p.WaitForOutput(patience(t), "up"); err != nil {
		t.Fatal(err)
	}
	if err := p.Freeze(); err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS == "linux" {
		awaitState(t, p.PID(), "T")
	}
	if err := p.Stop(); err != nil || p.ExitCode() != 7 {
		t.Errorf("Stop gave %v and exit code %d, want the handler's 7", err, p.ExitCode())
	}
	if usage, err := p.Usage(); err != nil || usage.PeakMemory < 100<<10 || usage.PeakMemory > 100<<20 {
		t.Errorf("usage = %+v, %v; want a shell's", usage, err)
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	if os.Getenv("BE_THE_PARENT") != "" {
		child := process.StartForTest(t, shell("exec sleep 600"))
		fmt.Println("child", child.PID())
		_, _ = child.Wait(t.Context())
		return
	}
	parent := process.StartForTest(t, process.Options{
		Path: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{"BE_THE_PARENT=1"},
	})
	if err := parent.WaitForOutput(patience(t), "child "); err != nil {
		t.Fatal(err)
	}
	pid, err := strconv.Atoi(strings.TrimPrefix(parent.Grep("child ")[0], "child "))
	if err != nil {
		t.Fatal(err)
	}
	parent.Kill()
	awaitState(t, pid, "Z")
}

// awaitState waits for a state as in /proc/PID/stat. A reaped process counts as Z.
func awaitState(t *testing.T, pid int, want string) {
	t.Helper()
	for ctx := patience(t); ; time.Sleep(5 * time.Millisecond) {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if strings.Contains(string(stat), ") "+want) || err != nil && want == "Z" {
			return
		}
		if ctx.Err() != nil {
			t.Fatalf("process is %q, want state %s", stat, want)
		}
	}
}

func TestFind(t *testing.T) {
	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	want := filepath.Join(assets, "sh")
	if err := os.WriteFile(want, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	if got, err := process.Find("sh"); got != want {
		t.Errorf("found %q, %v; want %q ahead of PATH", got, err, want)
	}
	if _, err := process.Find("no-such-program"); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("a missing program gave %v, want advice", err)
	}
}

func TestFreePortIsReservedAndUsable(t *testing.T) {
	port, err := process.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	if lock, err := net.ListenPacket("udp", process.Addr(port)); err == nil {
		lock.Close()
		t.Error("the port's reservation could be taken again")
	}
	listener, err := net.Listen("tcp", process.Addr(port))
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}
