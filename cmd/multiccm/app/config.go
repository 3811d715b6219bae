package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/names"
	"k8s.io/component-base/metrics/legacyregistry"
	controllerapp "k8s.io/controller-manager/app"
	controllerconfig "k8s.io/controller-manager/config"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

const reloadPeriod = 2 * time.Second

// managerConfig checks the flags and turns them into a Manager's configuration.
func (o *options) managerConfig() (manager.Config, error) {
	config, err := o.offlineConfig()
	if err == nil {
		config.Kube, err = o.kubeConfig()
	}
	return config, err
}

// offlineConfig is managerConfig without the API server's address and credentials.
// With an error it still returns what is valid, so that validate can go on to the files.
func (o *options) offlineConfig() (manager.Config, error) {
	if o.stock.KubeCloudShared.CloudProvider.Name != "" && !o.changed("secure-port") && !o.dryRun {
		o.stock.SecureServing.BindPort = cloudprovider.CloudControllerManagerPort
	}
	shards, err := o.shardConfigs()
	election, electionErr := o.election()
	var plan io.Writer
	if o.dryRun {
		plan = os.Stdout
	}
	return manager.Config{
		Shards:       shards,
		ClusterName:  o.stock.KubeCloudShared.ClusterName,
		Election:     election,
		Registry:     legacyregistry.Registerer(),
		Clock:        clock.RealClock{},
		ReloadPeriod: reloadPeriod,
		Plan:         plan,

		DefaultLoadBalancer: sharding.Name(o.defaultLoadBalancer),
	}, errors.Join(err, electionErr, o.validate(), o.validateDefaultLoadBalancer())
}

func (o *options) validate() error {
	stock := o.stock
	faults := slices.Concat(
		stock.Generic.Validate(controllerNames(), offByDefault(), controllerAliases()),
		stock.SecureServing.Validate(),
		stock.Authentication.Validate(),
		stock.Authorization.Validate(),
	)
	for _, flag := range []struct {
		name     string
		positive bool
	}{
		{"not-found-grace", o.deletion.Grace > 0},
		{"node-monitor-period", stock.NodeLifecycleController.NodeMonitorPeriod.Duration > 0},
		{"node-status-update-frequency", stock.NodeStatusUpdateFrequency.Duration > 0},
		{"route-reconciliation-period", stock.KubeCloudShared.RouteReconciliationPeriod.Duration > 0},
		{"service-resync-period", o.serviceResync > 0},
		{"concurrent-node-syncs", stock.NodeController.ConcurrentNodeSyncs > 0},
		{"concurrent-node-lifecycle-syncs", stock.NodeLifecycleController.ConcurrentNodeLifecycleSyncs > 0},
		{"concurrent-service-syncs", stock.ServiceController.ConcurrentServiceSyncs > 0},
	} {
		if !flag.positive {
			faults = append(faults, fmt.Errorf("--%s must be positive", flag.name))
		}
	}
	if len(o.replacedLeases) > 0 && !stock.Generic.LeaderElection.LeaderElect {
		faults = append(faults, errors.New("--replace-lease cannot keep a stock CCM out with --leader-elect=false"))
	}
	return errors.Join(faults...)
}

// validateDefaultLoadBalancer accepts a shard that is not enabled: another installation may run it.
func (o *options) validateDefaultLoadBalancer() error {
	name, err := sharding.ParseName(o.defaultLoadBalancer)
	_, known := o.typeOf(name)
	if o.defaultLoadBalancer == "" || name == serviceowner.NoShard || err == nil && known {
		return nil
	}
	return fmt.Errorf("--default-load-balancer: %q is neither none nor a shard of --stock-ccm or of the types %s", o.defaultLoadBalancer, o.typeNames())
}

