package gce

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// configFile is gce.conf.
type configFile struct {
	Global globalSection `gcfg:"global" yaml:"global"`
}

type globalSection struct {
	Project        string `gcfg:"project-id"         yaml:"project-id"`
	Zone           string `gcfg:"local-zone"         yaml:"local-zone"`
	Multizone      bool   `gcfg:"multizone"          yaml:"multizone"`
	Regional       bool   `gcfg:"regional"           yaml:"regional"`
	Network        string `gcfg:"network-name"       yaml:"network-name"`
	NetworkProject string `gcfg:"network-project-id" yaml:"network-project-id"`
	StackType      string `gcfg:"stack-type"         yaml:"stack-type"`
	API            string `gcfg:"api-endpoint"       yaml:"api-endpoint"`
	TokenURL       string `gcfg:"token-url"          yaml:"token-url"`
	TokenBody      string `gcfg:"token-body"         yaml:"token-body"`

	// CredentialsFile is multiccm's own. It gives each of several shards its key.
	CredentialsFile string `gcfg:"credentials-file" yaml:"credentials-file"`

	// These serve the stock CCM's load balancers.
	Subnetwork     string          `gcfg:"subnetwork-name"        yaml:"subnetwork-name"`
	NodeTags       configfile.List `gcfg:"node-tags"              yaml:"node-tags"`
	InstancePrefix string          `gcfg:"node-instance-prefix"   yaml:"node-instance-prefix"`
	SecondaryRange string          `gcfg:"secondary-range-name"   yaml:"secondary-range-name"`
	ContainerAPI   string          `gcfg:"container-api-endpoint" yaml:"container-api-endpoint"`
	AlphaFeatures  configfile.List `gcfg:"alpha-features"         yaml:"alpha-features"`
}

// settings is a checked configuration. An empty project, zone or network is the host's.
type settings struct {
	project, zone           string
	allZones                bool
	networkProject, network string
	ipv6First               bool

	// api ends in a slash.
	api   string
	login login
}

var networkLink = regexp.MustCompile(`projects/([^/]+)/global/networks/([^/]+)$`)

// loadSettings takes no file for an empty one, as the stock CCM does.
func loadSettings(opts providers.Options) (settings, error) {
	var file configFile
	report := configfile.NewReport(cmp.Or(opts.ConfigPath, "the environment"))
	if opts.ConfigPath != "" {
		raw, err := opts.Inputs.File(opts.ConfigPath)
		if err != nil {
			return settings{}, fmt.Errorf("read the GCE configuration: %w", err)
		}
		configfile.DecodeINI(report, configfile.Text(report, raw), &file)
	}
	g := file.Global
	if parts := networkLink.FindStringSubmatch(g.Network); parts != nil {
		g.NetworkProject = parts[1]
		g.Network = parts[2]
	}
	s := settings{
		project:        checked(report, "project-id", g.Project, validProject()),
		zone:           checked(report, "local-zone", g.Zone, validZone()),
		allZones:       g.Multizone || g.Regional,
		networkProject: checked(report, "network-project-id", g.NetworkProject, validProject()),
		network:        checked(report, "network-name", g.Network, validName()),
		ipv6First:      checked(report, "stack-type", strings.ToUpper(g.StackType), validStackType) == "IPV6",
		api:            strings.TrimRight(cmp.Or(g.API, "https://compute.googleapis.com/compute/v1"), "/") + "/",
		login:          loadLogin(report, g, opts),
	}
	if !isURL(s.api) {
		report.Faultf("global.api-endpoint", "must be a URL that ends in /compute/v1/")
	}
	if keys := g.stockOnlyKeys(); len(keys) > 0 && !opts.HasStockCCM {
		report.Warnf("", "these keys have an effect only on GCE's own CCM, which serves load balancers under --stock-ccm: %s", strings.Join(keys, ", "))
	}
	for _, warning := range report.Warnings() {
		opts.Warn(warning)
	}
	return s, report.Err()
}

var (
	validZone      = cloudapi.LazyRegexp(`^[a-z][-a-z0-9]{0,50}[0-9]-[a-z0-9]{1,10}$`)
	validStackType = regexp.MustCompile(`^(IPV4|IPV4_IPV6|IPV6)$`)
)

// checked returns a key's trimmed value, and reports a fault unless that is empty or valid.
func checked(report *configfile.Report, key, value string, valid *regexp.Regexp) string {
	value = strings.TrimSpace(value)
	if value != "" && !valid.MatchString(value) {
		report.Faultf("global."+key, "must be %s", map[*regexp.Regexp]string{
			validProject(): "the ID or the number of a project",
			validZone():    "the name of a zone, such as europe-west1-b",
			validName():    "the name or the URL of a network",
			validStackType: "IPV4, IPV4_IPV6 or IPV6",
		}[valid])
	}
	return value
}

func isURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http")
}

func (g globalSection) stockOnlyKeys() (keys []string) {
	for _, key := range [][2]string{
		{"subnetwork-name", g.Subnetwork}, {"node-tags", strings.Join(g.NodeTags, "")}, {"node-instance-prefix", g.InstancePrefix},
		{"secondary-range-name", g.SecondaryRange}, {"container-api-endpoint", g.ContainerAPI}, {"alpha-features", strings.Join(g.AlphaFeatures, "")},
	} {
		if key[1] != "" {
			keys = append(keys, key[0])
		}
	}
	return keys
}
