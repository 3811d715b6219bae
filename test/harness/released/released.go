// Package released gives tests the earlier releases of multiccm, taken from git
// history: their sources, their docs and their binary.
package released

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/multiccm/multiccm/test/harness/process"
)

// commits lists the releases that today's code must stay compatible with. To
// add one, add its full commit hash.
var commits = []string{
	"75ad6fcd08cfe8829f356c48b2c7df99d6f320d1",
}

// Release is an earlier release, unpacked under .tools/releases.
type Release struct {
	// Name is the abbreviated commit hash.
	Name string
	// Dir is the root of its source tree. Tests share it and must not write to it.
	Dir string
}

// ForEach runs test as a subtest for each release.
func ForEach(t *testing.T, test func(*testing.T, Release)) {
	t.Helper()
	root, err := process.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	for _, commit := range commits {
		release := Release{Name: commit[:7], Dir: filepath.Join(root, ".tools", "releases", commit, "source")}
		t.Run(release.Name, func(t *testing.T) {
			err := createOnce(release.Dir, func(dir string) error { return unpack(root, commit, dir) })
			if err != nil {
				t.Fatal(err)
			}
			test(t, release)
		})
	}
}

// Binary returns the path of the release's multiccm, and builds it on first use.
// The build flags are those of make build, so the dependencies are compiled once for both.
func (r Release) Binary(t testing.TB) string {
	t.Helper()
	binary := filepath.Join(filepath.Dir(r.Dir), "multiccm")
	err := createOnce(binary, func(path string) error {
		// Without -buildvcs=false, Go would stamp the binary with today's commit.
		build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, "./cmd/multiccm")
		build.Dir = r.Dir
		build.Env = append(build.Environ(), "CGO_ENABLED=0")
		return run(build)
	})
	if err != nil {
		t.Fatalf("build release %s: %v", r.Name, err)
	}
	return binary
}

// createOnce calls create unless path exists. create writes to a temporary path,
// so that an interrupted run leaves nothing that the next would take for complete.
func createOnce(path string, create func(temporary string) error) error {
	unlock, err := process.Lock(path + ".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temporary := path + ".new"
	if err := os.RemoveAll(temporary); err != nil {
		return err
	}
	if err := create(temporary); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// unpack writes the files of a commit of the repository to dir.
func unpack(repository, commit, dir string) error {
	var archive bytes.Buffer
	git := exec.Command("git", "-C", repository, "archive", commit)
	git.Stdout = &archive
	if err := run(git); err != nil {
		return fmt.Errorf("cannot read release %s from git history, which these tests need in full "+
			"(in a shallow clone, run git fetch --unshallow): %w", commit, err)
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return err
	}
	tar := exec.Command("tar", "-x", "-f", "-", "-C", dir)
	tar.Stdin = &archive
	return run(tar)
}

// run adds the command's standard error to the error that it returns.
func run(command *exec.Cmd) error {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return nil
}
