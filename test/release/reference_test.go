package release

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/golden"
)

// value is a key of values.yaml that has a comment beginning with "# --".
type value struct{ path, fallback, meaning string }

// documentedValues also reads the blocks that are commented out to show a map's entries.
func documentedValues(t *testing.T) (values []value) {
	t.Helper()
	text, err := os.ReadFile(chart + "/values.yaml")
	must(t, err)
	keyLine := regexp.MustCompile(`^( *)(\w+):(.*)$`)
	var path []string
	var meaning string
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimRight(line, "\n"); strings.HasPrefix(line, "#  ") {
			line = line[1:]
		}
		if comment, is := strings.CutPrefix(strings.TrimSpace(line), "# "); is {
			meaning = strings.TrimSpace(meaning + " " + strings.TrimPrefix(comment, "-- "))
		} else if key := keyLine.FindStringSubmatch(line); key != nil {
			path = append(path[:len(key[1])/2], key[2])
			if meaning != "" {
				values = append(values, value{strings.Join(path, "."), strings.TrimSpace(key[3]), meaning})
			}
			meaning = ""
		}
	}
	return values
}

func TestTheValuesReferenceIsCurrent(t *testing.T) {
	page := "# Chart values\n\n" + golden.Note + "\n\n[Installing](../guides/install.md) shows them in use.\n\n" + golden.Head("Value", "Default", "Meaning")
	for _, v := range documentedValues(t) {
		fallback := "see `values.yaml`"
		if v.fallback != "" {
			fallback = "`" + v.fallback + "`"
		}
		page += golden.Row("`"+v.path+"`", fallback, v.meaning)
	}
	golden.Expect(t, "docs/reference/values.md", page)
}

type schema struct {
	Properties, Definitions map[string]schema
}

// undocumented returns the keys below s that neither have a comment nor are part of a value that has.
func (s schema) undocumented(prefix string, values []value) (paths []string) {
	for key, child := range s.Properties {
		switch path := prefix + key; {
		case slices.ContainsFunc(values, func(v value) bool { return v.path == path }):
		case len(child.Properties) > 0:
			paths = append(paths, child.undocumented(path+".", values)...)
		default:
			paths = append(paths, path)
		}
	}
	return paths
}

func TestEveryValueOfTheSchemaHasAComment(t *testing.T) {
	text, err := os.ReadFile(chart + "/values.schema.json")
	must(t, err)
	var s schema
	must(t, json.Unmarshal(text, &s))
	values := documentedValues(t)
	got := append(s.undocumented("", values), s.Definitions["shard"].undocumented("providers.SHARD.", values)...)
	if diff := cmp.Diff([]string{"global"}, got); diff != "" { // Helm passes it to every subchart.
		t.Error(diff)
	}
}
