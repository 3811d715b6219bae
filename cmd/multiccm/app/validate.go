package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// validator is one run of the validate command.
type validator struct {
	manager *options
	connect bool

	faults, warnings []string
}

func validateCommand(opts *options, sections *cliflag.NamedFlagSets) *cobra.Command {
	v := &validator{manager: opts}
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the manager's flags and files, with no cluster and no cloud",
		Long: "Takes the manager's flags, checks them and each shard's files, and prints every error that it finds.\n" +
			"It exits with 1 if there is any. It changes nothing.",
		Example:           "  multiccm validate --enabled-providers=aws --provider-config=aws=aws.conf",
		ValidArgsFunction: cobra.NoFileCompletions,
		// Cobra would stop at the first bad flag.
		DisableFlagParsing: true,
		RunE:               v.run,
	}
	own := sections.FlagSet("command")
	own.BoolVar(&v.connect, "connect", false, "Also read the Secrets that the files name, log in to each cloud, and look up some Nodes' machines.")
	command.Flags().AddFlagSet(own)
	opts.addTo(command.Flags())
	return command
}

func (v *validator) run(c *cobra.Command, args []string) error {
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		return c.Help()
	}
	klog.SetLogger(logr.Discard())
	v.parse(c.Flags(), args)
	v.fault(logsapi.Validate(v.manager.logging, utilfeature.DefaultFeatureGate, nil).ToAggregate())
	config, err := v.manager.offlineConfig()
	v.fault(err)
	if idle := v.manager.flagsWithoutEffect(); len(idle) > 0 {
		v.warnings = append(v.warnings, "these flags have no effect: "+strings.Join(idle, ", "))
	}

	if v.connect {
		v.fault(v.checkOnline(c.Context(), config))
	} else {
		v.checkOffline(c.Context(), config)
	}
	return v.print(c.OutOrStdout())
}

// parse sets every flag that is good, and notes each of the others.
func (v *validator) parse(flags *pflag.FlagSet, args []string) {
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		if strings.HasPrefix(arg, "--") && flags.Lookup(name) == nil {
			v.fault(fmt.Errorf("unknown flag --%s: multiccm --help lists the flags", name))
		}
	}
	flags.ParseErrorsAllowlist.UnknownFlags = true
	v.fault(flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		previous := flag.Value.String()
		if err := flags.Set(flag.Name, value); err != nil {
			v.fault(err)
			_ = flag.Value.Set(previous) // A failed Set leaves zero, which would be reported too.
		}
		return nil
	}))
	if flags.NArg() > 0 {
		v.fault(errors.New("an argument is no flag: give a file as --provider-config=SHARD=PATH"))
	}
}

func (v *validator) checkOffline(ctx context.Context, config manager.Config) {
	for _, shard := range config.Shards {
		result := manager.CheckOffline(ctx, config, shard)
		v.note(shard, result)
		for _, secret := range result.Secrets {
			v.warnings = append(v.warnings, fmt.Sprintf("shard %s: the Secret %s is checked only with --connect", shard.Name, secret))
		}
	}
}

func (v *validator) checkOnline(ctx context.Context, config manager.Config) error {
	kube, err := v.manager.kubeConfig()
	if err != nil {
		return err
	}
	reader, err := inspect.NewReader(kube, config.Election.Namespace)
	if err != nil {
		return err
	}
	snapshot, err := reader.Snapshot(ctx)
	if err != nil {
		return err
	}
	config.Kube = reader.Kube
	for _, shard := range config.Shards {
		v.note(shard, manager.Preflight(ctx, config, shard, reader.Client.CoreV1(), sharding.PeersOf(snapshot.Leases), snapshot.Nodes))
	}
	return nil
}

func (v *validator) note(shard manager.ShardConfig, result manager.PreflightResult) {
	add := func(list *[]string, subject, text string) {
		*list = append(*list, linesOf(fmt.Sprintf("shard %s: %s", shard.Name, subject), text)...)
	}
	health := result.Health
	add(&v.faults, "", health.ConfigError)
	for _, feature := range slices.Sorted(maps.Keys(health.Disabled)) {
		add(&v.faults, feature+" would be turned off: ", health.Disabled[feature])
	}
	for _, name := range slices.Sorted(maps.Keys(health.Endpoints)) {
		endpoint := health.Endpoints[name]
		list := &v.faults
		if shard.Type.Static && endpoint.State == shardstatus.EndpointFailing {
			list = &v.warnings // One machine that is unplugged must not hold up an upgrade.
		}
		if endpoint.State != shardstatus.EndpointHealthy {
			add(list, "", fmt.Sprintf("endpoint %s is %s: %s", name, endpoint.State, endpoint.Message))
		}
	}
	for _, what := range slices.Sorted(maps.Keys(result.FailedReads)) {
		list := &v.faults
		if what == manager.ReadLoadBalancers {
			list = &v.warnings // A shard without Services needs no such right.
		}
		add(list, "reading "+what+" fails: ", result.FailedReads[what].Error())
	}
	add(&v.warnings, "", strings.Join(result.Warnings, "\n"))
}

func (v *validator) fault(err error) {
	if err != nil {
		v.faults = append(v.faults, linesOf("", err.Error())...)
	}
}

// linesOf returns each line of text with a prefix.
func linesOf(prefix, text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, prefix+strings.TrimSpace(line))
	}
	return lines
}

func (v *validator) print(out io.Writer) error {
	var text strings.Builder
	for _, fault := range v.faults {
		fmt.Fprintln(&text, "error:", printable.Line(fault))
	}
	for _, warning := range v.warnings {
		fmt.Fprintln(&text, "warning:", printable.Line(warning))
	}
	fmt.Fprintf(&text, "Errors: %d. Warnings: %d.\n", len(v.faults), len(v.warnings))
	if _, err := io.WriteString(out, text.String()); err != nil || len(v.faults) == 0 {
		return err
	}
	return errors.New("the configuration is not valid")
}
