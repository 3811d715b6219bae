package nsx

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers"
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
	states         *routeStates
	tier1, cluster string
	clusterID      func(context.Context) (string, error)
}

var _ providers.RouteUpdater = (*routes)(nil)

func newRoutes(c *client, tier1 string, opts providers.Options) *routes {
	return &routes{
		client:    c,
		states:    &routeStates{client: c, clock: opts.Clock, realizedAt: map[routeVersion]time.Time{}},
		tier1:     tier1,
		cluster:   opts.ClusterName,
		clusterID: opts.ClusterID,
	}
}

func (r *routes) collection() collection[staticRoute] {
	return collection[staticRoute]{"StaticRoute", "/infra/tier-1s/" + r.tier1 + "/static-routes"}
}

// Tables lists the gateway's routes directly, because NSX's search API is eventually
// consistent and spans all gateways.
func (r *routes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	clusterID, err := r.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := r.collection().list(ctx, r.client)
	if err != nil {
		return nil, err
	}
	var candidates []routeVersion
	for _, o := range stored {
		if o.Tags.has(clusterIDScope, clusterID) || o.Tags.has(clusterNameScope, r.cluster) {
			candidates = append(candidates, versionOf(o.meta))
		}
	}
	states, err := r.states.of(ctx, candidates)
	if err != nil {
		return nil, err
	}

	table := providers.RouteTable{ID: r.tier1}
	for _, o := range stored {
		destination, err := netip.ParsePrefix(o.spec.Network)
		if err != nil {
			continue
		}
		route := providers.Route{ID: o.ID, Destination: destination.Masked()}
		for _, hop := range o.spec.NextHops {
			route.Addresses = append(route.Addresses, hop.Address)
		}
		if state, candidate := states[versionOf(o.meta)]; candidate {
			route.Tagged = o.Tags.has(clusterIDScope, clusterID)
			route.NameOnly = !route.Tagged
			route.Node, route.NodeUID = o.Tags.get(nodeNameScope), nodeUIDOf(o)
			route.Pending, route.Failure = !state.done && state.failure == nil, state.failure
		}
		table.Routes = append(table.Routes, route)
	}
	return []providers.RouteTable{table}, nil
}

// routeID is the stock CPI's.
func routeID(uid types.UID, network string) string {
	return string(uid) + "_" + strings.ReplaceAll(network, "/", "_")
}

// nodeUIDOf prefers the tag, since the ID stays when a route passes to another Node.
func nodeUIDOf(o *object[staticRoute]) types.UID {
	inID, found := strings.CutSuffix(o.ID, routeID("", o.spec.Network))
	if !found {
		inID = ""
	}
	return types.UID(cmp.Or(o.Tags.get(nodeUIDScope), inID))
}

// desired returns the route that Create makes.
func (r *routes) desired(ctx context.Context, destination netip.Prefix, node *v1.Node) (*object[staticRoute], error) {
	hop, found := nextHopOf(node, destination)
	if !found {
		return nil, fmt.Errorf("the Node has no address of the family of %s", destination)
	}
	clusterID, err := r.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	ts := tags{{clusterNameScope, r.cluster}, {nodeNameScope, node.Name}}
	if clusterID != "" {
		ts = ts.with(tag{clusterIDScope, clusterID}, tag{nodeUIDScope, string(node.UID)})
	}
	return r.collection().newObject(routeID(node.UID, destination.String()), ts, staticRoute{
		Name:     displayName("%s_%s_%s", r.cluster, node.Name, destination),
		Network:  destination.String(),
		NextHops: []nextHop{{hop}},
	}), nil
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

// Create leaves in place a route that is slow or has failed. Tables reports it as such.
func (r *routes) Create(ctx context.Context, _ string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	desired, err := r.desired(ctx, destination, target.Node)
	if err != nil {
		return err
	}
	return apply(fmt.Sprintf("create route %s to %s on gateway %s", destination, desired.spec.NextHops[0].Address, r.tier1), func() error {
		err := r.collection().create(ctx, r.client, desired)
		if isConflict(err) { // An earlier request has arrived late.
			return r.rewrite(ctx, desired.ID, desired, target.Node, false)
		}
		if err != nil {
			return err
		}
		return r.await(ctx, desired)
	})
}

// Update implements providers.RouteUpdater.
func (r *routes) Update(ctx context.Context, _ string, route providers.Route, target providers.Target, apply providers.Apply) error {
	desired, err := r.desired(ctx, route.Destination, target.Node)
	if err != nil {
		return err
	}
	return apply(fmt.Sprintf("update route %s to Node %s on gateway %s", route.Destination, target.Node.Name, r.tier1), func() error {
		return r.rewrite(ctx, route.ID, desired, target.Node, route.Failure != nil)
	})
}

// rewrite makes the route with an ID lead to a Node, and waits for it. One that has
// failed is written even if nothing differs, which makes NSX try again.
func (r *routes) rewrite(ctx context.Context, id string, desired *object[staticRoute], node *v1.Node, failed bool) error {
	return retryConflict.Do(ctx, func() error {
		o, err := r.collection().get(ctx, r.client, id)
		if hasStatus(err, http.StatusNotFound) {
			o, err = desired, r.collection().create(ctx, r.client, desired)
		}
		if err != nil {
			return err
		}
		before, ts, spec := versionOf(o.meta), o.Tags.with(desired.Tags...), desired.spec
		sound := !failed && o.spec.Network == spec.Network && leadsTo(o.spec, node)
		if sound {
			spec.NextHops = o.spec.NextHops
		}
		if !sound || !slices.Equal(ts, o.Tags) {
			if err := r.collection().update(ctx, r.client, o, ts, spec); err != nil {
				return err
			}
		}
		// New tags do not interrupt a route's traffic.
		if sound && r.states.carryOver(before, versionOf(o.meta)) {
			return nil
		}
		return r.await(ctx, o)
	})
}

func leadsTo(route staticRoute, node *v1.Node) bool {
	elsewhere := func(hop nextHop) bool {
		return !slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == hop.Address })
	}
	return len(route.NextHops) > 0 && !slices.ContainsFunc(route.NextHops, elsewhere)
}

func (r *routes) await(ctx context.Context, o *object[staticRoute]) error {
	return r.client.await(ctx, "the route to "+o.spec.Network, func(ctx context.Context) (bool, error) {
		state, err := r.states.check(ctx, versionOf(o.meta))
		return state.done, cmp.Or(err, state.failure)
	})
}

func (r *routes) Delete(ctx context.Context, _ string, route providers.Route, apply providers.Apply) error {
	return apply(fmt.Sprintf("delete route %s from gateway %s", route.Destination, r.tier1), func() error {
		return r.collection().remove(ctx, r.client, route.ID)
	})
}
