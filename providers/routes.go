package providers

import (
	"context"
	"errors"
	"net/netip"
)

// ErrTableFull marks a route that its table's quota has no room for.
var ErrTableFull = errors.New("the route table is full")

// RouteProvider is an optional part of a Backend.
type RouteProvider interface {
	// Routes returns false if the configuration offers none.
	Routes() (Routes, bool)
}

// Routes sends each Node's pod traffic to its machine. Which routes to create
// and delete is the controller's decision. It makes several changes at once.
type Routes interface {
	// Tables returns every table that needs the cluster's routes, with all the
	// routes that it has, whoever made them. Having no table is an error.
	Tables(ctx context.Context) ([]RouteTable, error)

	// Create adds a route to a table that has none for the destination.
	Create(ctx context.Context, table string, destination netip.Prefix, target Target, apply Apply) error

	// Delete removes a route that Tables returned. It is no error if it is gone.
	Delete(ctx context.Context, table string, route Route, apply Apply) error
}

// RouteTable is a set of routes. Several may have one destination.
type RouteTable struct {
	ID     string
	Routes []Route
}

// Route is an existing route, with the evidence of whose it is.
type Route struct {
	// ID is the backend's own name for the route, if it needs one.
	ID string

	Destination netip.Prefix

	// Machine is the key, as Type.ParseID gives it, of the machine that the route
	// leads to. A cloud that records the Node's name instead sets Node. Both are
	// empty for a route to anything else, such as a gateway.
	Machine, Node string

	// Addresses are those of its Node that the route depends on. It is replaced
	// when the Node no longer has them all.
	Addresses []string

	// Tagged is true if the route itself is marked as this cluster's.
	Tagged bool

	// ClusterMachine is true if Machine or Node is marked as this cluster's.
	ClusterMachine bool

	// Blackhole is true if the cloud says that the route leads nowhere.
	Blackhole bool
}
