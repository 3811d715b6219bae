// Package config reads the stock vSphere CPI's vsphere.conf, with the environment
// variables, Secrets and CA bundles that complete it.
package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/vsphere/internal/nsx"
)

// Config is a shard's validated configuration. It never changes.
type Config struct {
	VCenters []VCenter // Ordered by name.
	Nodes    Nodes
	NSX      nsx.Config
	// KeepNodes is true if $SKIP_NODE_DELETION is set. As in the stock CPI, a
	// missing VM is then reported as an error, so that its Node stays.
	KeepNodes bool
}

// VCenter says how to reach one vCenter, and where to look for VMs in it.
type VCenter struct {
	// Name is the entry's name in the file. Address is its host and port.
	Name, Address string
	Credentials   Credentials
	TLS           *tls.Config
	// Datacenters is empty if all are searched. An item may name several, with commas
	// between them. Only vCenter can tell those from a comma in a name.
	Datacenters []string
	// Families orders a Node's addresses.
	Families []v1.IPFamily
	// Attempts is soapRoundtripCount: how often a read is tried.
	Attempts int
}

// Nodes holds the settings that apply to the Nodes of every vCenter.
type Nodes struct {
	Internal, External AddressRule
	// Categories is zero if zones are off.
	Categories Categories
	// Labels is the value of --node-labels.
	Labels map[string]string
}

// AddressRule selects a Node's InternalIP or ExternalIP among its VM's addresses.
type AddressRule struct {
	Subnets, Excludes []netip.Prefix
	// Network is the name of a VM network.
	Network string
}

// namedEntry is a vCenter's entry with its name. section is where messages say
// that it comes from, such as vcenter.east or $VSPHERE_VCENTER.
type namedEntry struct {
	vcenterEntry
	name, section string
}

// loader checks one configuration, and goes on after a fault to list them all.
type loader struct {
	inputs providers.Inputs
	report *configfile.Report
	ini    bool
	file   configFile
}

// Load reads a shard's file, which is optional, and passes its warnings to the
// shard. environ has the form of os.Environ, and labels is --node-labels.
func Load(ctx context.Context, opts providers.Options, environ []string, labels map[string]string) (Config, error) {
	env := newEnvironment(environ)
	l := &loader{inputs: opts.Inputs, report: configfile.NewReport(opts.ConfigPath)}
	network := nsx.NewLoader(l.report)
	if opts.ConfigPath != "" {
		raw, err := opts.Inputs.File(opts.ConfigPath)
		if err != nil {
			return Config{}, fmt.Errorf("read the vSphere configuration: %w", err)
		}
		l.decode(raw)
	}
	variables := overrides{env, l.report}
	variables.everyVCenter(&l.file)

	loaded := Config{Nodes: l.nodes(labels)}
	entries, sources := l.entries(variables), newCredentialSources(l)
	for _, entry := range entries {
		loaded.VCenters = append(loaded.VCenters, l.vcenter(ctx, entry, sources))
	}
	sources.requireOneLogin(len(entries))
	if len(entries) == 0 && l.report.Err() == nil {
		l.report.Faultf("", "no vCenter is configured: set %s.server, or add a vCenter entry", l.section("Global"))
	}
	_, loaded.KeepNodes = env["SKIP_NODE_DELETION"]
	if loaded.KeepNodes {
		l.report.Warnf("$SKIP_NODE_DELETION", "is set, so no Node is deleted; --node-deletion=false does that and still reports missing VMs")
	}

	if l.report.Err() == nil {
		loaded.NSX = network.Load(ctx, l.file.Sections, l.ini, env, opts)
	}
	for _, warning := range l.report.Warnings() {
		opts.Warn(warning)
	}
	return loaded, errors.Join(l.report.Err(), metavalidation.ValidateLabels(labels, field.NewPath("--node-labels")).ToAggregate())
}

func (l *loader) decode(raw []byte) {
	text := configfile.Text(l.report, raw)
	l.ini = configfile.LooksLikeINI(text)
	if l.ini {
		configfile.DecodeINI(l.report, text, &l.file)
	} else {
		configfile.DecodeYAML(l.report, text, &l.file)
	}
}

func (l *loader) section(name string) string { return configfile.Spelling[configFile](l.ini, name) }

