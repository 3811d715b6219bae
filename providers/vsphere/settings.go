package vsphere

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

// settings is a shard's checked configuration. It never changes.
type settings struct {
	vcenters []vcenterSettings // Ordered by name.
	nodes    nodeSettings
	network  nsx.Config
	// keepNodes turns every miss into an error, as in the stock CPI.
	keepNodes bool
}

type vcenterSettings struct {
	name, address string
	credentials   credentials
	tls           *tls.Config
	datacenters   []string
	families      []v1.IPFamily
	attempts      int
}

type nodeSettings struct {
	internal, external addressRule
	// categories is zero if zones are off.
	categories labelsSection
	labels     map[string]string
}

// namedEntry is a vCenter, and the section that messages about it point to.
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

func loadSettings(ctx context.Context, opts providers.Options, env environment, labels map[string]string) (settings, error) {
	l := &loader{inputs: opts.Inputs, report: configfile.NewReport(opts.ConfigPath)}
	network := nsx.NewLoader(l.report)
	if opts.ConfigPath != "" {
		raw, err := opts.Inputs.File(opts.ConfigPath)
		if err != nil {
			return settings{}, fmt.Errorf("read the vSphere configuration: %w", err)
		}
		l.decode(raw)
	}
	variables := overrides{env, l.report}
	variables.everyVCenter(&l.file)

	loaded := settings{nodes: l.nodes(labels)}
	entries, sources := l.entries(variables), newCredentialSources(l)
	for _, entry := range entries {
		loaded.vcenters = append(loaded.vcenters, l.vcenter(ctx, entry, sources))
	}
	if len(entries) == 0 && l.report.Err() == nil {
		l.report.Faultf("", "no vCenter is configured: set %s.server, or add a vCenter entry", l.section("Global"))
	}
	if _, loaded.keepNodes = env["SKIP_NODE_DELETION"]; loaded.keepNodes {
		l.report.Warnf("$SKIP_NODE_DELETION", "is set, so no Node is deleted; --node-deletion=false does that and still reports missing VMs")
	}

	if l.report.Err() == nil {
		loaded.network = network.Load(ctx, l.file.Sections, l.ini, env, opts)
	}
	for _, warning := range l.report.Warnings() {
		opts.Warn(warning)
	}
	return loaded, errors.Join(l.report.Err(), metavalidation.ValidateLabels(labels, field.NewPath("--node-labels")).ToAggregate())
}

func (l *loader) decode(raw []byte) {
	if l.ini = configfile.LooksLikeINI(raw); l.ini {
		configfile.DecodeINI(l.report, raw, &l.file)
	} else {
		configfile.DecodeYAML(l.report, raw, &l.file)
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

func (l *loader) vcenter(ctx context.Context, entry namedEntry, sources *credentialSources) vcenterSettings {
	host := hostOf(entry.Server)
	vcenter := vcenterSettings{
		name:        entry.name,
		address:     net.JoinHostPort(host, strconv.Itoa(int(entry.Port))),
		tls:         l.trust(entry, host),
		datacenters: entry.Datacenters,
		families:    configfile.Families(l.report, l.entryKey(entry, "IPFamily"), entry.IPFamily),
		attempts:    int(entry.Attempts),
	}
	if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsFunc(host, notInHostName)) {
		l.report.Faultf(l.entryKey(entry, "Server"), "must be a host name or an IP address, with no scheme, port or path")
		return vcenter
	}
	vcenter.credentials = sources.forEntry(ctx, entry, host)
	return vcenter
}

// hostOf drops the blanks around a server, and the brackets of an IPv6 one.
func hostOf(server string) string { return strings.Trim(strings.TrimSpace(server), "[]") }

func notInHostName(r rune) bool { return r <= ' ' || strings.ContainsRune(`:/\@?#%,"'[]<>`, r) }

func (l *loader) nodes(labels map[string]string) nodeSettings {
	key := func(name string) string {
		return l.section("Nodes") + "." + configfile.Spelling[nodesSection](l.ini, name)
	}
	prefixes := func(name string, cidrs configfile.List) []netip.Prefix {
		return configfile.Prefixes(l.report, key(name), cidrs)
	}
	section := l.file.Nodes
	nodes := nodeSettings{
		internal: addressRule{
			subnets:  prefixes("InternalSubnets", section.InternalSubnets),
			excludes: prefixes("InternalExcludes", section.InternalExcludes),
			network:  section.InternalNetwork,
		},
		external: addressRule{
			subnets:  prefixes("ExternalSubnets", section.ExternalSubnets),
			excludes: prefixes("ExternalExcludes", section.ExternalExcludes),
			network:  section.ExternalNetwork,
		},
		labels: labels,
	}
	for _, name := range []struct{ field, value string }{{"InternalNetwork", section.InternalNetwork}, {"ExternalNetwork", section.ExternalNetwork}} {
		// A name that matches nothing silently gives a Node its first address.
		if strings.ContainsRune(name.value, '\u00a0') {
			l.report.Warnf(key(name.field), "holds a no-break space, so it does not match a network named with a plain one")
		}
	}
	if categories := l.file.Labels; categories.Zone != "" && categories.Region != "" {
		nodes.categories = categories
	} else if categories != (labelsSection{}) {
		l.report.Warnf(l.section("Labels"), "zones are off, because they need both zone and region")
	}
	return nodes
}
