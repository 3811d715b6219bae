package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/version"
	"github.com/multiccm/multiccm/providers"
)

// inspector holds what the commands for a person's terminal share: kubectl's flags, and the way to print.
type inspector struct {
	manager  *options
	sections cliflag.NamedFlagSets

	output, leaseNamespace string
	loading                *clientcmd.ClientConfigLoadingRules
	overrides              clientcmd.ConfigOverrides
}

// report is what such a command prints.
type report interface{ Text(wide bool) string }

func outputFormats() []string { return []string{"wide", "json", "yaml"} }

func newInspector(manager *options) *inspector {
	i := &inspector{manager: manager, loading: clientcmd.NewDefaultClientConfigLoadingRules()}
	i.loading.MigrationRules = nil // They would write to the home directory.
	i.sections.FlagSet("command")  // This puts it first in the help.
	kubectl := i.sections.FlagSet("kubectl")
	kubectl.StringVar(&i.loading.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config.")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&i.overrides, kubectl, names)
	return i
}

// addReportFlags is for a command that prints a report.
func (i *inspector) addReportFlags() {
	own := i.sections.FlagSet("command")
	own.StringVarP(&i.output, "output", "o", "", "The `FORMAT`: wide, json or yaml.")
	own.StringVar(&i.leaseNamespace, "leader-elect-resource-namespace", metav1.NamespaceSystem, "The namespace of the shards' Leases.")
}

func (i *inspector) addTo(c *cobra.Command) error {
	for _, name := range i.sections.Order {
		c.Flags().AddFlagSet(i.sections.FlagSets[name])
	}
	var outputErr error
	if c.Flags().Lookup("output") != nil {
		outputErr = c.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(outputFormats(), cobra.ShellCompDirectiveNoFileComp))
	}
	return errors.Join(
		outputErr,
		c.RegisterFlagCompletionFunc(clientcmd.FlagContext, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			if checkKubectlFiles(i.loading, i.overrides) != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			config, _ := i.clientConfig().RawConfig() // Without one there is nothing to offer.
			return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
		}),
	)
}

func (i *inspector) clientConfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(i.loading, &i.overrides)
}

func (i *inspector) connect() (*inspect.Reader, error) {
	kube, err := i.kubeConfig()
	if err != nil {
		return nil, err
	}
	return inspect.NewReader(kube, i.leaseNamespace)
}

func (i *inspector) kubeConfig() (*rest.Config, error) {
	klog.SetLogger(logr.Discard()) // The libraries would only repeat the command's one line of error.
	if err := checkKubectlFiles(i.loading, i.overrides); err != nil {
		return nil, err
	}
	kube, err := i.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, err
	}
	kube.UserAgent = "multiccm/" + version.String()
	kube.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return kube, nil
}

func (i *inspector) cluster(snapshot inspect.Snapshot) *inspect.Cluster {
	types := map[string]providers.Type{}
	for name, t := range i.manager.types {
		types[name] = manager.RecoverPanics(t)
	}
	return inspect.NewCluster(snapshot, types)
}

// run prints the report that produce makes, or fails with one line.
func (i *inspector) run(c *cobra.Command, produce func(context.Context, *inspect.Reader) (report, error)) error {
	if i.output != "" && !slices.Contains(outputFormats(), i.output) {
		return fmt.Errorf("--output is %q: use wide, json or yaml", i.output)
	}
	var r report
	reader, err := i.connect()
	if err == nil {
		r, err = produce(c.Context(), reader)
	}
	var failed *url.Error
	if errors.As(err, &failed) {
		if address, _ := url.Parse(failed.URL); address != nil {
			err = fmt.Errorf("cannot reach the cluster at %s: %w", address.Host, failed.Err)
		}
	}
	if err != nil {
		return errors.New(printable.Line(err.Error()))
	}
	return i.print(c.OutOrStdout(), r)
}

func (i *inspector) print(out io.Writer, r report) (err error) {
	var text string
	var document []byte
	switch i.output {
	case "json":
		document, err = json.MarshalIndent(r, "", "  ")
		text = printable.JSON(document) + "\n"
	case "yaml":
		document, err = json.Marshal(r)
		if err == nil {
			document, err = yaml.JSONToYAML([]byte(printable.JSON(document)))
		}
		text = printable.Lines(string(document))
	default:
		text = r.Text(i.output == "wide")
	}
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}
