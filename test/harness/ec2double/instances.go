package ec2double

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

func (a *Account) describeInstances(doc *document, q query) *fault {
	if a.meetsImpairedZone(q) {
		return &fault{http.StatusServiceUnavailable, "Unavailable", "An Availability Zone does not answer."}
	}
	candidates, failure := a.candidates(q)
	if failure != nil {
		return failure
	}
	if len(q.ids) == 0 && !q.includeManaged {
		candidates = slices.DeleteFunc(candidates, func(in *Instance) bool { return in.Managed })
	}
	page, next, failure := selectPage(q, a.server.options, candidates, instanceField)
	writeList(doc, "reservationSet", page, func(in *Instance) {
		doc.text("reservationId", "r"+in.ID[1:], "ownerId", a.Account)
		writeList(doc, "instancesSet", []*Instance{in}, func(in *Instance) { a.writeInstance(doc, in) })
	})
	doc.text("nextToken", next)
	return failure
}

func (a *Account) meetsImpairedZone(q query) bool {
	impaired := a.server.impaired
	return len(impaired) > 0 && (len(q.ids) == 0 || slices.ContainsFunc(q.ids, func(id string) bool {
		return a.byID[id] != nil && impaired[a.byID[id].Zone]
	}))
}

// candidates returns the visible instances that a query could match. It uses the
// index where it can, so that a call's cost does not grow with the account.
func (a *Account) candidates(q query) ([]*Instance, *fault) {
	ids := slices.Compact(slices.Sorted(slices.Values(q.ids)))
	i := slices.IndexFunc(q.filters, func(f filter) bool { return f.name == "instance-id" && len(f.patterns) == 0 })
	switch {
	case len(ids) > 0:
	case i >= 0:
		ids = slices.Sorted(maps.Keys(q.filters[i].exact))
	default:
		for _, r := range a.instances {
			ids = append(ids, r.ID)
		}
	}

	var found []*Instance
	var missing []string
	for _, id := range ids {
		if r := a.byID[id]; r != nil && a.visible(r) {
			found = append(found, r.served())
		} else {
			missing = append(missing, id)
		}
	}
	if len(q.ids) > 0 && len(missing) > 0 {
		return nil, badRequest("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(missing, ", "))
	}
	return found, nil
}

// served is the instance as EC2 shows it: a terminated one has left its network.
func (r *record) served() *Instance {
	if r.State != Terminated {
		return &r.Instance
	}
	in := Instance{Type: r.Type, State: r.State, Tags: r.Tags}
	in.ID, in.Zone = r.ID, r.Zone
	return &in
}

func instanceField(in *Instance, name string) ([]string, bool) {
	if in == nil {
		in = &Instance{}
	}
	switch key, isTag := strings.CutPrefix(name, "tag:"); {
	case isTag:
		if value, ok := in.Tags[key]; ok {
			return []string{value}, true
		}
		return nil, true
	case name == "tag-key":
		return slices.Collect(maps.Keys(in.Tags)), true
	}
	switch name {
	case "instance-id":
		return []string{in.ID}, true
	case "instance-state-name":
		return []string{in.State}, true
	case "private-dns-name":
		return []string{in.PrivateDNSName}, true
	case "private-ip-address":
		return []string{in.PrivateIP}, true
	case "availability-zone":
		return []string{in.Zone}, true
	case "vpc-id":
		return []string{in.VPC}, true
	default:
		return nil, false
	}
}

func (a *Account) writeInstance(doc *document, in *Instance) {
	doc.text("instanceId", in.ID, "instanceType", in.Type, "vpcId", in.VPC, "subnetId", a.Subnet,
		"privateIpAddress", in.PrivateIP, "privateDnsName", in.PrivateDNSName, "ipAddress", in.PublicIP, "dnsName", in.PublicDNSName)
	doc.group("instanceState", "name", in.State)
	if in.StateReason != "" {
		doc.group("stateReason", "code", in.StateReason, "message", in.StateReason)
	}
	doc.group("hibernationOptions", "configured", strconv.FormatBool(in.CanHibernate))
	doc.group("placement", "availabilityZone", in.Zone)
	writeList(doc, "tagSet", slices.Sorted(maps.Keys(in.Tags)), func(key string) { doc.text("key", key, "value", in.Tags[key]) })
	writeList(doc, "networkInterfaceSet", in.Interfaces, func(eni Interface) {
		writeInterface(doc, eni, "eni"+in.ID[1:]+"-"+strconv.Itoa(eni.Device))
	})
}

func writeInterface(doc *document, eni Interface, id string) {
	doc.text("networkInterfaceId", id, "availabilityZone", eni.Zone, "vpcId", eni.VPC, "privateDnsName", eni.PrivateDNSName)
	if eni.Detached {
		doc.text("status", "available")
	} else {
		doc.text("status", "in-use")
		doc.group("attachment", "deviceIndex", strconv.Itoa(eni.Device), "networkCardIndex", strconv.Itoa(eni.Card), "status", "attached")
	}
	if len(eni.IPv4) > 0 {
		doc.text("privateIpAddress", eni.IPv4[0])
	}
	writeList(doc, "privateIpAddressesSet", eni.IPv4, func(ip string) {
		doc.text("privateIpAddress", ip, "primary", strconv.FormatBool(ip == eni.IPv4[0]))
	})
	writeList(doc, "ipv6AddressesSet", eni.IPv6, func(ip string) { doc.text("ipv6Address", ip) })
}
