package app

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/builtin"
	"github.com/multiccm/multiccm/test/harness/golden"
)

func TestTheFlagReferenceIsCurrent(t *testing.T) {
	root, err := newCommand(builtin.Types())
	if err != nil {
		t.Fatal(err)
	}
	page := "# Flags\n\n" + golden.Note + "\n\n## The manager\n\n" +
		"Flags that come from the Kubernetes libraries are listed by name, and `multiccm --help` describes them.\n"
	opts, _ := newOptions(nil)
	stock := opts.stock.Flags(nil, nil, nil, nil, nil)
	fromLibrary := func(flag *pflag.Flag) bool {
		_, reworded := stockUsage()[flag.Name]
		for _, fs := range stock.FlagSets {
			if fs.Lookup(flag.Name) != nil {
				return !reworded
			}
		}
		return opts.sections.FlagSet("logging").Lookup(flag.Name) != nil
	}
	table, inherited := golden.Head("Flag", "Default", "Meaning"), golden.Head("Flag", "Default")
	sections := root.sections[root.Command]
	for _, name := range sections.Order {
		sections.FlagSets[name].VisitAll(func(flag *pflag.Flag) {
			if !fromLibrary(flag) {
				table += describeFlag(flag)
			} else if !flag.Hidden {
				inherited += golden.Row("`--"+flag.Name+"`", defaultOf(flag))
			}
		})
	}
	page += "\n" + table + "\n" + inherited + "\nThese stock flags are accepted and have no effect: " + flagNames(&opts.withoutEffect) + ".\n"

	for _, command := range root.Commands() {
		if command.Hidden {
			continue
		}
		page += fmt.Sprintf("\n## multiccm %s\n\n%s\n\n", command.Use, command.Long) + golden.Head("Flag", "Default", "Meaning")
		root.sections[command].FlagSets["command"].VisitAll(func(flag *pflag.Flag) { page += describeFlag(flag) })
	}
	status, _, _ := root.Find([]string{"status"})
	page += "\nAll commands but `validate` also take kubectl's " + flagNames(root.sections[status].FlagSets["kubectl"]) + ".\n"
	golden.Expect(t, "docs/reference/flags.md", page)
}

// TestTheChartsListOfFlagsIsCurrent keeps up what lets the chart refuse a mistyped flag in args.
func TestTheChartsListOfFlagsIsCurrent(t *testing.T) {
	root, err := newCommand(builtin.Types())
	if err != nil {
		t.Fatal(err)
	}
	text := `# make generate writes this from the binary's flags, so that the chart can check args.
forms:
  bool: {description: true or false, pattern: '^([01tfTF]|true|false|TRUE|FALSE|True|False)$'}
  duration: {description: a duration such as 90s or 5m, pattern: '^[-+]?(0|([0-9]*\.?[0-9]*(ns|us|µs|ms|s|m|h))+)$'}
  int: {description: a whole number, pattern: '^[-+]?[0-9]+$'}
types:
`
	for _, backend := range builtin.Types() {
		text += fmt.Sprintf("  - %s\n", backend.Name)
	}
	text += "flags:\n"
	root.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "version" {
			return // A pod with it would only print a line and end.
		}
		text += fmt.Sprintf("  %s: %s\n", flag.Name, strings.TrimRight(flag.Value.Type(), "0123456789"))
	})
	golden.Expect(t, "charts/multiccm/flags.yaml", text)
}

func describeFlag(flag *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(flag)
	return golden.Row("`--"+flag.Name+"`", defaultOf(flag), usage)
}

func defaultOf(flag *pflag.Flag) string {
	if value := strings.Trim(flag.DefValue, "[]"); value != "" {
		return "`" + value + "`"
	}
	return ""
}

func flagNames(fs *pflag.FlagSet) string {
	var names []string
	fs.VisitAll(func(flag *pflag.Flag) { names = append(names, "`--"+flag.Name+"`") })
	return strings.Join(names, ", ")
}
