// Package config reads the cloud-config file of the stock AWS CCM.
package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// Values of the load balancer keys.
const (
	ProbeServiceNodePort    = "ServiceNodePort"
	ProbeShared             = "Shared"
	NLBSecurityGroupManaged = "Managed"
)

const (
	defaultSharedProbePort = 10256
	defaultSharedProbePath = "/healthz"
	defaultTopologyTypes   = `^(hpc|trn|p)[0-9]`

	// maxPatternSize bounds the compiled expression, which can be far larger.
	maxPatternSize = 4 * inputs.KiB
)

var (
	regionName   = regexp.MustCompile(`^[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$`)
	regionOfZone = regexp.MustCompile(`^([a-zA-Z]+-)+[0-9]+`)
)

// Config is a shard's checked configuration, with defaults applied.
type Config struct {
	// Region, VPC, SubnetID and ClusterID are empty if the file leaves them to
	// instance metadata. Package cloud resolves them.
	Region, VPC, SubnetID, ClusterID string

	// LegacyClusterTag is true if new resources also get the tag KubernetesCluster.
	LegacyClusterTag bool

	Profile, CredentialsFile string
	Role                     Role

	// Families orders a Node's addresses.
	Families []v1.IPFamily

	// TopologyTypes matches the instance types whose Nodes wait for their topology.
	TopologyTypes *regexp.Regexp

	RouteTableID  string
	LoadBalancers LoadBalancers

	overrides map[overrideKey]Override
}

// Role is the role to assume, if ARN is set.
type Role struct {
	ARN, Account, SourceARN string
}

// LoadBalancers holds the settings that only load balancers use.
type LoadBalancers struct {
	DisableSecurityGroupIngress bool
	ElbSecurityGroup            string

	// ProbeMode and NLBSecurityGroupMode can hold an invalid value, which the stock
	// CCM starts with too: it fails NLBs alone. Loading has warned of it.
	ProbeMode, NLBSecurityGroupMode string

	SharedProbePort int32
	SharedProbePath string
}

type file struct {
	Global          global
	ServiceOverride map[string]*serviceOverride
}

type global struct {
	Zone, Region, VPC, SubnetID, RouteTableID string
	RoleARN, SourceARN                        string
	Profile, CredentialsFile                  string
	KubernetesClusterID, KubernetesClusterTag string
	NodeIPFamilies                            configfile.List
	SupportedTopologyInstanceTypePattern      string

	DisableSecurityGroupIngress                     bool
	ElbSecurityGroup                                string
	ClusterServiceLoadBalancerHealthProbeMode       string
	ClusterServiceSharedLoadBalancerHealthProbePort int32
	ClusterServiceSharedLoadBalancerHealthProbePath string
	NLBSecurityGroupMode                            string
}

// Load reads a shard's file, which is optional, and passes on its warnings.
func Load(opts providers.Options) (Config, error) {
	var raw []byte
	if opts.ConfigPath != "" {
		var err error
		if raw, err = opts.Inputs.File(opts.ConfigPath); err != nil {
			return Config{}, fmt.Errorf("read the AWS configuration: %w", err)
		}
	}
	report := configfile.NewReport(opts.ConfigPath)
	cfg := parse(report, raw)
	for _, warning := range report.Warnings() {
		opts.Warn(warning)
	}
	return cfg, report.Err()
}

func parse(r *configfile.Report, raw []byte) Config {
	var f file
	configfile.DecodeINI(r, configfile.Text(r, raw), &f)
	g := &f.Global
	return Config{
		Region:           g.region(r),
		VPC:              g.VPC,
		SubnetID:         g.SubnetID,
		ClusterID:        g.clusterID(r),
		LegacyClusterTag: g.KubernetesClusterTag != "",
		Profile:          g.Profile,
		CredentialsFile:  g.CredentialsFile,
		Role:             g.role(r),
		Families:         configfile.Families(r, "Global.NodeIPFamilies", g.NodeIPFamilies),
		TopologyTypes:    g.topologyTypes(r),
		RouteTableID:     g.RouteTableID,
		LoadBalancers:    g.loadBalancers(r),
		overrides:        parseOverrides(r, f.ServiceOverride),
	}
}

