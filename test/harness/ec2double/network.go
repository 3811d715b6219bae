package ec2double

import (
	"maps"
	"slices"
)

func (s *Server) describeZones(doc *document) {
	writeList(doc, "availabilityZoneInfo", slices.Sorted(maps.Keys(s.zones)), func(name string) {
		kind := "availability-zone"
		if len(name) > len(s.options.Region)+1 {
			kind = "local-zone"
		}
		doc.text("zoneName", name, "zoneId", s.zones[name], "zoneType", kind, "zoneState", "available", "regionName", s.options.Region)
	})
}

func (a *Account) describeTopology(doc *document, q query) *fault {
	if len(q.ids) > maxTopologyIDs {
		return badRequest("InvalidParameterValue", "A call takes %d instance IDs.", maxTopologyIDs)
	}
	instances, failure := a.candidates(q)
	instances = slices.DeleteFunc(instances, func(in *Instance) bool { return in.State != Running || len(in.NetworkNodes) == 0 })
	writeList(doc, "instanceSet", instances, func(in *Instance) {
		doc.text("instanceId", in.ID, "instanceType", in.Type, "availabilityZone", in.Zone, "zoneId", a.server.zones[in.Zone])
		doc.element("networkNodeSet", func() {
			for _, node := range in.NetworkNodes {
				doc.text("item", node)
			}
		})
	})
	return failure
}

// describeInterfaces serves the interfaces of Fargate pods, and not those of instances.
func (a *Account) describeInterfaces(doc *document, q query) *fault {
	listed := slices.DeleteFunc(slices.Clone(a.fargate), func(eni Interface) bool { return eni.Managed && !q.includeManaged })
	page, next, failure := selectPage(q, a.server.options, listed, interfaceField)
	writeList(doc, "networkInterfaceSet", page, func(eni Interface) {
		writeInterface(doc, eni, "eni-"+eni.VPC+"-"+eni.IPv4[0])
	})
	doc.text("nextToken", next)
	return failure
}

func interfaceField(eni Interface, name string) ([]string, bool) {
	switch name {
	case "private-ip-address":
		return eni.IPv4, true
	case "private-dns-name":
		return []string{eni.PrivateDNSName}, true
	case "vpc-id":
		return []string{eni.VPC}, true
	case "attachment.status":
		if eni.Detached {
			return nil, true
		}
		return []string{"attached"}, true
	default:
		return nil, false
	}
}
