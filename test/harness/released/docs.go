package released

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// File returns the content of one of the release's files.
func (r Release) File(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(r.Dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Programs returns the whole Go programs that the release's docs show. It fails
// the test if there is none.
func (r Release) Programs(t testing.TB) []string {
	t.Helper()
	goBlock := regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	var programs []string
	err := fs.WalkDir(os.DirFS(r.Dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		for _, block := range goBlock.FindAllStringSubmatch(r.File(t, name), -1) {
			if strings.Contains(block[1], "package main\n") {
				programs = append(programs, block[1])
			}
		}
		return nil
	})
	if err != nil || len(programs) == 0 {
		t.Fatalf("found no program in the docs of release %s (error: %v)", r.Name, err)
	}
	return programs
}

// Rows returns the cells, without backquotes, of each Markdown table row in text
// that begins with a quoted name, as those of the reference pages do. It fails the
// test if there is none.
func Rows(t testing.TB, text string) [][]string {
	t.Helper()
	var rows [][]string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		line = strings.TrimSuffix(strings.TrimPrefix(line, "| "), " |\n")
		rows = append(rows, strings.Split(strings.ReplaceAll(line, "`", ""), " | "))
	}
	if len(rows) == 0 {
		t.Fatalf("found no table in:\n%s", text)
	}
	return rows
}
