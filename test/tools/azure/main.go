// Command azure runs the generic Node controllers on Azure's provider library, for the benchmark.
// Azure's own binary has none: it leaves each Node to a pod on that machine.
package main

import (
	"context"
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cloud-provider-azure/pkg/provider"
)

func main() {
	flags, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exit(err)
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(
		flags, open, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop)))
}

func open(c *config.CompletedConfig) cloudprovider.Interface {
	cloud, err := provider.NewCloudFromConfigFile(context.Background(), c.ClientBuilder, c.ComponentConfig.KubeCloudShared.CloudProvider.CloudConfigFile, true)
	if err != nil {
		klog.Exit(err)
	}
	return cloud
}