// region returns the region of Zone, or else Region. It is in lower case, since
// it becomes part of the shard's scope.
func (g *global) region(r *configfile.Report) string {
	region := strings.ToLower(strings.TrimSpace(g.Region))
	if g.Zone == "" {
		if region != "" && !regionName.MatchString(region) {
			r.Faultf("Global.Region", "want the name of a region, such as us-east-1")
		}
		return region
	}
	ofZone := strings.ToLower(regionOfZone.FindString(strings.TrimSpace(g.Zone)))
	switch {
	case ofZone == "":
		r.Faultf("Global.Zone", "want the name of a zone, such as us-east-1a")
	case region != "" && region != ofZone:
		r.Warnf("Global.Region", "is ignored, because Zone is in %s", ofZone)
	}
	return ofZone
}

func (g *global) clusterID(r *configfile.Report) string {
	if g.KubernetesClusterID != "" && g.KubernetesClusterTag != "" && g.KubernetesClusterID != g.KubernetesClusterTag {
		r.Faultf("Global.KubernetesClusterTag", "differs from KubernetesClusterID")
	}
	return cmp.Or(g.KubernetesClusterID, g.KubernetesClusterTag)
}

func (g *global) role(r *configfile.Report) Role {
	if g.RoleARN == "" {
		if g.SourceARN != "" {
			r.Warnf("Global.SourceARN", "has no effect without RoleARN")
		}
		return Role{}
	}
	role, err := arn.Parse(g.RoleARN)
	if err != nil || role.AccountID == "" {
		r.Faultf("Global.RoleARN", "want the ARN of a role, such as arn:aws:iam::111122223333:role/NAME")
	}
	return Role{ARN: g.RoleARN, Account: role.AccountID, SourceARN: g.SourceARN}
}

func (g *global) topologyTypes(r *configfile.Report) *regexp.Regexp {
	const key = "Global.SupportedTopologyInstanceTypePattern"
	if len(g.SupportedTopologyInstanceTypePattern) > maxPatternSize {
		r.Faultf(key, "%w", inputs.SizeError(maxPatternSize))
		return nil
	}
	pattern, err := regexp.Compile(cmp.Or(g.SupportedTopologyInstanceTypePattern, defaultTopologyTypes))
	if err != nil {
		r.Faultf(key, "is not a regular expression in RE2 syntax")
	}
	return pattern
}

func (g *global) loadBalancers(r *configfile.Report) LoadBalancers {
	lb := LoadBalancers{
		DisableSecurityGroupIngress: g.DisableSecurityGroupIngress,
		ElbSecurityGroup:            g.ElbSecurityGroup,
		ProbeMode:                   cmp.Or(g.ClusterServiceLoadBalancerHealthProbeMode, ProbeServiceNodePort),
		NLBSecurityGroupMode:        g.NLBSecurityGroupMode,
		SharedProbePort:             cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePort, defaultSharedProbePort),
		SharedProbePath:             cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePath, defaultSharedProbePath),
	}
	if lb.ProbeMode != ProbeServiceNodePort && lb.ProbeMode != ProbeShared {
		r.Warnf("Global.ClusterServiceLoadBalancerHealthProbeMode", "want %s or %s", ProbeServiceNodePort, ProbeShared)
	}
	if lb.NLBSecurityGroupMode != "" && lb.NLBSecurityGroupMode != NLBSecurityGroupManaged {
		r.Warnf("Global.NLBSecurityGroupMode", "want %s, or no value", NLBSecurityGroupManaged)
	}
	if lb.SharedProbePort < 1 || lb.SharedProbePort > math.MaxUint16 {
		r.Warnf("Global.ClusterServiceSharedLoadBalancerHealthProbePort", "want a port from 1 to 65535")
	}
	return lb
}