func (o *options) shardConfigs() ([]manager.ShardConfig, error) {
	provider := o.stock.KubeCloudShared.CloudProvider
	flags, err := o.withStockShard(stockShard{provider: provider.Name, config: provider.CloudConfigFile, lease: o.stock.Generic.LeaderElection.ResourceName})
	if err != nil {
		return nil, err
	}
	shards, shardsErr := flags.shards()
	var generic controllerconfig.GenericControllerManagerConfiguration
	controllersErr := o.stock.Generic.ApplyTo(&generic, controllerNames(), offByDefault(), controllerAliases())
	clusterCIDRs, cidrErr := parseCIDRs(o.stock.KubeCloudShared.ClusterCIDR)
	if cidrErr != nil {
		cidrErr = fmt.Errorf("--cluster-cidr: %w", cidrErr)
	}
	enabled := func(name string) bool {
		return controllerapp.IsControllerEnabled(name, sets.NewString(offByDefault()...), generic.Controllers)
	}
	var taggingErr error
	if enabled(taggingController) && len(shards) > 0 {
		taggingErr = checkTagging(shards)
	}
	for i := range shards {
		own := shards[i].Controllers
		shards[i].Controllers = controllers.Settings{
			Node:              enabled(names.CloudNodeController),
			Lifecycle:         enabled(names.CloudNodeLifecycleController),
			Route:             enabled(names.NodeRouteController) && o.stock.KubeCloudShared.ConfigureCloudRoutes,
			Service:           enabled(names.ServiceLBController),
			Tagging:           enabled(taggingController),
			NodeWorkers:       int(o.stock.NodeController.ConcurrentNodeSyncs),
			LifecycleWorkers:  int(o.stock.NodeLifecycleController.ConcurrentNodeLifecycleSyncs),
			ServiceWorkers:    int(o.stock.ServiceController.ConcurrentServiceSyncs),
			PollPeriod:        o.pollPeriod(shards[i].Type),
			RefreshPeriod:     o.stock.NodeStatusUpdateFrequency.Duration,
			RouteResync:       o.stock.KubeCloudShared.RouteReconciliationPeriod.Duration,
			ServiceResync:     o.serviceResync,
			ClusterCIDRs:      clusterCIDRs,
			NodeDeletion:      o.deletion.Delete && !shards[i].Type.Static,
			NotFoundGrace:     o.deletion.Grace,
			NotFoundLimit:     o.deletion.Limit.String(),
			SoleOwner:         own.SoleOwner,
			OutOfServiceTaint: own.OutOfServiceTaint || provider.Name != "" && shards[i].Type.StockSetsOutOfService,
			LocalSibling:      own.LocalSibling,
		}
	}
	var taintErr, poolsErr error
	if len(o.outOfService) > 0 && !enabled(names.CloudNodeLifecycleController) {
		taintErr = errors.New("--out-of-service-taint needs the lifecycle controller, which --controllers turns off")
	}
	if len(shards) > 0 {
		common := o.stock.KubeCloudShared
		stock := stockAllocator{enabled: common.AllocateNodeCIDRs && enabled(ipamController), kind: common.CIDRAllocatorType}
		poolsErr = o.assignPodCIDRs(shards, clusterCIDRs, stock)
	}
	return shards, errors.Join(shardsErr, controllersErr, cidrErr, taggingErr, taintErr, poolsErr)
}

func (o *options) pollPeriod(t providers.Type) time.Duration {
	period := o.stock.NodeLifecycleController.NodeMonitorPeriod.Duration
	if o.changed("node-monitor-period") {
		return period
	}
	return max(period, t.MinPollPeriod)
}

// checkTagging asks each type once, as its flags serve all of its shards.
func checkTagging(shards []manager.ShardConfig) error {
	var faults []error
	asked := map[string]bool{}
	for _, shard := range shards {
		if t := shard.Type; t.CheckTagging != nil && !asked[t.Name] {
			asked[t.Name] = true
			faults = append(faults, t.CheckTagging())
		}
	}
	if len(asked) == 0 {
		return errors.New("--controllers names tagging, which none of the enabled providers offers")
	}
	return errors.Join(faults...)
}

func (o *options) election() (manager.Election, error) {
	flags := o.stock.Generic.LeaderElection
	host, err := os.Hostname()
	if err != nil {
		return manager.Election{}, fmt.Errorf("reading the host name: %w", err)
	}
	election := manager.Election{
		Enabled:   flags.LeaderElect,
		Namespace: flags.ResourceNamespace,
		// Replicas on one host's network share its name.
		Identity: host + "_" + string(uuid.NewUUID()),
		Timing: lease.Timing{
			LeaseDuration: flags.LeaseDuration.Duration,
			RenewDeadline: flags.RenewDeadline.Duration,
			RetryPeriod:   flags.RetryPeriod.Duration,
		},
	}
	if err := election.Validate(); err != nil && election.Enabled {
		return election, fmt.Errorf("--leader-elect-*: %w", err)
	}
	return election, nil
}
