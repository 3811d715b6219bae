package app

import (
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/status"
)

func statusCommand(i *inspector) *cobra.Command {
	i.addReportFlags()
	return &cobra.Command{
		Use:   "status",
		Short: "Show every shard, and the Nodes and Services that none of them owns",
		Long: "Shows every shard with its scope, holder, backend, Nodes, Services, routes and problems, and then\n" +
			"what no shard owns, by reason. It reads Leases, Nodes and Services, and needs no cloud credentials.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error {
			return i.run(c, i.status)
		},
	}
}

func (i *inspector) status(ctx context.Context, reader *inspect.Reader) (report, error) {
	snapshot, err := reader.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	cluster := i.cluster(snapshot)
	summary := status.Of(cluster)
	services, err := reader.Services(ctx, metav1.NamespaceAll)
	if err == nil {
		summary.AddServices(cluster, services)
	}
	return summary, unlessForbidden(err)
}
