package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// environment is the process's variables, by name.
type environment map[string]string

func newEnvironment(pairs []string) environment {
	env := environment{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

// overrides applies variables to settings. An empty variable changes nothing.
type overrides struct {
	env    environment
	report *configfile.Report
}

func (o overrides) text(name string, into *string) {
	if value := o.env[name]; value != "" {
		*into = value
	}
}

func (o overrides) list(name string, into *configfile.List) {
	if list := configfile.SplitList(o.env[name]); len(list) > 0 {
		*into = list
	}
}

func (o overrides) unsplitList(name string, into *configfile.UnsplitList) {
	if len(configfile.SplitList(o.env[name])) > 0 {
		*into = configfile.UnsplitList{o.env[name]}
	}
}

func (o overrides) number(name string, into *uint16) {
	if value := strings.TrimSpace(o.env[name]); value != "" {
		number, err := strconv.ParseUint(value, 10, 16)
		if err != nil {
			o.report.Faultf("$"+name, "must be a whole number from 0 to 65535")
		}
		*into = uint16(number)
	}
}

func (o overrides) flag(name string, into *bool) {
	if value := strings.TrimSpace(o.env[name]); value != "" {
		flag, err := strconv.ParseBool(value)
		if err != nil {
			o.report.Faultf("$"+name, "must be true or false")
		}
		*into = flag
	}
}

// everyVCenter applies the variables that also reach the vCenters of the file.
func (o overrides) everyVCenter(file *configFile) {
	o.text("VSPHERE_SECRET_NAME", &file.Global.SecretName)
	o.text("VSPHERE_SECRET_NAMESPACE", &file.Global.SecretNamespace)
	o.text("VSPHERE_SECRETS_DIRECTORY", &file.Global.SecretsDirectory)
	o.text("VSPHERE_LABEL_REGION", &file.Labels.Region)
	o.text("VSPHERE_LABEL_ZONE", &file.Labels.Zone)
	o.list("VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR", &file.Nodes.InternalSubnets)
	o.list("VSPHERE_NODES_EXTERNAL_NETWORK_SUBNET_CIDR", &file.Nodes.ExternalSubnets)
	o.text("VSPHERE_NODES_INTERNAL_VM_NETWORK_NAME", &file.Nodes.InternalNetwork)
	o.text("VSPHERE_NODES_EXTERNAL_VM_NETWORK_NAME", &file.Nodes.ExternalNetwork)
}

// global returns the global section with the connection variables applied. As in
// the stock CPI, only vCenters that variables define inherit from the result.
func (o overrides) global(entry vcenterEntry) vcenterEntry {
	o.text("VSPHERE_VCENTER", &entry.Server)
	o.number("VSPHERE_VCENTER_PORT", &entry.Port)
	o.text("VSPHERE_USER", &entry.User)
	o.text("VSPHERE_PASSWORD", &entry.Password)
	o.unsplitList("VSPHERE_DATACENTER", &entry.Datacenters)
	o.number("VSPHERE_ROUNDTRIP_COUNT", &entry.Attempts)
	o.flag("VSPHERE_INSECURE", &entry.Insecure)
	o.text("VSPHERE_CAFILE", &entry.CAFile)
	o.text("VSPHERE_THUMBPRINT", &entry.Thumbprint)
	return entry
}

// vcenters returns the entries that VSPHERE_VCENTER_<ID> variables define.
func (o overrides) vcenters() []namedEntry {
	var entries []namedEntry
	for _, variable := range slices.Sorted(maps.Keys(o.env)) {
		id, ok := strings.CutPrefix(variable, "VSPHERE_VCENTER_")
		name := strings.TrimSpace(o.env[variable])
		if !ok || id == "PORT" || name == "" {
			continue
		}
		entry, prefix := vcenterEntry{Server: name}, "VCENTER_"+id+"_"
		o.text(prefix+"SERVER", &entry.Server)
		o.number(prefix+"PORT", &entry.Port)
		o.text(prefix+"USERNAME", &entry.User)
		o.text(prefix+"PASSWORD", &entry.Password)
		o.flag(prefix+"INSECURE", &entry.Insecure)
		o.unsplitList(prefix+"DATACENTERS", &entry.Datacenters)
		o.number(prefix+"ROUNDTRIP", &entry.Attempts)
		o.text(prefix+"CAFILE", &entry.CAFile)
		o.text(prefix+"THUMBPRINT", &entry.Thumbprint)
		o.text(prefix+"SECRET_NAME", &entry.SecretName)
		o.text(prefix+"SECRET_NAMESPACE", &entry.SecretNamespace)
		o.list(prefix+"IP_FAMILY", &entry.IPFamily)
		entries = append(entries, namedEntry{vcenterEntry: entry, name: name, section: "$" + variable})
	}
	return entries
}
