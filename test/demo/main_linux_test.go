package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

// asDemo makes the test binary run main, which spares a second link.
const asDemo = "MULTICCM_TEST_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	m.Run()
}

func TestTourThenCtrlC(t *testing.T) {
	binary, err := ccm.Binary()
	must(t, err)
	ctx, demo, tmp := startDemo(t, "MULTICCM_BINARY="+binary)
	must(t, demo.WaitForOutput(ctx, "try:", "multiccm.io/shard"))

	want, err := os.ReadFile("testdata/tour.txt")
	must(t, err)
	tour, _, _ := strings.Cut(demo.Output(), "\nThe cluster stays up")
	tour = regexp.MustCompile(`(?m)^ +Still starting.*\n`).ReplaceAllString(tour, "")
	if diff := cmp.Diff(string(want), generalise(tour)); diff != "" {
		t.Errorf("narration (-want +got):\n%s", diff)
	}

	printed := func(label string) string {
		_, value, _ := strings.Cut(demo.Grep(label)[0], label)
		return strings.TrimSpace(value)
	}
	kubectl, err := process.Run(ctx, process.Options{
		Path: "sh", Args: []string{"-c", printed("try:")}, Env: []string{"HOME=" + t.TempDir()},
	})
	must(t, err)
	if kubectl.ExitCode() != 0 || len(kubectl.Grep("vm-1", "vsphere")) != 1 || len(kubectl.Grep(hollowNode, "NotReady")) != 1 {
		t.Errorf("the printed command exited with %d and said:\n%s", kubectl.ExitCode(), kubectl.Output())
	}
	_, err = os.Stat(printed("kubeconfig:"))
	must(t, err)
	cluster.Eventually(t, "the log names the deleted node", func(context.Context) error {
		log, err := os.ReadFile(printed("multiccm's log:"))
		if err == nil && !strings.Contains(string(log), "vm-3") {
			err = fmt.Errorf("it says:\n%s", log)
		}
		return err
	})

	children := descendants(t, demo.PID())
	if len(children) < 4 {
		t.Fatalf("found the children %v, want at least etcd, kube-apiserver, moto and multiccm", children)
	}
	must(t, syscall.Kill(-demo.PID(), syscall.SIGINT)) // A terminal signals the whole group.
	wantCleanExit(ctx, t, demo, tmp, 0)
	cluster.Eventually(t, "every child has ended", func(context.Context) error {
		for _, child := range children {
			if now, err := stat(child.PID); err == nil && now.Starttime == child.Starttime && now.State != "Z" {
				return fmt.Errorf("%s still runs", child.Comm)
			}
		}
		return nil
	})
}

func TestFailedStepFailsTheDemo(t *testing.T) {
	broken, err := process.Find("false")
	must(t, err)
	ctx, demo, tmp := startDemo(t, "MULTICCM_BINARY="+broken, "DEMO_EXIT=1")
	wantCleanExit(ctx, t, demo, tmp, 1)
	if want := "step 2 failed: multiccm ended"; !strings.Contains(demo.Stderr(), want) {
		t.Errorf("standard error lacks %q", want)
	}
}

// startDemo gives the demo a temporary folder whose name needs quoting.
func startDemo(t *testing.T, env ...string) (_ context.Context, _ *process.Process, tmp string) {
	self, err := os.Executable()
	must(t, err)
	tmp = filepath.Join(t.TempDir(), "the user's files")
	must(t, os.Mkdir(tmp, 0o700))
	env = append(env, asDemo+"=1", "HOME="+t.TempDir(), "TMPDIR="+tmp, "KUBEBUILDER_ASSETS="+os.Getenv("KUBEBUILDER_ASSETS"))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	return ctx, process.StartForTest(t, process.Options{Path: self, Name: "demo", Env: env}), tmp
}

func wantCleanExit(ctx context.Context, t *testing.T, demo *process.Process, tmp string, want int) {
	t.Helper()
	code, err := demo.Wait(ctx)
	must(t, err)
	if code != want {
		t.Errorf("exit code %d, want %d", code, want)
	}
	left, err := os.ReadDir(tmp)
	must(t, err)
	if len(left) > 0 {
		t.Errorf("files left behind: %v", left)
	}
}

// generalise hides what differs between runs: IDs, addresses, the widths that
// follow from them, and the number of writes, which a conflict can raise.
func generalise(text string) string {
	for _, rule := range [][2]string{
		{`ip-[\d-]+\.ec2\.internal`, "INSTANCE"},
		{`i-[0-9a-f]{17}`, "ID"},
		{`[0-9a-f-]{36}`, "UUID"},
		{`\d+\.\d+\.\d+\.\d+`, "IP"},
		{`\d{12}/`, "ACCOUNT/"},
		{`\S+ +\d+s ago`, "HOST  AGE"},
		{`(\S)  +`, "$1 | "},
		{`\| [1-9]\d*`, "| some"},
	} {
		text = regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return text
}

func descendants(t *testing.T, pid int) []procfs.ProcStat {
	all, err := procfs.AllProcs()
	must(t, err)
	var found []procfs.ProcStat
	for _, proc := range all {
		if child, err := proc.Stat(); err == nil && child.PPID == pid {
			found = slices.Concat(found, []procfs.ProcStat{child}, descendants(t, child.PID))
		}
	}
	return found
}

func stat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
