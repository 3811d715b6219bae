package armdouble

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

const (
	mostRoutes    = 400
	operationTime = 20 * time.Millisecond
)

var routeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?$`)

// Route is a route of the RouteTable. One without a next hop leads to the internet.
type Route struct{ Name, Prefix, NextHop string }

// Routes returns those of the RouteTable.
func (s *Server) Routes() (routes []Route) {
	for _, table := range s.Resources("Microsoft.Network/routeTables") {
		for _, r := range jsondoc.Items[jsondoc.Doc](table, "properties.routes") {
			routes = append(routes, Route{r.Text("name"), r.Text("properties.addressPrefix"), r.Text("properties.nextHopIpAddress")})
		}
	}
	return routes
}

// AddRoute adds a route as somebody else would.
func (s *Server) AddRoute(r Route) {
	s.locked(func() {
		table := s.resources[strings.ToLower(s.networkID(ResourceGroup, "routeTables/"+RouteTable))]
		route := jsondoc.Parse(`{"name":%q,"properties":{"addressPrefix":%q,"nextHopType":"Internet"}}`, r.Name, r.Prefix)
		if r.NextHop != "" {
			route.Set("properties.nextHopType", "VirtualAppliance")
			route.Set("properties.nextHopIpAddress", r.NextHop)
		}
		table.Set("properties.routes", append(jsondoc.Items[jsondoc.Doc](table, "properties.routes"), route))
		s.store(table.Text("id"), table)
	})
}

// beginRouteChange checks a new version of a route table, and starts the operation that a client must poll.
func (s *Server) beginRouteChange(w http.ResponseWriter, key string, table jsondoc.Doc) bool {
	if time.Now().Before(s.operations[s.busy[key]]) {
		refuse(w, http.StatusConflict, "AnotherOperationInProgress")
		return false
	}
	if code := flawOfRoutes(jsondoc.Items[jsondoc.Doc](table, "properties.routes")); code != "" {
		refuse(w, http.StatusBadRequest, code)
		return false
	}
	operation := fmt.Sprintf("/subscriptions/%s/operations/%d", s.Subscription, s.serial)
	s.operations[operation] = time.Now().Add(operationTime)
	s.busy[key] = operation
	w.Header().Set("Azure-AsyncOperation", s.Proxy.URL()+operation+"?api-version=2025-01-01")
	w.Header().Set("Retry-After-Ms", "10")
	return true
}

func flawOfRoutes(routes []jsondoc.Doc) string {
	prefixes := map[string]bool{}
	for _, route := range routes {
		prefix := route.Text("properties.addressPrefix")
		destination, _ := netip.ParsePrefix(prefix) // It may be a service tag.
		nextHop, err := netip.ParseAddr(route.Text("properties.nextHopIpAddress"))
		switch {
		case !routeName.MatchString(route.Text("name")):
			return "InvalidResourceName"
		case prefixes[prefix]:
			return "RouteConflict"
		case route.Text("properties.nextHopType") == "VirtualAppliance" && (err != nil || destination.IsValid() && destination.Addr().Is4() != nextHop.Is4()):
			return "NextHopIpAddressIsInvalid"
		}
		prefixes[prefix] = true
	}
	if len(routes) > mostRoutes {
		return "RoutesPerRouteTableLimitReached"
	}
	return ""
}

func (s *Server) pollOperation(w http.ResponseWriter, operation string) {
	end, known := s.operations[operation]
	switch {
	case !known:
		refuse(w, http.StatusNotFound, "NotFound")
	case time.Now().Before(end):
		w.Header().Set("Retry-After-Ms", "10")
		jsondoc.Doc{"status": "InProgress"}.Reply(w, http.StatusOK)
	default:
		jsondoc.Doc{"status": "Succeeded"}.Reply(w, http.StatusOK)
	}
}

// checkAddress says whether no network interface has an address of the virtual network.
func (s *Server) checkAddress(w http.ResponseWriter, address string) {
	if !strings.HasPrefix(address, "10.64.") {
		refuse(w, http.StatusBadRequest, "PrivateIPAddressNotInAnySubnet")
		return
	}
	holders := s.keys(func(key string) bool {
		return slices.ContainsFunc(jsondoc.Items[jsondoc.Doc](s.resources[key], "properties.ipConfigurations"), func(c jsondoc.Doc) bool {
			return c.Text("properties.privateIPAddress") == address
		})
	})
	jsondoc.Doc{"available": len(holders) == 0}.Reply(w, http.StatusOK)
}
