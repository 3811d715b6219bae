package app

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/builtin"
	"github.com/multiccm/multiccm/test/harness/released"
)

func TestReleasedFlagsAreAcceptedAndKeepTheirDefaults(t *testing.T) {
	released.ForEach(t, func(t *testing.T, release released.Release) {
		root, err := newCommand(builtin.Types())
		if err != nil {
			t.Fatal(err)
		}
		// The page has a section for the manager, and then one for each subcommand.
		sections := strings.Split(release.File(t, "docs/reference/flags.md"), "\n## multiccm ")
		expectDefaults(t, root.Command, sections[0])
		expectListedFlags(t, root.Command, sections[0])
		for _, section := range sections[1:] {
			name := strings.Fields(section)[0]
			command, _, err := root.Find([]string{name})
			if err != nil || command.Name() != name {
				t.Errorf("the command %s is gone (error: %v)", name, err)
				continue
			}
			expectDefaults(t, command, section)
			// The last section ends with the flags that all subcommands share.
			expectListedFlags(t, command, sections[len(sections)-1])
		}
	})
}

// expectDefaults checks the flags in the tables of a section of the flag reference.
func expectDefaults(t *testing.T, command *cobra.Command, section string) {
	t.Helper()
	for _, row := range released.Rows(t, section) {
		name, want := row[0], row[1]
		flag := command.Flag(strings.TrimPrefix(name, "--"))
		if flag == nil {
			t.Errorf("%s no longer accepts %s", command.Name(), name)
			continue
		}
		if got := strings.Trim(defaultOf(flag), "`"); got != want {
			t.Errorf("%s %s defaults to %q, and was released with %q", command.Name(), name, got, want)
		}
	}
}

// expectListedFlags checks the flags that the last line of a section lists without defaults.
func expectListedFlags(t *testing.T, command *cobra.Command, section string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(section), "\n")
	last := lines[len(lines)-1]
	listed := regexp.MustCompile("`--([a-z0-9-]+)`").FindAllStringSubmatch(last, -1)
	if len(listed) < 2 {
		t.Fatalf("found no list of flags in %q", last)
	}
	for _, match := range listed {
		if command.Flag(match[1]) == nil {
			t.Errorf("%s no longer accepts --%s", command.Name(), match[1])
		}
	}
}
