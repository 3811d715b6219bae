package config

import (
	"cmp"

	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/vsphere/internal/nsx"
)

// configFile is vsphere.conf, in both of its formats.
type configFile struct {
	Global   globalSection           `yaml:"global" gcfg:"Global"`
	VCenters map[string]vcenterEntry `yaml:"vcenter" gcfg:"VirtualCenter"`
	Labels   Categories              `yaml:"labels" gcfg:"Labels"`
	Nodes    nodesSection            `yaml:"nodes" gcfg:"Nodes"`
	nsx.Sections
}

type globalSection struct {
	vcenterEntry
	SecretsDirectory string `yaml:"secretsDirectory" gcfg:"secrets-directory"`

	// These two have no effect in the stock CPI either.
	APIDisable bool   `yaml:"apiDisable" gcfg:"api-disable"`
	APIBinding string `yaml:"apiBinding" gcfg:"api-binding"`
}

type vcenterEntry struct {
	Server          string                 `yaml:"server" gcfg:"server"`
	Port            uint16                 `yaml:"port" gcfg:"port"`
	User            string                 `yaml:"user" gcfg:"user"`
	Password        string                 `yaml:"password" gcfg:"password"`
	Insecure        bool                   `yaml:"insecureFlag" gcfg:"insecure-flag"`
	Datacenters     configfile.UnsplitList `yaml:"datacenters" gcfg:"datacenters"`
	Attempts        uint16                 `yaml:"soapRoundtripCount" gcfg:"soap-roundtrip-count"`
	CAFile          string                 `yaml:"caFile" gcfg:"ca-file"`
	Thumbprint      string                 `yaml:"thumbprint" gcfg:"thumbprint"`
	SecretName      string                 `yaml:"secretName" gcfg:"secret-name"`
	SecretNamespace string                 `yaml:"secretNamespace" gcfg:"secret-namespace"`
	IPFamily        configfile.List        `yaml:"ipFamily" gcfg:"ip-family"`
}

// inherit fills in what an entry leaves out, except its server and its Secret.
func (e vcenterEntry) inherit(global vcenterEntry) vcenterEntry {
	e.Port = cmp.Or(e.Port, global.Port, 443)
	e.User = cmp.Or(e.User, global.User)
	e.Password = cmp.Or(e.Password, global.Password)
	e.Insecure = e.Insecure || global.Insecure
	e.Attempts = cmp.Or(e.Attempts, global.Attempts, 3)
	e.CAFile = cmp.Or(e.CAFile, global.CAFile)
	e.Thumbprint = cmp.Or(e.Thumbprint, global.Thumbprint)
	if len(e.Datacenters) == 0 {
		e.Datacenters = global.Datacenters
	}
	if len(e.IPFamily) == 0 {
		e.IPFamily = global.IPFamily
	}
	return e
}

// Categories names the tag categories that hold a VM's zone and region.
type Categories struct {
	Zone   string `yaml:"zone" gcfg:"zone"`
	Region string `yaml:"region" gcfg:"region"`
}

type nodesSection struct {
	InternalSubnets  configfile.List `yaml:"internalNetworkSubnetCidr" gcfg:"internal-network-subnet-cidr"`
	ExternalSubnets  configfile.List `yaml:"externalNetworkSubnetCidr" gcfg:"external-network-subnet-cidr"`
	InternalExcludes configfile.List `yaml:"excludeInternalNetworkSubnetCidr" gcfg:"exclude-internal-network-subnet-cidr"`
	ExternalExcludes configfile.List `yaml:"excludeExternalNetworkSubnetCidr" gcfg:"exclude-external-network-subnet-cidr"`
	InternalNetwork  string          `yaml:"internalVmNetworkName" gcfg:"internal-vm-network-name"`
	ExternalNetwork  string          `yaml:"externalVmNetworkName" gcfg:"external-vm-network-name"`
}
