// Package providerid reads and writes the providerIDs of AWS Nodes.
package providerid

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// Scheme is the providerID scheme of AWS.
const Scheme = "aws"

const (
	instancePrefix = "i-"
	fargatePrefix  = "fargate-"
)

// regionPrefix matches the region in a zone's name. Every AWS region has a compass
// direction in its name. Requiring one keeps a custom zone such as "my-zone-1" from
// being read as a zone of another region.
var regionPrefix = regexp.MustCompile(`^[a-z]{2,4}(?:-[a-z]+)?-(?:north|south|east|west|central)[a-z]*-[0-9]+`)

// ID is a parsed providerID. Exactly one of Instance and Fargate is set.
type ID struct {
	// Zone is empty if the providerID names none. It is not checked.
	Zone string

	// Instance is the ID of an EC2 instance.
	Instance string

	// Fargate is the IPv4 address of a Fargate pod.
	Fargate netip.Addr
}

// Parse reads any spelling of a providerID, an ID's Key included. The error
// wraps providers.ErrForeignID if the ID is not for AWS.
func Parse(providerID string) (ID, error) {
	scheme, path := providers.SplitID(providerID)
	bare := path == providerID
	if !bare && scheme != Scheme {
		return ID{}, providers.ErrForeignID
	}
	if !bare && !strings.Contains(strings.TrimRight(path, "/"), "/") {
		return ID{}, errors.New("providerID has no path: want aws:///ZONE/INSTANCE-ID")
	}

	var id ID
	segments := strings.Trim(path, "/")
	if zone, _, several := strings.Cut(segments, "/"); several {
		id.Zone = zone
	}
	name := segments[strings.LastIndex(segments, "/")+1:]
	switch {
	case IsInstance(name):
		id.Instance = name
		return id, nil
	case strings.HasPrefix(name, fargatePrefix):
		return parseFargate(id, name)
	case bare && !strings.HasPrefix(name, instancePrefix):
		return ID{}, providers.ErrForeignID
	default:
		return ID{}, fmt.Errorf("%.80q is not an EC2 instance ID: want i- and 8 or 17 lower-case hex digits", name)
	}
}

func parseFargate(id ID, name string) (ID, error) {
	host := strings.TrimPrefix(name, fargatePrefix)
	addr, ok := HostAddress(host)
	if !ok {
		addr, _ = netip.ParseAddr(host)
	}
	if !addr.Is4() {
		return ID{}, fmt.Errorf("%.80q names no IPv4 address: want fargate-A.B.C.D or fargate-ip-A-B-C-D.DOMAIN", name)
	}
	id.Fargate = addr
	return id, nil
}

// Key is the same for every spelling of one machine.
func (id ID) Key() string {
	if id.Fargate.IsValid() {
		return fargatePrefix + id.Fargate.String()
	}
	return id.Instance
}

// String returns the canonical providerID.
func (id ID) String() string {
	return Scheme + ":///" + id.Zone + "/" + id.Key()
}

// InRegion reports whether the ID's zone allows its machine to be in region.
// Local and Wavelength zones begin with the name of their parent region.
func (id ID) InRegion(region string) bool {
	letter, in := strings.CutPrefix(id.Zone, region)
	if in && len(letter) == 1 && letter >= "a" {
		return true // The usual case skips the regexp, as every ownership check gets here.
	}
	own := regionPrefix.FindString(id.Zone)
	return own == "" || own == region
}

// IsInstance reports whether EC2 would accept s as an instance ID.
func IsInstance(s string) bool {
	digits, ok := strings.CutPrefix(s, instancePrefix)
	return ok && (len(digits) == 8 || len(digits) == 17) && strings.Trim(digits, "0123456789abcdef") == ""
}

// HostAddress returns the address in a host name of the form ip-A-B-C-D[.DOMAIN].
func HostAddress(name string) (netip.Addr, bool) {
	label, _, _ := strings.Cut(name, ".")
	octets, ok := strings.CutPrefix(label, "ip-")
	addr, err := netip.ParseAddr(strings.ReplaceAll(octets, "-", "."))
	if !ok || err != nil || !addr.Is4() {
		return netip.Addr{}, false
	}
	return addr, true
}
