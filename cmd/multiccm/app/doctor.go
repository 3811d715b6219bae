package app

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/internal/manager"
)

// doctorOptions holds the flags of the doctor command.
type doctorOptions struct {
	*inspector
	patience time.Duration
	rightsOf string
}

func doctorCommand(i *inspector) *cobra.Command {
	i.addReportFlags()
	d := &doctorOptions{inspector: i}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, with its cause and a fix",
		Long: "Checks the shards, Nodes and Services, and exits with 1 if it finds an error. Given the manager's\n" +
			"flags, all of which it accepts, it also checks their files, credentials and rights. It changes nothing.",
		Example:           "  multiccm doctor\n  multiccm doctor --enabled-providers=aws --provider-config=aws=aws.conf",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(c *cobra.Command, _ []string) error { return d.diagnose(c) },
	}
	own := i.sections.FlagSet("command")
	own.DurationVar(&d.patience, "patience", 2*time.Minute, "How long a new Node or Service may wait before that is a finding.")
	own.StringVar(&d.rightsOf, "rights-of", "",
		"The `USER` that the manager runs as, such as system:serviceaccount:kube-system:multiccm. By default, the caller.")
	for _, name := range i.sections.Order {
		command.Flags().AddFlagSet(i.sections.FlagSets[name]) // First, so that they win over the manager's of the same name.
	}
	i.manager.addTo(command.Flags())
	return command
}

func (d *doctorOptions) diagnose(c *cobra.Command) error {
	var config manager.Config
	if c.Flags().Changed("enabled-providers") || c.Flags().Changed("cloud-provider") || c.Flags().Changed("provider-config") {
		var err error
		d.manager.stock.Generic.LeaderElection.ResourceNamespace = d.leaseNamespace
		config, err = d.manager.offlineConfig()
		if err != nil {
			return err
		}
	}
	var findings doctor.Report
	err := d.run(c, func(ctx context.Context, reader *inspect.Reader) (report, error) {
		snapshot, err := reader.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		input, err := doctor.Gather(ctx, reader, d.cluster(snapshot))
		if err == nil {
			err = input.CheckShards(ctx, reader, config, d.rightsOf)
		}
		input.Patience = d.patience
		findings = doctor.Diagnose(input)
		return findings, err
	})
	if err == nil && findings.Count(doctor.Error) > 0 {
		return errors.New("doctor found errors")
	}
	return err
}
