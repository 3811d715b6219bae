// Package cluster installs the chart on a cluster with real kubelets. See README.md.
package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/process"
)

const chart = "../../charts/multiccm"

func TestMain(m *testing.M) {
	// The tests mount file systems and edit /etc/hosts, so they run only where run.sh has put them.
	if os.Getenv("MULTICCM_ISOLATED") == "" {
		fmt.Println("These tests run only by make test-cluster.")
		return
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for a call that fails only if the harness is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run runs a program that must succeed, and returns its standard output.
func run(t *testing.T, options process.Options) string {
	t.Helper()
	p, err := process.Run(t.Context(), options)
	check(t, err)
	if p.ExitCode() != 0 {
		t.Fatalf("%s %s: exit code %d\n%s", options.Path, strings.Join(options.Args, " "), p.ExitCode(), p.Output())
	}
	return strings.TrimSpace(p.Stdout())
}

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

// pathWith returns a PATH in which these programs are found.
func pathWith(programs ...string) string {
	path := os.Getenv("PATH")
	for _, program := range programs {
		path += ":" + filepath.Dir(must(process.Find(program)))
	}
	return "PATH=" + path
}

// goOutput runs the go command with the caller's caches.
func goOutput(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, process.Options{Path: "go", Args: args, Env: os.Environ()})
}

func expectMentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no mention of %q in:\n%s", part, text)
		}
	}
}
