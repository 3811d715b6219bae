package ccm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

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
	if err := visitSources(root); err != nil {
		return "", err
	}
	// Test processes share the file, so that all but the first find it up to date.
	path := filepath.Join(root, ".tools", "build", "multiccm")
	unlock, err := process.Lock(path + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	_, err = runGo(root, "build", "-tags", "grpcnotrace", "-o", path, "./cmd/multiccm")
	return path, err
}

// visitSources reads go.mod and the directory of each of the binary's own packages.
// go test watches what a test opens, and would otherwise serve a cached pass after
// the product has changed.
func visitSources(root string) error {
	dirs, err := runGo(root, "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/multiccm")
	if err != nil {
		return err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSuffix(dir, "\n")); err != nil {
			return err
		}
	}
	_, err = os.Stat(filepath.Join(root, "go.mod"))
	return err
}

// runGo runs the go command in dir, and returns its standard output.
func runGo(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(output), nil
}
