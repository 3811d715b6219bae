package app

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/multiccm/multiccm/internal/version"
	"github.com/multiccm/multiccm/providers"
)

const (
	helpWidth = 100

	// kubectl runs a plugin, and its completion, by these prefixes of the program's name.
	pluginPrefix     = "kubectl-"
	completionPrefix = "kubectl_complete-"
)

// command is the root command.
type command struct {
	*cobra.Command

	// sections holds the flags that each command's help shows.
	sections map[*cobra.Command]*cliflag.NamedFlagSets
}

func newCommand(types []providers.Type) (*command, error) {
	opts, err := newOptions(types)
	if err != nil {
		return nil, err
	}
	root := &command{Command: &cobra.Command{
		Use:   "multiccm",
		Short: "A cloud controller manager for clusters whose nodes come from several places",
		Long: "multiccm runs several cloud backends in one process. It hands each Node to exactly one\n" +
			"of them, and leaves every other Node alone. With no command it runs the manager.",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
	}}
	root.SetGlobalNormalizationFunc(cliflag.WordSepNormalizeFunc)
	opts.addTo(root.Flags())
	root.setRun(func() error { return runManager(root.Context(), opts) })
	root.sections = map[*cobra.Command]*cliflag.NamedFlagSets{root.Command: &opts.sections}
	for _, newSubcommand := range []func(*inspector) *cobra.Command{statusCommand, explainCommand, doctorCommand, migrateCommand} {
		i := newInspector(opts)
		subcommand := newSubcommand(i)
		if err := i.addTo(subcommand); err != nil {
			return nil, err
		}
		root.AddCommand(subcommand)
		root.sections[subcommand] = &i.sections
	}

	validateSections := &cliflag.NamedFlagSets{}
	validate := validateCommand(opts, validateSections)
	root.AddCommand(validate, stopDeploymentCommand(opts), copyProgramCommand())
	root.sections[validate] = validateSections

	plainHelp := root.HelpFunc()
	root.SetHelpFunc(func(c *cobra.Command, args []string) {
		if sections, has := root.sections[c]; has {
			printHelp(c, *sections)
		} else {
			plainHelp(c, args)
		}
	})
	return root, nil
}

// setRun adds --version, and has run called without it. Cobra's own flag would need a text/template
// for this output, and with that the linker keeps every unused method of every SDK.
func (c *command) setRun(run func() error) {
	printVersion := c.Flags().Bool("version", false, "Print the version.")
	c.RunE = func(*cobra.Command, []string) error {
		if !*printVersion {
			return run()
		}
		_, err := fmt.Fprintln(c.OutOrStdout(), "multiccm", version.String())
		return err
	}
}

// adoptName makes the program a kubectl plugin if its name says so. A plugin never runs the manager.
func (c *command) adoptName(commandLine []string) {
	name, args := filepath.Base(commandLine[0]), commandLine[1:]
	if strings.HasPrefix(name, completionPrefix) {
		c.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args...))
	} else if !strings.HasPrefix(name, pluginPrefix) {
		return
	}
	c.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl multiccm"}
	c.Long = "Shows which multiccm shard owns each Node and Service, and why. Only migrate changes anything."
	c.ResetFlags()
	c.setRun(c.Help)
	c.sections[c.Command] = &cliflag.NamedFlagSets{}
}

func printHelp(c *cobra.Command, sections cliflag.NamedFlagSets) {
	text := fmt.Sprintf("%s\n\nUsage:\n  %s\n", c.Long, c.UseLine())
	if c.HasExample() {
		text += "\nExamples:\n" + c.Example + "\n"
	}
	if c.HasAvailableSubCommands() {
		text += "\nCommands:\n"
	}
	for _, subcommand := range c.Commands() {
		if subcommand.IsAvailableCommand() {
			text += fmt.Sprintf("  %-12s%s\n", subcommand.Name(), subcommand.Short)
		}
	}
	_, _ = fmt.Fprint(c.OutOrStdout(), text)
	cliflag.PrintSections(c.OutOrStdout(), sections, helpWidth)
}
