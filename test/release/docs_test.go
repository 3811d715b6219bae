package release

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")

	// markdownLink matches [text](target), and the definition "[label]: target".
	markdownLink    = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor     = regexp.MustCompile(`[^\pL\pN_ -]`)

	// docsMention matches a path from the repository's root, but not the end of another site's URL.
	docsMention = regexp.MustCompile(`(?:^|[^\w/]|"/|github\.com/multiccm/multiccm/blob/main/)(docs/[\w/-]+\.\w+(?:#[\w-]+)?)`)
)

func TestEveryReferenceToTheDocsResolves(t *testing.T) {
	repository := os.DirFS(root)
	references := findReferences(t, repository)
	for _, source := range []string{"README.md", "charts/multiccm/alerts/rules.yaml", "test/release/rules_test.go"} {
		if !slices.ContainsFunc(references, func(r docsReference) bool { return r.source == source }) {
			t.Errorf("found no reference in %s, so the search is broken", source)
		}
	}
	for _, reference := range references {
		// This file's own examples are broken on purpose.
		if reference.source == "test/release/docs_test.go" {
			continue
		}
		if err := reference.resolve(repository); err != nil {
			t.Errorf("%s: %v", reference.source, err)
		}
	}
}

func TestBrokenReferencesAreFound(t *testing.T) {
	const page = "# Title\n\n## What `--dry-run` can't do\n\n## Title\n\n```sh\n# Comment\n```\n"
	for name, test := range map[string]struct {
		file, text string
		broken     []string
	}{
		"a page and a directory":       {file: "README.md", text: "[a](docs/a.md) [b](docs/b.md) [c](docs/)", broken: []string{"docs/b.md"}},
		"a link from a directory":      {file: "test/README.md", text: "[a](../docs/a.md) [b](docs/a.md)", broken: []string{"test/docs/a.md"}},
		"a link out of the repository": {file: "README.md", text: "[a](../docs/a.md)", broken: []string{"../docs/a.md"}},
		"an image":                     {file: "README.md", text: `![a](a.svg "Title")`, broken: []string{"a.svg"}},
		"a link definition":            {file: "README.md", text: "[a]: docs/b.md", broken: []string{"docs/b.md"}},
		"punctuation in a heading":     {file: "README.md", text: "[a](docs/a.md#what---dry-run-cant-do)"},
		"a repeated heading":           {file: "README.md", text: "[a](docs/a.md#title-1) [b](docs/a.md#title-2)", broken: []string{"docs/a.md#title-2"}},
		"a comment is no heading":      {file: "README.md", text: "[a](docs/a.md#comment)", broken: []string{"docs/a.md#comment"}},
		"an anchor on the same page":   {file: "README.md", text: "# Here\n[a](#here) [b](#there)", broken: []string{"README.md#there"}},
		"code and other sites":         {file: "README.md", text: "`[a](b)`\n```\n[a](b)\n```\n[a](https://example.com/b)"},
		"a Go comment":                 {file: "a.go", text: "// See docs/a.md#title and docs/b.md.", broken: []string{"docs/b.md"}},
		"a Go string":                  {file: "a.go", text: `read(root + "/docs/b.md")`, broken: []string{"docs/b.md"}},
		"a chart":                      {file: "charts/NOTES.txt", text: "docs/a.md#gone, example.com/docs/b.md", broken: []string{"docs/a.md#gone"}},
		"an earlier release's page":    {file: "a.go", text: `release.File(t, "docs/b.md")`},
	} {
		t.Run(name, func(t *testing.T) {
			repository := fstest.MapFS{"docs/a.md": {Data: []byte(page)}, test.file: {Data: []byte(test.text)}}
			var broken []string
			for _, reference := range findReferences(t, repository) {
				if reference.resolve(repository) != nil {
					broken = append(broken, reference.target)
				}
			}
			if diff := cmp.Diff(test.broken, broken); diff != "" {
				t.Errorf("broken references (-want +got):\n%s", diff)
			}
		})
	}
}

// docsReference is a link in a Markdown file, or a docs path in any other file.
// Both paths start at the repository's root, and target may end in "#anchor".
type docsReference struct {
	source, target string
}

// resolve returns an error unless the target file exists and has the anchor.
func (r docsReference) resolve(repository fs.FS) error {
	file, anchor, hasAnchor := strings.Cut(r.target, "#")
	if !hasAnchor {
		_, err := fs.Stat(repository, file)
		return err
	}
	page, err := fs.ReadFile(repository, file)
	if err != nil {
		return err
	}
	if !slices.Contains(anchorsOf(string(page)), anchor) {
		return fmt.Errorf("%s has no heading for #%s", file, anchor)
	}
	return nil
}

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, heading := range markdownHeading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchor := strings.ReplaceAll(words, " ", "-")
		if seen[words] > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[words])
		}
		seen[words]++
		anchors = append(anchors, anchor)
	}
	return anchors
}

// findReferences searches every file but git's own and those that make builds or installs.
func findReferences(t *testing.T, repository fs.FS) []docsReference {
	t.Helper()
	var references []docsReference
	must(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "bin", "dist"}, name):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(repository, name)
		must(t, err)
		if path.Ext(name) == ".md" {
			references = append(references, linksIn(t, name, string(content))...)
		} else {
			references = append(references, mentionsIn(name, string(content))...)
		}
		return nil
	}))
	return references
}

// linksIn returns a Markdown page's relative links.
func linksIn(t *testing.T, source, page string) []docsReference {
	t.Helper()
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
	var references []docsReference
	for _, match := range markdownLink.FindAllStringSubmatch(prose, -1) {
		link, err := url.Parse(match[1])
		must(t, err)
		if link.IsAbs() {
			continue
		}
		target := source
		if link.Path != "" {
			target = path.Join(path.Dir(source), link.Path)
		}
		if link.Fragment != "" {
			target += "#" + link.Fragment
		}
		references = append(references, docsReference{source: source, target: target})
	}
	return references
}

// mentionsIn returns the docs paths in a file that is not Markdown.
func mentionsIn(source, text string) []docsReference {
	var references []docsReference
	for line := range strings.Lines(text) {
		// An earlier release's pages are read from git history, under the names that they had then.
		if !strings.Contains(line, "docs/") || strings.Contains(line, "release.File(") {
			continue
		}
		for _, match := range docsMention.FindAllStringSubmatch(line, -1) {
			references = append(references, docsReference{source: source, target: match[1]})
		}
	}
	return references
}
