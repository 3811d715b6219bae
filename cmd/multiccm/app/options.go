package app

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/cloud-provider/names"
	stockoptions "k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	controllerfeatures "k8s.io/controller-manager/pkg/features"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/providers"
)

// defaultSecurePort lets multiccm share a host's network with a stock CCM.
const defaultSecurePort = 10268

// options holds the flags of the manager.
type options struct {
	shardFlags
	podCIDRFlags
	deletion deletion.Policy

	dryRun              bool
	apiServerEnvFile    string
	defaultLoadBalancer string
	serviceResync       time.Duration

	stock   *stockoptions.CloudControllerManagerOptions
	logging *logsapi.LoggingConfiguration

	// sections groups the flags for the help text, which leaves out those without effect.
	sections      cliflag.NamedFlagSets
	withoutEffect pflag.FlagSet
}

// taggingController is the name that the stock AWS CCM uses.
const taggingController = "tagging"

// ipamController is the name that kube-controller-manager uses.
const ipamController = "node-ipam-controller"

func offByDefault() []string { return []string{taggingController} }

func controllerNames() []string {
	return []string{names.CloudNodeController, names.CloudNodeLifecycleController, names.NodeRouteController, names.ServiceLBController, ipamController, taggingController}
}

// controllerAliases adds the names that Azure's and GCE's CCMs have for their allocators.
func controllerAliases() map[string]string {
	aliases := names.CCMControllerAliases()
	aliases["node-ipam"] = ipamController
	aliases["nodeipam"] = ipamController
	return aliases
}

// registerFeatureGates makes the libraries' one set of gates accept what a stock CCM's does.
var registerFeatureGates = sync.OnceValue(func() error {
	gates := utilfeature.DefaultMutableFeatureGate
	return errors.Join(logsapi.AddFeatureGates(gates), controllerfeatures.SetupCurrentKubernetesSpecificFeatureGates(gates))
})

func newOptions(types []providers.Type) (*options, error) {
	stock, err := stockoptions.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("preparing the stock flags: %w", err)
	}
	o := &options{
		deletion: deletion.DefaultPolicy(),
		stock:    stock,
		logging:  logs.NewOptions(),
	}
	o.types, err = indexTypes(types)
	if err != nil {
		return nil, err
	}
	if err := registerFeatureGates(); err != nil {
		return nil, fmt.Errorf("preparing the feature gates: %w", err)
	}
	o.setFastDefaults()

	o.addShardFlags(o.sections.FlagSet("shards"))
	o.sections.FlagSet("shards").BoolVar(&o.dryRun, "dry-run", false,
		"Take no Lease and change nothing, but print each change that would be made to Nodes, routes and load balancers.")
	o.addDeletionFlags(o.sections.FlagSet("deletion"))
	o.addPodCIDRFlags(o.sections.FlagSet("podCIDR"))
	o.addLoadBalancerFlags(o.sections.FlagSet("load balancer"))
	for _, t := range types {
		if t.AddFlags != nil {
			t.AddFlags(o.sections.FlagSet(t.Name))
		}
	}
	o.addStockFlags()
	o.sections.FlagSet("misc").StringVar(&o.apiServerEnvFile, "apiserver-env-file", "",
		"The `PATH` of a file that sets "+hostVariable+" and "+portVariable+", such as OpenShift's apiserver-url.env. "+
			"They give the API server's address. A file that is absent or empty changes nothing.")
	logsapi.AddFlags(o.logging, o.sections.FlagSet("logging"))
	return o, nil
}

func (o *options) addTo(fs *pflag.FlagSet) {
	for _, name := range o.sections.Order {
		fs.AddFlagSet(o.sections.FlagSets[name])
	}
	fs.AddFlagSet(&o.withoutEffect)
}

// setFastDefaults leaves throttling to the API server, which knows its own load.
func (o *options) setFastDefaults() {
	o.stock.Generic.ClientConnection.QPS = 2000
	o.stock.Generic.ClientConnection.Burst = 2000
	o.stock.NodeController.ConcurrentNodeSyncs = 32
	o.stock.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = 32
	o.stock.NodeLifecycleController.NodeMonitorPeriod.Duration = 4 * time.Second
	o.stock.ServiceController.ConcurrentServiceSyncs = 8
	o.stock.KubeCloudShared.RouteReconciliationPeriod.Duration = 5 * time.Minute
	o.stock.SecureServing.BindPort = defaultSecurePort
}

