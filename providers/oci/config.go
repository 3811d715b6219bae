package oci

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// configFile is cloud-provider.yaml.
type configFile struct {
	Auth               authSection `yaml:"auth"`
	Compartment        string      `yaml:"compartment"`
	VCN                string      `yaml:"vcn"`
	InstancePrincipals bool        `yaml:"useInstancePrincipals"`
	WorkloadIdentity   bool        `yaml:"useWorkloadIdentity"`
	RateLimiter        struct {
		ReadRate   float64 `yaml:"rateLimitQPSRead"`
		ReadBurst  int     `yaml:"rateLimitBucketRead"`
		Disabled   bool    `yaml:"disableRateLimiter"`
		WriteRate  float64 `yaml:"rateLimitQPSWrite"`
		WriteBurst int     `yaml:"rateLimitBucketWrite"`
	} `yaml:"rateLimiter"`

	// Endpoint is multiccm's own.
	Endpoint string `yaml:"endpoint"`

	// These serve the stock CCM's load balancers, volumes and monitoring. loadTags
	// reads one part of tags.
	LoadBalancer *configfile.Ignored `yaml:"loadBalancer"`
	Metrics      configfile.Ignored  `yaml:"metrics"`
	Tags         configfile.Ignored  `yaml:"tags"`
	RegionKey    string              `yaml:"regionKey"`
}

type authSection struct {
	Region      string `yaml:"region"`
	Tenancy     string `yaml:"tenancy"`
	User        string `yaml:"user"`
	Key         string `yaml:"key"`
	Fingerprint string `yaml:"fingerprint"`
	Passphrase  string `yaml:"passphrase"`

	// These are deprecated.
	OldPassphrase      string `yaml:"key_passphrase"`
	Compartment        string `yaml:"compartment"`
	RegionKey          string `yaml:"regionKey"`
	InstancePrincipals bool   `yaml:"useInstancePrincipals"`
}

// settings is a checked configuration. An empty region or compartment is the host's.
type settings struct {
	region, compartment, vcn string
	apiURL, metadataURL      string
	credentials              credentials
	tls                      *tls.Config
	budget                   cloudapi.Budget

	// ipv6Only is true if $CLUSTER_IP_FAMILY says so.
	ipv6Only bool

	// tagsErr says why tags is incomplete.
	tags    instanceTags
	tagsErr error
}

var regionName = regexp.MustCompile(`^([a-z0-9-]+(\.[a-z0-9-]+)*)?$`)

func loadSettings(opts providers.Options, getenv func(string) string) (settings, error) {
	if opts.ConfigPath == "" {
		return settings{}, errors.New("the shard needs a cloud-provider.yaml: give --provider-config")
	}
	raw, err := opts.Inputs.File(opts.ConfigPath)
	if err != nil {
		return settings{}, fmt.Errorf("read the OCI configuration: %w", err)
	}
	var file configFile
	report := configfile.NewReport(opts.ConfigPath)
	configfile.DecodeYAML(report, configfile.Text(report, raw), &file)
	if report.Err() != nil && file == (configFile{}) {
		return settings{}, report.Err() // Nothing was read, so every key would seem to be missing.
	}

	env := environment{getenv: getenv, inputs: opts.Inputs, report: report}
	env.refuseFlexCIDRs()
	limits := file.RateLimiter
	s := settings{
		region:      strings.ToLower(strings.TrimSpace(file.Auth.Region)),
		compartment: ocid(report, "compartment", cmp.Or(file.Compartment, file.Auth.Compartment), "compartment", "tenancy"),
		vcn:         ocid(report, "vcn", file.VCN, "vcn"),
		apiURL:      strings.TrimRight(strings.TrimSpace(file.Endpoint), "/"),
		metadataURL: cmp.Or(getenv("OCI_METADATA_BASE_URL"), "http://169.254.169.254/opc/v2"),
		credentials: loadCredentials(report, file, getenv),
		tls:         env.tls(),
		budget:      cloudapi.Budget{PerSecond: cmp.Or(limits.ReadRate, 20), Burst: cmp.Or(limits.ReadBurst, 5)},
		ipv6Only:    env.ipv6Only(),
	}
	s.tags, s.tagsErr = loadTags(opts.ConfigPath, raw)
	if limits.Disabled {
		s.budget = cloudapi.Budget{}
	} else if !(s.budget.PerSecond > 0) || s.budget.Burst < 0 {
		report.Faultf("rateLimiter", "rateLimitQPSRead and rateLimitBucketRead must be positive")
	}
	if !regionName.MatchString(s.region) {
		report.Faultf("auth.region", "must be a region's name, such as us-phoenix-1, or a Private Cloud Appliance's domain")
	}
	if s.apiURL != "" && !isOrigin(s.apiURL) {
		report.Faultf("endpoint", "must be a URL without a path, such as https://iaas.example.com")
	}
	if file.LoadBalancer != nil && !opts.HasStockCCM {
		report.Warnf("loadBalancer", "has no effect here: run the stock OCI CCM with --stock-ccm for load balancers, or remove the section")
	}
	for _, warning := range report.Warnings() {
		opts.Warn(warning)
	}
	return s, report.Err()
}

// ocid returns a key's trimmed value. It reports a fault unless that is empty, or
// the OCID of one of the kinds of resource.
func ocid(report *configfile.Report, key, value string, kinds ...string) string {
	value = strings.TrimSpace(value)
	for _, kind := range kinds {
		if value == "" || isOCID(value, kind) {
			return value
		}
	}
	report.Faultf(key, "must be an OCID that begins with ocid1.%s.", kinds[0])
	return value
}

func isOrigin(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && u.Scheme+"://"+u.Host == text
}
