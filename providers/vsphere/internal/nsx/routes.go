package nsx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

const (
	clusterNameScope = "vsphere.k8s.io/cluster-name"
	nodeNameScope    = "vsphere.k8s.io/node-name"
)

type staticRoute struct {
	Name     string    `json:"display_name"`
	Network  string    `json:"network"`
	NextHops []nextHop `json:"next_hops"`
}

type nextHop struct {
	Address string `json:"ip_address"`
}

// routes are the static routes of one tier-1 gateway.
type routes struct {
	client         *client
	tier1, cluster string
}

func (r *routes) collection() collection[staticRoute] {
	return collection[staticRoute]{"StaticRoute", "/infra/tier-1s/" + r.tier1 + "/static-routes"}
}

// Tables lists the gateway's routes directly, because NSX's search API is eventually
// consistent and spans all gateways.
func (r *routes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	stored, err := r.collection().list(ctx, r.client)
	if err != nil {
		return nil, err
	}
	table := providers.RouteTable{ID: r.tier1}
	for _, o := range stored {
		destination, err := netip.ParsePrefix(o.spec.Network)
		if err != nil {
			continue
		}
		route := providers.Route{ID: o.ID, Destination: destination.Masked(), Tagged: o.Tags.get(clusterNameScope) == r.cluster}
		if route.Tagged { // Another cluster's Node may have the name of one of ours.
			route.Node = o.Tags.get(nodeNameScope)
		}
		for _, hop := range o.spec.NextHops {
			route.Addresses = append(route.Addresses, hop.Address)
		}
		table.Routes = append(table.Routes, route)
	}
	return []providers.RouteTable{table}, nil
}

func (r *routes) Create(ctx context.Context, _ string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	node := target.Node
	hop, found := nextHopOf(node, destination)
	if !found {
		return fmt.Errorf("the Node has no address of the family of %s", destination)
	}
	route := r.collection().newObject(string(node.UID)+"_"+strings.ReplaceAll(destination.String(), "/", "_"),
		tags{{clusterNameScope, r.cluster}, {nodeNameScope, node.Name}},
		staticRoute{Name: fmt.Sprintf("%s_%s_%s", r.cluster, node.Name, destination), Network: destination.String(), NextHops: []nextHop{{hop}}})
	return apply(fmt.Sprintf("create route %s to %s on gateway %s", destination, hop, r.tier1), func() error {
		if err := r.collection().write(ctx, r.client, http.MethodPatch, route, route.spec); err != nil {
			return err
		}
		_, err := r.client.awaitRealized(ctx, route.Path, func(e realizedEntity) bool { return e.State == "REALIZED" })
		if errors.Is(err, errNotRealizable) { // Otherwise the next sync would take it for a working route.
			err = errors.Join(err, r.collection().remove(ctx, r.client, route.ID))
		}
		return err
	})
}

func nextHopOf(node *v1.Node, destination netip.Prefix) (string, bool) {
	for _, kind := range []v1.NodeAddressType{v1.NodeInternalIP, v1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind && ip.Is4() == destination.Addr().Is4() {
				return address.Address, true
			}
		}
	}
	return "", false
}

func (r *routes) Delete(ctx context.Context, _ string, route providers.Route, apply providers.Apply) error {
	return apply(fmt.Sprintf("delete route %s from gateway %s", route.Destination, r.tier1), func() error {
		return r.collection().remove(ctx, r.client, route.ID)
	})
}
