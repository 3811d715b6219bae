package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// configFile has the keys of azure.json that the backend acts on or refuses.
type configFile struct {
	Cloud           string `yaml:"cloud"`
	ResourceManager string `yaml:"resourceManagerEndpoint"`
	Subscription    string `yaml:"subscriptionId"`
	Group           string `yaml:"resourceGroup"`

	RouteTable          string `yaml:"routeTableName"`
	RouteTableGroup     string `yaml:"routeTableResourceGroup"`
	NetworkSubscription string `yaml:"networkResourceSubscriptionID"`
	NetworkTenant       string `yaml:"networkResourceTenantID"`

	NotFoundGrace int `yaml:"nodeInstanceNotFoundGracePeriodInSeconds"`

	loginKeys
}

var (
	// loadBalancerKey matches the keys that serve the stock CCM's load balancers.
	loadBalancerKey = `loadBalancer\w*|vnet(Name|ResourceGroup)|subnetName|securityGroup(Name|ResourceGroup)|primary(Availability|Scale)SetName|` +
		`tags|tagsMap|systemTags|extendedLocation(Name|Type)|preConfiguredBackendPoolLoadBalancerTypes|excludeMasterFromStandardLB|` +
		`disableOutboundSNAT|maximumLoadBalancerRuleCount|putVMSSVMBatchSize|privateLinkServiceResourceGroup|enableMigrateToIPBasedBackendPoolAPI|` +
		`enableIPTagMutationForExistingPublicIP|multipleStandardLoadBalancerConfigurations|clusterService\w+|serviceGateway\w+`

	// searchKey matches those that tell it where to look for VMs and how often. The backend needs none:
	// it finds every kind of VM, caches nothing, and keeps to Azure's own limits.
	searchKey = `location|vmType|disableAvailabilitySetNodes|enableVmssFlexNodes|useInstanceMetadata|listVmssVirtualMachinesWithoutInstanceView|` +
		`\w+CacheTTLInSeconds|disableAPICallCache|\w+RateLimit(QPS|Bucket)?(Write)?|cloudProviderBackoff\w*|enableMinimumRetryAfter|` +
		`routeUpdate(Interval|Waiting)InSeconds|userAgent|cloudConfigType|disableAzureStackCloud|auxiliaryTokenProvider`

	stockOnlyKey = regexp.MustCompile(`^(?i:` + loadBalancerKey + `|` + searchKey + `)$`)
	guid         = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// site is one of Azure's clouds.
type site struct {
	resourceManager, audience, login string
}

var sites = map[string]site{
	"azurepubliccloud":       {"https://management.azure.com", "https://management.core.windows.net/", cloud.AzurePublic.ActiveDirectoryAuthorityHost},
	"azurechinacloud":        {"https://management.chinacloudapi.cn", "https://management.core.chinacloudapi.cn", cloud.AzureChina.ActiveDirectoryAuthorityHost},
	"azureusgovernmentcloud": {"https://management.usgovcloudapi.net", "https://management.core.usgovcloudapi.net", cloud.AzureGovernment.ActiveDirectoryAuthorityHost},
}

// settings is a checked configuration.
type settings struct {
	// site is unknown if discoveryURL is set. That then lists the clouds, of which cloudName picks one.
	site                    site
	discoveryURL, cloudName string

	subscription, group string
	login               login

	// routeTable is a resource ID, or empty.
	routeTable string

	// newNodeGrace is how old a Node must be before its VM can count as missing.
	newNodeGrace time.Duration
}

// configSecret is the value of --cloud-config-secret-name and its companions.
type configSecret struct{ namespace, name, key string }

// readConfig returns the file, and its name for messages.
func readConfig(ctx context.Context, opts providers.Options, secret configSecret) (raw []byte, name string, err error) {
	switch {
	case opts.ConfigPath != "":
		raw, err = opts.Inputs.File(opts.ConfigPath)
		return raw, opts.ConfigPath, err
	case secret.name == "":
		return nil, "", errors.New("the shard needs an azure.json: give --provider-config")
	}
	name = fmt.Sprintf("the Secret %s/%s", secret.namespace, secret.name)
	data, err := opts.Inputs.Secret(ctx, secret.namespace, secret.name)
	if err == nil && data[secret.key] == nil {
		err = fmt.Errorf("%s has no key %s", name, secret.key)
	}
	return data[secret.key], name, err
}

func loadSettings(ctx context.Context, opts providers.Options, secret configSecret) (settings, error) {
	raw, name, err := readConfig(ctx, opts, secret)
	if err != nil {
		return settings{}, fmt.Errorf("read the Azure configuration: %w", err)
	}
	var file configFile
	report := configfile.NewReport(name)
	stockOnly := configfile.DecodeAnyCase(report, configfile.Text(report, raw), &file, stockOnlyKey)
	if report.Err() != nil && file == (configFile{}) {
		return settings{}, report.Err() // Nothing was read, so every key would seem to be missing.
	}
	s := settings{
		discoveryURL: strings.TrimRight(strings.TrimSpace(file.ResourceManager), "/"),
		cloudName:    strings.ToLower(strings.TrimSpace(file.Cloud)),
		subscription: subscriptionOf(report, "subscriptionId", file.Subscription),
		group:        nameOf(report, "resourceGroup", file.Group),
		login:        loadLogin(report, file.loginKeys, opts.Inputs),
		newNodeGrace: time.Duration(file.NotFoundGrace) * time.Second,
	}
	s.site = s.chooseSite(report)
	if strings.TrimSpace(file.RouteTable) != "" {
		s.routeTable = s.routeTableID(report, file)
	}
	if len(stockOnly) > 0 && !opts.HasStockCCM {
		report.Warnf("", "these keys have an effect only on Azure's own CCM, which serves load balancers under --stock-ccm: %s", strings.Join(stockOnly, ", "))
	}
	for _, warning := range report.Warnings() {
		opts.Warn(warning)
	}
	return s, report.Err()
}

func (s settings) chooseSite(report *configfile.Report) site {
	name := cmp.Or(s.cloudName, "azurepubliccloud")
	name = cmp.Or(map[string]string{"azurecloud": "azurepubliccloud", "azureusgovernment": "azureusgovernmentcloud"}[name], name)
	chosen, known := sites[name]
	address, err := url.Parse(s.discoveryURL)
	switch {
	case name == "azurestackcloud":
		report.Faultf("cloud", "Azure Stack is not supported, as it has older APIs")
	case s.discoveryURL == "" && !known:
		report.Faultf("cloud", "must be AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
	case s.discoveryURL != "" && (err != nil || address.Host == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http"):
		report.Faultf("resourceManagerEndpoint", "must be a URL, such as https://management.azure.com")
	}
	return chosen
}

func (s settings) routeTableID(report *configfile.Report, file configFile) string {
	subscription, group := s.subscription, s.group
	if file.NetworkSubscription != "" {
		subscription = subscriptionOf(report, "networkResourceSubscriptionID", file.NetworkSubscription)
	}
	if file.RouteTableGroup != "" {
		group = nameOf(report, "routeTableResourceGroup", file.RouteTableGroup)
	}
	if file.NetworkTenant != "" && !strings.EqualFold(file.NetworkTenant, s.login.Tenant) {
		report.Faultf("networkResourceTenantID", "a route table in another tenant is not supported")
	}
	return groupID(subscription, group) + "/providers/Microsoft.Network/routeTables/" + nameOf(report, "routeTableName", file.RouteTable)
}

func subscriptionOf(report *configfile.Report, key, value string) string {
	value = strings.ToLower(strings.TrimSpace(value))
	if !guid.MatchString(value) {
		report.Faultf(key, "must be the ID of a subscription, in the form 00000000-0000-0000-0000-000000000000")
	}
	return value
}

func nameOf(report *configfile.Report, key, value string) string {
	value = strings.TrimSpace(value)
	if !validName().MatchString(value) {
		report.Faultf(key, "must be a name of letters, digits and the marks _ . ( ) -")
	}
	return value
}
