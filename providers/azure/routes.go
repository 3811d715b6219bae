package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

const (
	// nameSeparator follows the Node's name in that of a route.
	nameSeparator = "____"
	longestName   = 80

	toAppliance = "VirtualAppliance"
)

var _ providers.NextHopChecker = (*routeTable)(nil)

type route struct {
	Name       string `json:"name"`
	Properties struct {
		AddressPrefix     string `json:"addressPrefix"`
		NextHopType       string `json:"nextHopType"`
		NextHopIPAddress  string `json:"nextHopIpAddress"`
		ProvisioningState string `json:"provisioningState,omitempty"`
	} `json:"properties"`
}

// destination is the zero Prefix for a route to a service tag, such as AzureCloud.
func (r route) destination() netip.Prefix {
	prefix, _ := netip.ParsePrefix(r.Properties.AddressPrefix)
	return prefix.Masked()
}

// routeName returns the stock CCM's. If that is too long for Azure, the Node's name is cut.
func routeName(node string, destination netip.Prefix) string {
	suffix := nameSeparator + strings.NewReplacer(".", "", ":", "", "/", "").Replace(destination.String())
	return node[:min(len(node), longestName-len(suffix))] + suffix
}

// describe returns what a route shows of its owner. It has no tags, so that is its name and its next hop.
func (r route) describe() providers.Route {
	described := providers.Route{ID: r.Name, Destination: r.destination()}
	if !strings.EqualFold(r.Properties.NextHopType, toAppliance) {
		return described
	}
	// Old stock CCMs used the bare name of the Node.
	described.Node, _, described.NameOnly = strings.Cut(strings.ToLower(r.Name), nameSeparator)
	described.Addresses = []string{nodeip.Parse(r.Properties.NextHopIPAddress).String()}
	switch strings.ToLower(r.Properties.ProvisioningState) {
	case "updating", "deleting":
		described.Pending = true
	case "failed":
		described.Failure = fmt.Errorf("the route %s is in the state Failed", r.Name)
	}
	return described
}

func (t *routeTable) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	_, current, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	table := providers.RouteTable{ID: path.Base(t.routeTable)}
	for _, r := range current.Properties.Routes {
		if r.destination().IsValid() {
			table.Routes = append(table.Routes, r.describe())
		}
	}
	return []providers.RouteTable{table}, nil
}

func (t *routeTable) Create(ctx context.Context, _ string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	i := slices.IndexFunc(target.Node.Status.Addresses, func(a v1.NodeAddress) bool {
		return a.Type == v1.NodeInternalIP && nodeip.Parse(a.Address).BitLen() == destination.Addr().BitLen()
	})
	if i < 0 {
		return fmt.Errorf("the Node has no InternalIP of the family of %s", destination)
	}
	wanted := route{Name: routeName(target.Node.Name, destination)}
	wanted.Properties.AddressPrefix = destination.String()
	wanted.Properties.NextHopType = toAppliance
	wanted.Properties.NextHopIPAddress = target.Node.Status.Addresses[i].Address
	return apply(fmt.Sprintf("create route %s to %s", wanted.Name, wanted.Properties.NextHopIPAddress), func() error {
		return t.change(ctx, func(routes []storedRoute) ([]storedRoute, error) { return withRoute(routes, wanted) })
	})
}

// withRoute adds a route. It replaces none, since the table may have changed after the controller has read it.
func withRoute(routes []storedRoute, wanted route) ([]storedRoute, error) {
	for _, r := range routes {
		sameName := strings.EqualFold(r.Name, wanted.Name)
		switch {
		case sameName && r.destination() == wanted.destination() && r.Properties.NextHopIPAddress == wanted.Properties.NextHopIPAddress:
			return routes, nil
		case sameName, r.destination() == wanted.destination():
			return nil, fmt.Errorf("the route %s has its name or its destination", r.Name)
		}
	}
	raw, err := json.Marshal(wanted)
	return append(routes, storedRoute{wanted, raw}), err
}

func (t *routeTable) Delete(ctx context.Context, _ string, seen providers.Route, apply providers.Apply) error {
	isAsSeen := func(r storedRoute) bool {
		return r.Name == seen.ID && r.destination() == seen.Destination && slices.Equal(r.describe().Addresses, seen.Addresses)
	}
	return apply("delete route "+seen.ID, func() error {
		return t.change(ctx, func(routes []storedRoute) ([]storedRoute, error) { return slices.DeleteFunc(routes, isAsSeen), nil })
	})
}

// LeadsNowhere is true if the next hop is free in the virtual network that the table serves.
func (t *routeTable) LeadsNowhere(ctx context.Context, _ string, r providers.Route) (bool, error) {
	c, current, err := t.read(ctx)
	if err != nil {
		return false, err
	}
	var networks []string
	for _, subnet := range current.Properties.Subnets {
		networks = append(networks, path.Dir(path.Dir(subnet.key())))
	}
	slices.Sort(networks)
	free := false
	for _, network := range slices.Compact(networks) {
		link := c.link(virtualNetworks, network+"/CheckIPAddressAvailability", url.Values{"ipAddress": r.Addresses})
		answer, err := read[struct{ Available bool }](ctx, c, "CheckIPAddressAvailability", link)
		switch {
		case codeOf(err) == "PrivateIPAddressNotInAnySubnet":
		case err != nil || !answer.Available:
			return false, err
		default:
			free = true
		}
	}
	return free, nil
}
