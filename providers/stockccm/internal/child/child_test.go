package child

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == SuperviseCommand {
		os.Exit(Supervise(os.Args[2:]))
	}
	m.Run()
}

func anHour() time.Duration { return time.Hour }

func shell(script string) Spec {
	return Spec{Command: []string{"/bin/sh", "-c", script}, TermLeft: anHour, Output: func(string) {}}
}

func TestAProgramGetsItsFileAndOnlyItsEnvironment(t *testing.T) {
	t.Setenv("OF_THE_PARENT", "secret")
	spec := shell(`cat ` + FilePath + ` ` + FilePath + `; echo "[$OF_THE_PARENT]" >&2; head -c 200000 /dev/zero; echo; printf last; exit 3`)
	spec.File = []byte("content\n")
	var lines []string
	spec.Output = func(line string) { lines = append(lines, strings.Trim(line, "\x00")) }
	err := Run(t.Context(), spec)
	if want := []string{"content", "content", "[]", "", "last"}; !slices.Equal(lines, want) || err.Error() != "has exited with code 3" {
		t.Errorf("got %q and %v", lines, err)
	}
}

func TestTheProgramAndItsOwnChildrenEndWithTheTerm(t *testing.T) {
	for _, how := range []string{"cancelled", "expired"} {
		ctx, cancel := context.WithCancel(t.Context())
		var left atomic.Int64
		left.Store(int64(time.Hour))
		var grandchild int
		spec := shell(`trap '' TERM; sleep 3600 & echo $!; wait`)
		spec.TermLeft = func() time.Duration { return time.Duration(left.Load()) }
		spec.Output = func(line string) {
			grandchild, _ = strconv.Atoi(line)
			if how == "cancelled" {
				cancel()
			} else {
				left.Store(0)
			}
		}
		if err := Run(ctx, spec); grandchild == 0 || how == "expired" && !strings.Contains(err.Error(), "not renewed in time") {
			t.Errorf("%s: got %v, and the process %d", how, err, grandchild)
		}
		cancel()
		cluster.Eventually(t, "the grandchild is gone", func(context.Context) error {
			if p, err := procfs.NewProc(grandchild); err == nil {
				if command, _ := p.CmdLine(); len(command) > 0 {
					return os.ErrExist
				}
			}
			return nil
		})
	}
}

func TestNothingStartsOutsideATerm(t *testing.T) {
	spec := shell("echo started")
	spec.TermLeft = func() time.Duration { return 0 }
	spec.Output = func(line string) { t.Errorf("it says %q", line) }
	if err := Run(t.Context(), spec); !strings.Contains(err.Error(), "not renewed in time") {
		t.Error(err)
	}
}

// The system's cat stands in for Azure's CCM, which needs the C library of its image.
func TestACopyBringsItsLibraries(t *testing.T) {
	cat, err := exec.LookPath("cat")
	if err != nil {
		t.Fatal(err)
	}
	copied := filepath.Join(t.TempDir(), "cat")
	for range 2 { // An init container may run again.
		if err := Copy(cat, copied); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.Stat(copied + librariesSuffix); err != nil {
		t.Skip("this system's cat is linked statically")
	}
	var libraries []string
	spec := Spec{Command: []string{copied, "/proc/self/maps"}, TermLeft: anHour, Output: func(line string) {
		if strings.Contains(line, ".so") {
			libraries = append(libraries, line[max(0, strings.Index(line, "/")):])
		}
	}}
	exit := Run(t.Context(), spec)
	if len(libraries) == 0 || slices.ContainsFunc(libraries, func(path string) bool { return !strings.HasPrefix(path, copied) }) {
		t.Errorf("it %v, and has loaded %q", exit, libraries)
	}
}
