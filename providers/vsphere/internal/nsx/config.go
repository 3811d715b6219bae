package nsx

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// The features that a faulty section turns off. They are values of a metric's label.
const (
	featureAll       = "nsx"
	featureRoutes    = "nsx-routes"
	featureBalancers = "nsx-load-balancers"
)

const defaultClass = "default"

// Config holds the NSX-T features whose Sections are valid. The zero value has none.
type Config struct {
	access    access
	tier1     string // empty without routes
	balancing *balancing
}

type balancing struct {
	size, serviceID, gateway string
	snatDisabled             bool
	tags                     map[string]string
	classes                  map[string]class
}

// Loader validates the Sections. It collects their faults apart from the rest of
// the file's, so that one turns off its feature and does not disable the shard.
type Loader struct {
	file, access, routes, balancing *configfile.Report
	ini                             bool
}

// NewLoader returns a Loader for the file that a report is about. Call it before
// the file is decoded, so that it also gets the Sections' syntax errors.
func NewLoader(file *configfile.Report) *Loader {
	return &Loader{file: file, access: file.Part("nsxt"), routes: file.Part("route"), balancing: file.Part("loadBalancer", "loadBalancerClass")}
}

// Load returns the valid features. A faulty one keeps the settings that it had before
// a reload, or else is disabled.
func (l *Loader) Load(ctx context.Context, sections Sections, ini bool, env map[string]string, opts providers.Options) Config {
	l.ini = ini
	var config, previous Config
	if m := previousManager(opts); m != nil {
		previous = m.config
	}
	if sections.Route != (routeSection{}) {
		config.tier1 = l.loadRoutes(sections.Route)
	} else if previous.tier1 != "" {
		l.faultIfMisspelt(l.section("Route"), configfile.Spelling[routeSection](l.ini, "RouterPath"))
	}
	if !reflect.ValueOf(sections.LoadBalancer).IsZero() || len(sections.LoadBalancerClass) > 0 {
		config.balancing = l.loadBalancing(sections)
	} else if previous.balancing != nil {
		l.faultIfMisspelt(l.section("LoadBalancer"))
	}
	if err := l.routes.Err(); err != nil {
		config.tier1 = previous.tier1
		reportFault(opts, featureRoutes, previous.tier1 != "", err)
	}
	if err := l.balancing.Err(); err != nil {
		config.balancing = previous.balancing
		reportFault(opts, featureBalancers, previous.balancing != nil, err)
	}

	if config.hasFeature() {
		config.access = l.loadAccess(ctx, sections.NSXT, env, opts.Inputs)
	} else if sections.NSXT != (nsxtSection{}) && l.routes.Err() == nil && l.balancing.Err() == nil {
		l.file.Warnf(l.section("NSXT"), "has no effect without a section %s or %s", l.section("Route"), l.section("LoadBalancer"))
	}
	// The other sections may be meant for another Manager, so none of them is taken.
	if err := l.access.Err(); err != nil {
		reportFault(opts, featureAll, previous.hasFeature(), err)
		return previous
	}
	return config
}

func (c Config) hasFeature() bool { return c.tier1 != "" || c.balancing != nil }

func reportFault(opts providers.Options, feature string, keepsPrevious bool, cause error) {
	if keepsPrevious {
		opts.KeepPrevious(feature, cause)
	} else {
		opts.Disable(feature, cause)
	}
}

// faultIfMisspelt tells a section that has been removed from one that only seems so,
// because its name or one of its keys is mistyped. An unknown name is otherwise a warning.
func (l *Loader) faultIfMisspelt(section string, keys ...string) {
	for _, warning := range l.file.Warnings() {
		for _, name := range append(keys, section) {
			if strings.HasSuffix(warning, fmt.Sprintf("did you mean %q?", name)) {
				l.file.Faultf(section, "has no settings, and %q seems to be misspelt", name)
			}
		}
	}
}

func (l *Loader) section(field string) string { return configfile.Spelling[Sections](l.ini, field) }

func (l *Loader) loadRoutes(section routeSection) (tier1 string) {
	parent, tier1 := path.Split(strings.TrimRight(strings.TrimSpace(section.RouterPath), "/"))
	if tier1 == "" || parent != "" && !strings.HasSuffix(parent, "/tier-1s/") {
		l.routes.Faultf(l.section("Route")+"."+configfile.Spelling[routeSection](l.ini, "RouterPath"), "must be a tier-1 gateway's, as in /infra/tier-1s/ID")
	}
	return tier1
}

func (l *Loader) loadBalancing(sections Sections) *balancing {
	section, name := sections.LoadBalancer, func(field string) string { return configfile.Spelling[loadBalancerSection](l.ini, field) }
	key := func(field string) string { return l.section("LoadBalancer") + "." + name(field) }
	b := &balancing{
		size: strings.ToUpper(strings.TrimSpace(section.Size)), serviceID: section.ServiceID, gateway: section.Tier1GatewayPath,
		snatDisabled: section.SNATDisabled, tags: section.Tags,
		classes: map[string]class{defaultClass: sections.LoadBalancerClass[defaultClass].inherit(section.class)},
	}
	if sizes := []string{"SMALL", "MEDIUM", "LARGE", "XLARGE", "DLB"}; !slices.Contains(sizes, b.size) && (b.size != "" || b.serviceID == "") {
		l.balancing.Faultf(key("Size"), "must be one of %s", strings.Join(sizes, ", "))
	}
	if b.serviceID+b.gateway == "" {
		l.balancing.Faultf(key("Tier1GatewayPath"), "is needed, or else %s", name("ServiceID"))
	}
	if section.IPPoolName != "" && section.IPPoolID != "" {
		l.balancing.Faultf(key("IPPoolName"), "and %s exclude each other", name("IPPoolID"))
	}
	if section.TagsJSON != "" && json.Unmarshal([]byte(section.TagsJSON), &b.tags) != nil {
		l.balancing.Faultf(key("TagsJSON"), "must be a JSON object of strings")
	}
	if err := checkTags(b.tags); err != nil {
		l.balancing.Faultf(l.section("LoadBalancer")+".tags", "%w", err)
	}

	// As in the stock CPI, a class takes its IP pool from the section before the class
	// "default", and its profiles the other way round.
	for label, own := range sections.LoadBalancerClass {
		b.classes[label] = own.inherit(class{IPPoolName: section.IPPoolName, IPPoolID: section.IPPoolID}).inherit(b.classes[defaultClass])
	}
	// The others inherit from the default, so it alone can lack something.
	base := b.classes[defaultClass]
	needs := map[string]struct{ value, alternative string }{
		"IPPoolName":        {base.IPPoolName + base.IPPoolID, "IPPoolID"},
		"TCPAppProfileName": {base.TCPAppProfileName + base.TCPAppProfilePath, "TCPAppProfilePath"},
		"UDPAppProfileName": {base.UDPAppProfileName + base.UDPAppProfilePath, "UDPAppProfilePath"},
	}
	for _, field := range slices.Sorted(maps.Keys(needs)) {
		if need := needs[field]; need.value == "" {
			l.balancing.Faultf(key(field), "is needed, or else %s, here or in the class %q", name(need.alternative), defaultClass)
		}
	}
	return b
}
