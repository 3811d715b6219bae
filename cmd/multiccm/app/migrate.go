package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/migrate"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/providers"
)

// migrateOptions holds the flags of the migrate command.
type migrateOptions struct {
	*inspector
	apply, back, preview          bool
	stock, valuesFile, configFile string
	timeout                       time.Duration
}

func migrateCommand(i *inspector) *cobra.Command {
	o := &migrateOptions{inspector: i}
	own := i.sections.FlagSet("command")
	own.BoolVar(&o.apply, "apply", false, "Take the steps. Without it, nothing in the cluster or the cloud changes.")
	own.BoolVar(&o.back, "back", false, "Hand back from multiccm to the stock CCM.")
	own.BoolVar(&o.preview, "preview", true, "Without --apply, show what multiccm would change. That needs the cloud's credentials on this machine.")
	own.StringVar(&o.stock, "stock", "", "The stock CCM as `KIND/NAMESPACE/NAME`, if the cluster has several.")
	own.StringVar(&o.valuesFile, "values-file", "", "A `PATH` to write the chart's values to. A file that exists is kept.")
	own.StringVar(&o.configFile, "cloud-config", "", "The `PATH` of a copy of the stock CCM's file, if its pods read that from their host.")
	own.DurationVar(&o.timeout, "timeout", 10*time.Minute, "How long each step may wait.")
	return &cobra.Command{
		Use:   "migrate",
		Short: "Hand over from the cluster's stock CCM to multiccm, or back",
		Long: "Finds the stock CCM, and prints the equivalent values for the chart, the steps, and what multiccm would\n" +
			"change. With --apply it takes the steps. The two never act at once. It can be interrupted and run again.",
		Example:           "  multiccm migrate --values-file=values.yaml\n  multiccm migrate --apply\n  multiccm migrate --back --apply",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(c *cobra.Command, _ []string) error { return o.run(c.Context(), c.OutOrStdout()) },
	}
}

func (o *migrateOptions) run(ctx context.Context, out io.Writer) error {
	m, err := o.findStockCCM(ctx)
	if err != nil {
		return err
	}
	say(out, "The stock CCM is %s, for %s.\n\n", m.Stock, m.Stock.Provider())
	if o.apply {
		if err := m.CheckRights(ctx, o.back); err != nil {
			return err
		}
	}
	if !o.back {
		return o.forward(ctx, m, out)
	}
	steps, err := m.Back(ctx)
	if err != nil {
		return err
	}
	return o.take(ctx, steps, out)
}

func say(out io.Writer, format string, args ...any) {
	_, _ = io.WriteString(out, printable.Lines(fmt.Sprintf(format, args...)))
}

func (o *migrateOptions) findStockCCM(ctx context.Context) (m migrate.Migration, _ error) {
	kube, err := o.kubeConfig()
	if err != nil {
		return m, err
	}
	kube.QPS = -1
	m.Types = o.manager.types
	m.Client, err = kubernetes.NewForConfig(kube)
	if err != nil {
		return m, err
	}
	workloads, err := workload.List(ctx, m.Client)
	if err != nil {
		return m, err
	}
	m.Stock, err = migrate.Choose(workload.StockCCMs(workloads), o.stock, m.Types)
	if err != nil {
		return m, err
	}
	if m.Types[m.Stock.Provider()].StockServesServices {
		return m, fmt.Errorf("the stock CCM for %s must keep running for its Services, so follow the backend's page instead", m.Stock.Provider())
	}
	m.Reader, err = inspect.NewReader(kube, m.Stock.Lease().Namespace)
	return m, err
}

func (o *migrateOptions) take(ctx context.Context, steps []migrate.Step, out io.Writer) error {
	if !o.apply {
		say(out, "With --apply, it takes these steps:\n%s", migrate.Describe(steps))
		return nil
	}
	err := migrate.Run(ctx, steps, o.timeout, out)
	if err == nil {
		say(out, "Done. Check the result with: multiccm doctor\n")
	}
	return err
}

