package ccm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/multiccm/multiccm/test/harness/process"
)

var buildOnce = sync.OnceValues(build)

// Binary returns the path of multiccm: $MULTICCM_BINARY, or else a build of the
// working tree, made once per process.
func Binary() (string, error) {
	path := os.Getenv("MULTICCM_BINARY")
	if path == "" {
		return buildOnce()
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("MULTICCM_BINARY: %w", err)
	}
	return filepath.Abs(path)
}

func build() (string, error) {
	root, err := process.ModuleRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".tools", "build", "multiccm")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), visitSources(root)); err != nil {
		return "", err
	}
	// Test processes share the file, so that all but the first find it up to date.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	cmd := exec.Command("go", "build", "-o", path, "./cmd/multiccm")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build multiccm: %w\n%s", err, output)
	}
	return path, nil
}

// visitSources opens the source directories. go test watches what a test opens,
// and would otherwise serve a cached pass after the product has changed.
func visitSources(root string) error {
	var errs []error
	for _, dir := range []string{"cmd", "controllers", "internal", "providers", "sharding"} {
		errs = append(errs, filepath.WalkDir(filepath.Join(root, dir),
			func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return errors.Join(errs...)
}
