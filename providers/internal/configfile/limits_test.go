package configfile

import (
	"fmt"
	"strings"
	"testing"
)

// numbered repeats a format with the numbers from 1 to n.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

// aliasBomb defines the anchors a0 to a40, each of which is three of the one before.
func aliasBomb(format string) string {
	text := "a0: &a0 {user: x}\n"
	for i := range 40 {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, fmt.Sprintf(format, fmt.Sprintf("*a%d, *a%[1]d, *a%[1]d", i)))
	}
	return text
}

func TestEachLimitIsExact(t *testing.T) {
	for name, tc := range map[string]struct {
		file  func(n int) string
		limit int
		want  string
	}{
		"lines":             {func(n int) string { return strings.Repeat("#\n", n) }, 10000, "exceeds the limit of 10000 lines"},
		"INI subsections":   {func(n int) string { return numbered("[VirtualCenter \"%d\"]\n", n) }, 256, "VirtualCenter: exceeds the limit of 256 entries"},
		"YAML entries":      {func(n int) string { return "vcenter:\n" + numbered("  v%d:\n", n) }, 256, "vcenter: exceeds the limit of 256 entries"},
		"INI list":          {func(n int) string { return "[Global]\n" + numbered("datacenters = %d\n", n) }, 1000, "Global.datacenters: exceeds the limit of 1000 items"},
		"YAML list":         {func(n int) string { return "global: {datacenters: [" + numbered("%d,", n) + "]}" }, 1000, "global.datacenters: exceeds the limit of 1000 items"},
		"unknown INI keys":  {func(n int) string { return "[Global]\n" + numbered("k%d = 1\n", n) }, 1000, "exceeds the limit of 1000 unknown keys"},
		"unknown sections":  {func(n int) string { return numbered("[s%d]\n", n) }, 1000, "exceeds the limit of 1000 unknown keys"},
		"unknown YAML keys": {func(n int) string { return numbered("k%d: 1\n", n) }, 1000, "exceeds the limit of 1000 unknown keys"},
		"keys on a line":    {func(n int) string { return "{k: {" + strings.Repeat("k: 1,", n-1) + "}}" }, 10000, "exceeds the limit of 10000 keys and list items"},
		"nesting": {
			func(n int) string { return "x: " + strings.Repeat("[", n) + strings.Repeat("]", n) }, 100, "exceeds the limit of 100 levels of nesting",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, within := decode(tc.file(tc.limit))
			expectMessages(t, faults(within), nil)
			_, beyond := decode(tc.file(tc.limit + 1))
			expectMessages(t, faults(beyond), []string{tc.want})
		})
	}
}

func TestSmallFilesThatStandForHugeOnesAreRefused(t *testing.T) {
	long := "a: &a " + strings.Repeat("x,", 100000) + "\n"
	for name, tc := range map[string]struct{ text, want string }{
		"lists of aliases":        {aliasBomb("[%s]"), "10000 keys and list items"},
		"merges of aliases":       {aliasBomb("{<<: [%s]}"), "10000 keys and list items"},
		"aliases of a long value": {long + "global: {datacenters: [" + strings.Repeat("*a,", 900) + "]}", "2 MiB, with aliases expanded"},
		"under a repeated key":    {long + "x: [" + strings.Repeat("*a,", 900) + "]\nx: 1", "2 MiB, with aliases expanded"},
		`under the key "null"`:    {long + "'null': [" + strings.Repeat("*a,", 900) + "]", "2 MiB, with aliases expanded"},
		"a list in itself":        {"x: &x [*x]", "100 levels of nesting"},
		"a merge of itself":       {"global: &g {<<: *g}", "100 levels of nesting"},
		"only opening brackets":   {"x: " + strings.Repeat("[", 500000), "100 levels of nesting"},
	} {
		t.Run(name, func(t *testing.T) {
			_, r := decode(tc.text)
			expectMessages(t, faults(r), []string{"exceeds the limit of " + tc.want})
		})
	}
}
