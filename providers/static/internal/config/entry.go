package config

import (
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// Entry is one item of the file's machines.
type Entry struct {
	// Place is how messages name the entry, such as "machines[2] (line 9)".
	Place string

	// UUID is set if the entry goes by system UUID.
	UUID smbios.UUID

	Addresses, ExternalAddresses []netip.Addr
	Region, Zone, InstanceType   string
	Labels                       map[string]string
	Taints                       []v1.Taint
	WaitForProviderID            bool

	// BMC is nil if the machine always counts as running.
	BMC *BMC

	key   string
	index int

	// An entry without a UUID has one of these.
	name, glob string
	selector   labels.Selector
}

// IsPattern reports whether the entry can match more than one Node.
func (e *Entry) IsPattern() bool { return e.glob != "" || e.selector != nil }

// globForm has the characters of a Node's name, and those that path.Match adds.
var globForm = regexp.MustCompile(`^[a-z0-9.*?\[\]^-]+$`)

// placeholderUUIDs are what firmware reports if its maker has set no UUID. Many machines share each.
var placeholderUUIDs = []string{
	"00000000-0000-0000-0000-000000000000",
	"ffffffff-ffff-ffff-ffff-ffffffffffff",
	"00020003-0004-0005-0006-000700080009",
}

func (l *loader) entry(key string, written fileEntry) *Entry {
	e := &Entry{
		key:               key,
		Place:             l.report.Where(key),
		Addresses:         l.addresses(key+".addresses", written.Addresses),
		ExternalAddresses: l.addresses(key+".externalAddresses", written.ExternalAddresses),
		Region:            l.labelValue(key+".region", written.Region),
		Zone:              l.labelValue(key+".zone", written.Zone),
		InstanceType:      l.labelValue(key+".instanceType", written.InstanceType),
		Labels:            written.Labels,
		Taints:            l.taints(key+".taints", written.Taints),
		WaitForProviderID: written.WaitForProviderID,
	}
	l.identify(e, written)
	for _, label := range slices.Sorted(maps.Keys(e.Labels)) {
		l.checkLabel(e, label)
	}
	// Machines behind one gateway may share an external address.
	for _, address := range e.Addresses {
		l.once(key+".addresses", "address "+address.String())
	}
	if written.BMC != nil {
		e.BMC = l.bmc(key+".bmc", *written.BMC)
	}
	if e.IsPattern() && (len(written.Addresses)+len(written.ExternalAddresses) > 0 || written.BMC != nil) {
		l.report.Faultf(key, "matches many machines, so it can have neither addresses nor a bmc; give each machine an entry of its own")
	}
	return e
}

// identify sets what the entry matches.
func (l *loader) identify(e *Entry, written fileEntry) {
	given := slices.DeleteFunc([]string{written.Name, written.SystemUUID, written.Selector}, func(text string) bool { return text == "" })
	switch {
	case len(given) != 1:
		l.report.Faultf(e.key, "must have exactly one of name, systemUUID and selector")
	case written.Name != "":
		l.identifyByName(e, written.Name)
	case written.SystemUUID != "":
		e.UUID = l.uuid(e.key+".systemUUID", written.SystemUUID)
		if !e.UUID.IsZero() {
			l.once(e.key+".systemUUID", "UUID "+e.UUID.Canonical().String())
		}
	default:
		selector, err := labels.Parse(written.Selector)
		if err != nil || selector.Empty() {
			l.report.Faultf(e.key+".selector", "must be a label selector, such as example.com/rack=r1 or 'example.com/rack in (r1,r2)'")
			return
		}
		e.selector = selector
		l.once(e.key+".selector", "selector "+selector.String())
	}
}

func (l *loader) identifyByName(e *Entry, written string) {
	key := e.key + ".name"
	name := strings.ToLower(written) // The kubelet does that to the host's name.
	_, globErr := path.Match(name, "")
	switch {
	case len(validation.IsDNS1123Subdomain(name)) == 0:
		e.name = name
	case strings.ContainsAny(name, "*?[") && len(name) <= validation.DNS1123SubdomainMaxLength && globForm.MatchString(name) && globErr == nil:
		e.glob = name
	default:
		l.report.Faultf(key, "must be the name of a Node, or a glob such as gpu-* or rack[1-3]-??")
		return
	}
	l.once(key, "name "+name)
}

// uuid returns the zero UUID after a fault.
func (l *loader) uuid(key, text string) smbios.UUID {
	uuid := smbios.ParseUUID(text)
	switch {
	case slices.Contains(placeholderUUIDs, strings.ToLower(text)), !uuid.IsZero() && IsPlaceholder(uuid):
		l.report.Faultf(key, "is a placeholder that many machines share, and so names none")
		return smbios.UUID{}
	case uuid.IsZero():
		l.report.Faultf(key, "must be a UUID, such as 4c4c4544-0042-3510-8052-b4c04f565931")
	}
	return uuid
}

// IsPlaceholder reports whether a UUID says nothing about which machine has it.
func IsPlaceholder(uuid smbios.UUID) bool {
	return slices.Contains(placeholderUUIDs, uuid.Canonical().String())
}

func (l *loader) addresses(key string, written []string) []netip.Addr {
	var addresses []netip.Addr
	for i, text := range written {
		address, err := netip.ParseAddr(text)
		address = address.Unmap()
		switch {
		case err != nil || address.Zone() != "":
			l.report.Faultf(key, "item %d must be an IP address, such as 192.0.2.12, without a prefix length or a port", i+1)
		case !address.IsGlobalUnicast():
			l.report.Faultf(key, "%s is no address at which other Nodes can reach a machine", address)
		case !slices.Contains(addresses, address):
			addresses = append(addresses, address)
		}
	}
	return addresses
}
