package release

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/test/harness/process"
)

const module = "github.com/multiccm/multiccm"

// levels lists the product's directories from the top. A package may import its own level and those below.
func levels() [][]string {
	return [][]string{
		{"cmd"},
		{"internal/manager"},
		{"controllers"},
		{"internal/deletion", "internal/dryrun", "internal/nodestate", "internal/serviceowner"},
		{"sharding"},
		{"providers"},
		{"internal"},
	}
}

// levelOf returns the index of the first level that holds the directory, or -1.
func levelOf(dir string) int {
	return slices.IndexFunc(levels(), func(level []string) bool {
		return slices.ContainsFunc(level, func(top string) bool { return strings.HasPrefix(dir+"/", top+"/") })
	})
}

// backendOf returns the name of the backend that a directory is part of, or "".
func backendOf(dir string) string {
	parts := strings.Split(dir, "/")
	if len(parts) < 2 || parts[0] != "providers" || parts[1] == "internal" || parts[1] == "providertest" {
		return ""
	}
	return parts[1]
}

// forbiddenImports returns what the package in dir must not import, of the product's
// packages and of a few others.
func forbiddenImports(dir string, packages []string) []string {
	forbidden := []string{module + "/test/harness/cluster"}
	if backendOf(dir) == "" {
		forbidden = append(forbidden, "github.com/aws/aws-sdk-go-v2/aws", "github.com/oracle/oci-go-sdk/v65/core",
			"github.com/Azure/azure-sdk-for-go/sdk/azcore", "github.com/vmware/govmomi", "example.com/the-next-sdk", "sigs.k8s.io/controller-runtime")
	}
	for _, other := range packages {
		if strings.Contains(other, "/internal/") {
			continue // Go itself keeps other trees out of these.
		}
		above := levelOf(other) < levelOf(dir) && other != "providers"
		otherBackend := backendOf(other) != "" && backendOf(other) != backendOf(dir) && dir != "cmd/multiccm/internal/builtin"
		runsChildren := other == "providers/stockccm" && levelOf(dir) == 0 // It has no cloud's SDK.
		if above || otherBackend && !runsChildren {
			forbidden = append(forbidden, module+"/"+other)
		}
	}
	return forbidden
}

// A depguard rule whose paths match nothing fails silently. So this lints a copy of the
// tree in which each package has nothing but imports that it must not have.
func TestTheLinterRefusesEveryImportAgainstTheDirection(t *testing.T) {
	config, err := os.ReadFile(root + "/.golangci.yml")
	must(t, err)
	tree := t.TempDir()
	put(t, filepath.Join(tree, ".golangci.yml"), string(config))

	imports, unreported := sets.New[string](), sets.New[string]()
	packages := productPackages(t)
	for _, dir := range packages {
		if levelOf(dir) < 0 {
			t.Fatalf("%s has no place in the order of imports: add it here and to .golangci.yml", dir)
		}
		source := "package probe\n"
		for _, imported := range forbiddenImports(dir, packages) {
			source += fmt.Sprintf("import _ %q\n", imported)
			imports.Insert(imported)
			unreported.Insert(dir + " imports " + imported)
		}
		put(t, filepath.Join(tree, dir, "probe.go"), source)
	}
	put(t, filepath.Join(tree, "go.mod"), "module "+module+"/probe\ngo 1.26\n"+stubModules(t, sets.List(imports)))

	idleRules := depguardRules(t, config)
	refusal := regexp.MustCompile(`^import '(.+)' is not allowed from list '(.+?)'`)
	for _, issue := range runDepguard(t, tree) {
		match := refusal.FindStringSubmatch(issue.Text)
		if match == nil {
			t.Fatalf("%s: %s", issue.Pos.Filename, issue.Text)
		}
		unreported.Delete(path.Dir(issue.Pos.Filename) + " imports " + match[1])
		idleRules.Delete(match[2])
	}
	for _, line := range sets.List(unreported) {
		t.Errorf("the linter allows that %s", line)
	}
	for _, rule := range sets.List(idleRules) {
		t.Errorf("the rule %s refuses nothing", rule)
	}
}

// stubModules returns the lines of a go.mod that resolve each import to an empty
// package. The real ones would form import cycles, at which the linter stops.
func stubModules(t *testing.T, imports []string) string {
	t.Helper()
	var lines string
	for _, imported := range imports {
		dir := t.TempDir()
		put(t, filepath.Join(dir, "go.mod"), "module "+imported+"\n")
		put(t, filepath.Join(dir, "stub.go"), "package stub\n")
		lines += fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", imported, dir)
	}
	return lines
}

func put(t *testing.T, file, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(content), 0o600))
}

// productPackages returns the directories outside test that hold Go code other than tests.
func productPackages(t *testing.T) []string {
	t.Helper()
	dirs := sets.New[string]()
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(name, ".")
		if entry.IsDir() && (hidden || name == "test" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			dirs.Insert(path.Dir(name))
		}
		return nil
	}))
	return sets.List(dirs)
}

func depguardRules(t *testing.T, config []byte) sets.Set[string] {
	t.Helper()
	var parsed struct {
		Linters struct {
			Enable   []string
			Settings struct {
				Depguard struct{ Rules map[string]struct{} }
			}
		}
	}
	must(t, yaml.Unmarshal(config, &parsed))
	if !slices.Contains(parsed.Linters.Enable, "depguard") {
		t.Error("make lint does not run depguard")
	}
	return sets.KeySet(parsed.Linters.Settings.Depguard.Rules)
}

type lintIssue struct {
	Text string
	Pos  struct{ Filename string }
}

// runDepguard lints the module in dir.
func runDepguard(t *testing.T, dir string) []lintIssue {
	t.Helper()
	linter, err := process.Find("golangci-lint")
	must(t, err)
	command := exec.CommandContext(t.Context(), linter, "run", "--enable-only=depguard", "--allow-parallel-runners",
		"--uniq-by-line=false", "--issues-exit-code=0", "--show-stats=false", "--output.json.path=stdout", "./...")
	command.Dir = dir
	command.Env = append(command.Environ(), "GOLANGCI_LINT_CACHE="+t.TempDir(), "GOPROXY=off")
	command.Stderr = t.Output()
	output, err := command.Output()
	must(t, err)
	var report struct{ Issues []lintIssue }
	must(t, json.Unmarshal(output, &report))
	return report.Issues
}
