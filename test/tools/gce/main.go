// Command gce is a cloud-controller-manager around GCE's provider library, which
// is published without a main of its own.
package main

import (
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	_ "k8s.io/cloud-provider-gcp/providers/gce" // It registers itself as "gce".
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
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
	provider := c.ComponentConfig.KubeCloudShared.CloudProvider
	cloud, err := cloudprovider.InitCloudProvider(provider.Name, provider.CloudConfigFile)
	if err != nil {
		klog.Exit(err)
	}
	return cloud
}
