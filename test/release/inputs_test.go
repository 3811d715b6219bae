package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/process"
)

func TestTheImagesContextHasEveryPackageOfTheBinary(t *testing.T) {
	ignore, err := os.ReadFile(root + "/.dockerignore")
	must(t, err)
	list := exec.CommandContext(t.Context(), "go", "list", "-C", root, "-deps",
		"-f", "{{if and .Module .Module.Main}}{{slice .ImportPath (len .Module.Path)}}{{end}}", "./cmd/multiccm")
	list.Stderr = t.Output()
	output, err := list.Output()
	must(t, err)

	needed := strings.Fields(string(output))
	if !slices.Contains(needed, "/cmd/multiccm") {
		t.Fatalf("go list missed the main package: %q", needed)
	}
	for _, path := range append(needed, "/go.mod", "/go.sum", "/LICENSE") {
		if top := strings.Split(path, "/")[1]; !strings.Contains(string(ignore), "\n!"+top+"\n") {
			t.Errorf(".dockerignore leaves out %s", path)
		}
	}
}

func TestDistRefusesBadInputAndWritesNothing(t *testing.T) {
	for name, test := range map[string]struct{ version, platform, want string }{
		"a version that is no image tag":     {"v1.0.0+build", "linux/amd64", `version "v1.0.0+build" cannot be an image tag`},
		"no version":                         {"", "linux/amd64", `version "" cannot be an image tag`},
		"a platform without an architecture": {"v1.0.0", "linux", `platform "linux" is not OS/ARCH`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "dist")
			p, err := process.Run(t.Context(), process.Options{Path: root + "/hack/dist.sh", Args: []string{test.version, dir, test.platform}})
			must(t, err)
			if p.ExitCode() == 0 || !strings.Contains(p.Stderr(), test.want) {
				t.Errorf("exit code %d and %q, want a failure that says %q", p.ExitCode(), p.Output(), test.want)
			}
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("%s was created", dir)
			}
		})
	}
}
