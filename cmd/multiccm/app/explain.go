package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/explain"
)

func explainCommand(i *inspector) *cobra.Command {
	i.addReportFlags()
	return &cobra.Command{
		Use:   "explain (node/NAME | service/NAME)",
		Short: "Say who owns a Node or a Service, why, and what happens next",
		Long: "Says who owns a Node or a Service, on what evidence, what happens next, and what to do if it is\n" +
			"stuck. It needs no cloud credentials, and goes by what the shards have last written.",
		Example:           "  multiccm explain node/worker-1\n  multiccm explain service/web -n shop",
		ValidArgsFunction: i.completeObject,
		RunE: func(c *cobra.Command, args []string) error {
			kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			explainer := map[string]func(context.Context, *inspect.Reader, string) (report, error){
				"node": i.explainNode, "service": i.explainService,
			}[kindOf(kind)]
			if explainer == nil || name == "" || strings.Contains(name, "/") {
				return errors.New("expected node/NAME or service/NAME")
			}
			return i.run(c, func(ctx context.Context, reader *inspect.Reader) (report, error) { return explainer(ctx, reader, name) })
		},
	}
}

// kindOf accepts kubectl's spellings.
func kindOf(word string) string {
	switch strings.ToLower(word) {
	case "node", "nodes", "no":
		return "node"
	case "service", "services", "svc":
		return "service"
	}
	return ""
}

// explainNode reads all Nodes, since the brake depends on them.
func (i *inspector) explainNode(ctx context.Context, reader *inspect.Reader, name string) (report, error) {
	snapshot, err := reader.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(snapshot.Nodes, func(node *v1.Node) bool { return node.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("there is no Node %q%s", name, reader.LastDeletionEvent(ctx, name))
	}
	events, err := reader.Events(ctx, "", snapshot.Nodes[at].UID)
	return explain.Node(i.cluster(snapshot), snapshot.Nodes[at], events), unlessForbidden(err)
}

func (i *inspector) explainService(ctx context.Context, reader *inspect.Reader, name string) (report, error) {
	namespace, _, err := i.clientConfig().Namespace()
	if err != nil {
		return nil, err
	}
	snapshot, err := reader.Shards(ctx)
	if err != nil {
		return nil, err
	}
	service, err := reader.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no Service %q in the namespace %s", name, namespace)
	}
	if err != nil {
		return nil, err
	}
	events, err := reader.Events(ctx, namespace, service.UID)
	return explain.Service(i.cluster(snapshot), service, events), unlessForbidden(err)
}

// unlessForbidden lets a report do without what the user may not read.
func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (i *inspector) completeObject(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	kind, _, joined := strings.Cut(typed, "/")
	prefix := kind + "/"
	switch {
	case len(args) == 0 && !joined:
		return []string{"node/", "service/"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	case len(args) > 0:
		kind, prefix = strings.Join(args, "/"), ""
	}
	var offers []string
	namespace, _, _ := i.clientConfig().Namespace() // connect fails for the same cause.
	if reader, err := i.connect(); err == nil && kindOf(kind) != "" {
		for _, name := range reader.Names(c.Context(), kindOf(kind)+"s", namespace) {
			if strings.HasPrefix(prefix+name, typed) {
				offers = append(offers, prefix+name)
			}
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
