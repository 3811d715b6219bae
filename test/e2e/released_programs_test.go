package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/released"
)

func TestTheProgramsOfReleasedDocsBuildAndRunUnchanged(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		for _, source := range release.Programs(t) {
			module := newCustomModule(t, must(process.ModuleRoot()))
			writeSource(t, filepath.Join(module, "main.go"), source)
			shell(t, module, `CGO_ENABLED=0 go build -o custom .`)

			w := newWorld(t)
			clouds := []cloud{w.addMoto("aws"), w.addVCenter("vsphere")}
			options := w.options()
			options.Program = filepath.Join(module, "custom")
			w.startWith(options)
			for _, c := range clouds {
				w.addNode(c)
			}
		}
	})
}

// The docs give providertest.Cloud as the example of a backend of one's own, so the
// backend here is the release's copy of it. The module is tested against the release
// too, so that nobody can mend this test by adapting testdata/custom to a change.
func TestABackendWrittenForAReleasePassesTheContractSuite(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		for _, multiccm := range []string{release.Dir, must(process.ModuleRoot())} {
			module := newCustomModule(t, multiccm)
			if err := os.CopyFS(module, os.DirFS("testdata/custom")); err != nil {
				t.Fatal(err)
			}
			for _, name := range []string{"cloud.go", "cloud_backend.go"} {
				writeSource(t, filepath.Join(module, "backend", name), release.File(t, "providers/providertest/"+name))
			}
			shell(t, module, `export CGO_ENABLED=0; go build ./program; go test -count=1 -vet=off ./backend`)
		}
	})
}

// newCustomModule returns the directory of a user's module that replaces multiccm with a
// source tree. Its requirements are those of the tree's test/tools, so nothing is resolved anew.
func newCustomModule(t *testing.T, multiccm string) string {
	t.Helper()
	dir := t.TempDir()
	shell(t, dir, `
		cp "$1/test/tools/go.mod" "$1/test/tools/go.sum" .
		go mod edit -module example.com/custom -replace "github.com/multiccm/multiccm=$1"`, multiccm)
	return dir
}

func writeSource(t *testing.T, path, source string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
}