func (o *options) addDeletionFlags(fs *pflag.FlagSet) {
	fs.BoolVar(&o.deletion.Delete, "node-deletion", o.deletion.Delete,
		"Delete Nodes whose machine is gone. If false, they are only reported.")
	fs.DurationVar(&o.deletion.Grace, "not-found-grace", o.deletion.Grace,
		"How long a Node must be both not Ready and missing from its cloud before it is deleted.")
	fs.Var(&o.deletion.Limit, "not-found-limit",
		"While more than this many of a scope's Nodes are missing, none is deleted as not found. A count, or a percentage, which always tolerates 3.")
}

func (o *options) addLoadBalancerFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.defaultLoadBalancer, "default-load-balancer", "",
		"The `SHARD` that serves new Services without a class, or none. It replaces the choice recorded for the cluster. "+
			"Where none is recorded, a shard that is the only one enabled, or that replaces a stock CCM, records itself.")
	fs.DurationVar(&o.serviceResync, "service-resync-period", 10*time.Minute,
		"How often to check every load balancer for drift. Changes of Services and Nodes are acted on as they come.")
}

func (o *options) addStockFlags() {
	stock := o.stock.Flags(controllerNames(), offByDefault(), controllerAliases(), nil, nil)
	usage := stockUsage()
	for _, section := range stock.Order {
		stock.FlagSets[section].VisitAll(func(flag *pflag.Flag) {
			if text, differs := usage[flag.Name]; differs {
				flag.Usage = text
			}
			if hasNoEffect(flag.Name) {
				flag.Hidden, flag.Deprecated = true, ""
				o.withoutEffect.AddFlag(flag)
				return
			}
			o.sections.FlagSet(section).AddFlag(flag)
		})
	}
}

// stockUsage describes the stock flags whose own help would mislead here.
func stockUsage() map[string]string {
	return map[string]string{
		"cloud-provider": "Run one shard of this type in the place of a stock CCM, holding its Lease (--leader-elect-resource-name) too.",
		"cloud-config":   "The configuration file of the shard that --cloud-provider names.",
		"secure-port":    "The port of /metrics, /healthz and /readyz, or 0 for none. With --cloud-provider it defaults to the stock 10258.",
		"node-monitor-period": "How often to read the machines of Nodes that are not Ready, not initialised or missing. " +
			"A Node that turns not Ready is read at once.",
		"cluster-cidr":        "The range of all podCIDRs, or one for each IP family. Routes are managed only if it is set, and only inside it.",
		"allocate-node-cidrs": "Give the Nodes of the shard of type azure or gce their podCIDRs, as its stock CCM does. For other types, use --pod-cidr.",
		"cidr-allocator-type": "RangeAllocator cuts podCIDRs out of --cluster-cidr. CloudAllocator takes their sizes from the tags of Azure's scale sets, " +
			"and copies GCE's alias IP ranges.",
		"route-reconciliation-period":     "How often to check the routes for drift. Changes of Nodes are acted on as they come.",
		"feature-gates":                   "The feature gates of the Kubernetes libraries, as NAME=true or NAME=false. multiccm has none of its own.",
		"leader-elect":                    "Act for a shard only while holding its Lease. If false, every shard runs at once, unfenced.",
		"leader-elect-resource-name":      "The stock CCM's Lease, held with --cloud-provider. A shard's own Lease is multiccm-SHARD.",
		"leader-elect-resource-namespace": "The namespace of all Leases. Installations that share a cluster must agree on it.",
	}
}

// hasNoEffect reports whether a stock flag is accepted only so that a stock
// manifest's arguments start the process.
func hasNoEffect(name string) bool {
	return strings.HasPrefix(name, "webhook") || slices.Contains([]string{
		"allow-untagged-cloud", "concurrent-node-status-updates", "controller-start-interval",
		"enable-leader-migration", "external-cloud-volume-plugin", "leader-migration-config", "min-resync-period",
		"node-sync-period", "use-service-account-credentials",
	}, name)
}

func (o *options) flagsWithoutEffect() []string {
	var given []string
	o.withoutEffect.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given = append(given, "--"+flag.Name)
		}
	})
	if o.changed("leader-elect-resource-name") && o.stock.KubeCloudShared.CloudProvider.Name == "" {
		given = append(given, "--leader-elect-resource-name")
	}
	for _, name := range stockAllocatorFlags {
		if o.changed(name) && !o.hasAllocatorType {
			given = append(given, "--"+name)
		}
	}
	for _, name := range []string{"node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6", "service-cluster-ip-range"} {
		if o.changed(name) && (len(o.pools) == 0 && !o.hasAllocatorType || o.maskSize != 0 && strings.HasPrefix(name, "node-cidr-mask-size-")) {
			given = append(given, "--"+name)
		}
	}
	return given
}

func (o *options) changed(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.sections.FlagSets)), func(fs *pflag.FlagSet) bool { return fs.Changed(name) })
}