func (l *loader) entryKey(entry namedEntry, name string) string {
	return entry.section + "." + configfile.Spelling[vcenterEntry](l.ini, name)
}

// entries merges the vCenters of the file and of the environment.
func (l *loader) entries(variables overrides) []namedEntry {
	byName := map[string]namedEntry{}
	fromFile := l.file.Global.vcenterEntry
	fromEnv := variables.global(fromFile)
	// A login from the environment cannot replace the file's, but it can supply one.
	fromFile.User, fromFile.Password = cmp.Or(fromFile.User, fromEnv.User), cmp.Or(fromFile.Password, fromEnv.Password)

	for name, entry := range l.file.VCenters {
		section := "vcenter." + name
		if l.ini {
			section = fmt.Sprintf("VirtualCenter %q", name)
			entry.Server = cmp.Or(entry.Server, name)
		}
		name = cmp.Or(name, entry.Server)
		byName[name] = namedEntry{entry.inherit(fromFile), name, section}
	}
	implicit := func(global vcenterEntry, section string) {
		name := strings.TrimSpace(global.Server)
		if _, exists := byName[name]; name != "" && !exists {
			byName[name] = namedEntry{vcenterEntry{Server: name}.inherit(global), name, section}
		}
	}
	implicit(fromFile, l.section("Global"))
	for _, entry := range variables.vcenters() {
		entry.vcenterEntry = entry.inherit(fromEnv)
		byName[entry.name] = entry
	}
	implicit(fromEnv, "$VSPHERE_VCENTER")
	return slices.SortedFunc(maps.Values(byName), func(a, b namedEntry) int { return cmp.Compare(a.name, b.name) })
}

func (l *loader) vcenter(ctx context.Context, entry namedEntry, sources *credentialSources) VCenter {
	host := hostOf(entry.Server)
	vcenter := VCenter{
		Name:        entry.name,
		Address:     net.JoinHostPort(host, strconv.Itoa(int(entry.Port))),
		TLS:         l.trust(entry, host),
		Datacenters: entry.Datacenters,
		Families:    configfile.Families(l.report, l.entryKey(entry, "IPFamily"), entry.IPFamily),
		Attempts:    int(entry.Attempts),
	}
	if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsFunc(host, notInHostName)) {
		l.report.Faultf(l.entryKey(entry, "Server"), "must be a host name or an IP address, with no scheme, port or path")
		return vcenter
	}
	vcenter.Credentials = sources.forEntry(ctx, entry, host)
	return vcenter
}

// hostOf drops the blanks around a server, and the brackets of an IPv6 one.
func hostOf(server string) string { return strings.Trim(strings.TrimSpace(server), "[]") }

func notInHostName(r rune) bool { return r <= ' ' || strings.ContainsRune(`:/\@?#%,"'[]<>`, r) }

func (l *loader) nodes(labels map[string]string) Nodes {
	key := func(name string) string {
		return l.section("Nodes") + "." + configfile.Spelling[nodesSection](l.ini, name)
	}
	prefixes := func(name string, cidrs configfile.List) []netip.Prefix {
		return configfile.Prefixes(l.report, key(name), cidrs)
	}
	section := l.file.Nodes
	nodes := Nodes{
		Internal: AddressRule{
			Subnets:  prefixes("InternalSubnets", section.InternalSubnets),
			Excludes: prefixes("InternalExcludes", section.InternalExcludes),
			Network:  section.InternalNetwork,
		},
		External: AddressRule{
			Subnets:  prefixes("ExternalSubnets", section.ExternalSubnets),
			Excludes: prefixes("ExternalExcludes", section.ExternalExcludes),
			Network:  section.ExternalNetwork,
		},
		Labels: labels,
	}
	for _, name := range []struct{ field, value string }{{"InternalNetwork", section.InternalNetwork}, {"ExternalNetwork", section.ExternalNetwork}} {
		// A name that matches nothing silently gives a Node its first address.
		if strings.ContainsRune(name.value, '\u00a0') {
			l.report.Warnf(key(name.field), "holds a no-break space, so it does not match a network named with a plain one")
		}
	}
	if categories := l.file.Labels; categories.Zone != "" && categories.Region != "" {
		nodes.Categories = categories
	} else if categories != (Categories{}) {
		l.report.Warnf(l.section("Labels"), "zones are off, because they need both zone and region")
	}
	return nodes
}