func (o *migrateOptions) forward(ctx context.Context, m migrate.Migration, out io.Writer) error {
	source, err := o.readSource(ctx, m)
	if err != nil {
		return err
	}
	config, cleanUp, err := o.shardConfig(m, source.Config)
	defer cleanUp()
	if err != nil {
		return err
	}
	// An error here may come of a file or variable that only the pods have, so it stops nothing.
	secrets := manager.CheckOffline(ctx, config, config.Shards[0]).Secrets
	source.NamedSecrets, err = m.ReadSecrets(ctx, secrets)
	if err != nil {
		return err
	}
	installation := migrate.Translate(m.Stock, m.Types[m.Stock.Provider()], source, o.takes(m))
	if err := o.showValues(installation, out); err != nil {
		return err
	}
	steps := m.Forward(installation, cmp.Or(o.valuesFile, "VALUES"))
	if err := o.take(ctx, steps, out); err != nil || o.apply || !o.preview {
		return err
	}
	say(out, "\nOnce it acts, multiccm would change this:\n")
	return preview(ctx, config, m.Reader, out)
}

func (o *migrateOptions) readSource(ctx context.Context, m migrate.Migration) (migrate.Source, error) {
	source, err := m.ReadSource(ctx)
	path := m.Stock.Flags.Get("cloud-config")
	switch {
	case err != nil:
	case o.configFile != "":
		source.Config, err = inputs.ReadFile(o.configFile)
	case path != "" && source.Config == nil:
		err = fmt.Errorf("the stock CCM's file %s is in no Secret or ConfigMap: copy it from a host, and give --cloud-config", path)
	}
	return source, err
}

// takes returns whether a flag has an effect on the migration's shard.
func (o *migrateOptions) takes(m migrate.Migration) func(name string) bool {
	flags := &pflag.FlagSet{}
	o.manager.addTo(flags)
	allocates := m.Types[m.Stock.Provider()].Allocator != providers.NoAllocator
	return func(name string) bool {
		return flags.Lookup(name) != nil && !hasNoEffect(name) && (allocates || !slices.Contains(stockAllocatorFlags, name))
	}
}

// shardConfig returns the configuration of a dry run with the stock CCM's flags and file.
func (o *migrateOptions) shardConfig(m migrate.Migration, file []byte) (_ manager.Config, cleanUp func(), _ error) {
	cleanUp = func() {}
	carried, _ := migrate.CarriedFlags(m.Stock, o.takes(m))
	carried = append(carried,
		workload.Flag{Name: "cloud-provider", Value: m.Stock.Provider()},
		workload.Flag{Name: "leader-elect-resource-namespace", Value: m.Stock.Lease().Namespace},
		// Polling would keep the dry run from falling quiet.
		workload.Flag{Name: "node-monitor-period", Value: "1h"})
	if file != nil {
		copied, err := os.CreateTemp("", "multiccm-cloud-config-")
		if err != nil {
			return manager.Config{}, cleanUp, err
		}
		cleanUp = func() { _ = os.Remove(copied.Name()) }
		_, err = copied.Write(file)
		if err := errors.Join(err, copied.Close()); err != nil {
			return manager.Config{}, cleanUp, err
		}
		carried = append(carried, workload.Flag{Name: "cloud-config", Value: copied.Name()})
	}
	flags := &pflag.FlagSet{}
	o.manager.addTo(flags)
	var faults []error
	for _, flag := range carried {
		faults = append(faults, flags.Set(flag.Name, flag.Value))
	}
	config, err := o.manager.offlineConfig()
	if err := errors.Join(append(faults, err)...); err != nil {
		return config, cleanUp, fmt.Errorf("multiccm cannot take the stock CCM's flags:\n%w", err)
	}
	return config, cleanUp, nil
}

func (o *migrateOptions) showValues(installation migrate.Installation, out io.Writer) error {
	values, err := yaml.Marshal(installation.Values)
	if err != nil {
		return err
	}
	say(out, "These values of the chart are its equivalent:\n\n    %s\n\n", strings.ReplaceAll(strings.TrimSpace(string(values)), "\n", "\n    "))
	for _, note := range installation.Notes {
		say(out, "Note: %s\n", note)
	}
	if o.valuesFile == "" {
		return nil
	}
	file, err := os.OpenFile(o.valuesFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, os.ErrExist) {
		say(out, "Note: %s exists, and is kept as it is.\n", o.valuesFile)
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.Write(values)
	return errors.Join(err, file.Close())
}
