package app

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/status"
)

func statusCommand(i *inspector) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show every shard, and the Nodes that none of them owns",
		Long: "Shows every shard with its scope, holder, backend and Nodes, and then the Nodes that no shard\n" +
			"owns, by reason. It reads Leases and Nodes, and needs no cloud credentials.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error {
			return i.run(c, func(ctx context.Context, reader *inspect.Reader) (report, error) {
				snapshot, err := reader.Snapshot(ctx)
				return status.Of(i.cluster(snapshot)), err
			})
		},
	}
}
