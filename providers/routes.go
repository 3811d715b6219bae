package providers

import (
	"context"
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"
)

// ErrTableFull marks a route that its table's quota has no room for.
var ErrTableFull = errors.New("the route table is full")

// RouteProvider is an optional part of a Backend.
type RouteProvider interface {
	// Routes returns false if the configuration offers none.
	Routes() (Routes, bool)
}

// Routes sends each Node's pod traffic to its machine. Which routes to create
// and delete is the controller's decision. It makes several changes at once,
// and calls Tables while some are in flight, but never two for one destination
// in one table. A call that hangs must hold no lock that the others need.
type Routes interface {
	// Tables returns every table that needs the cluster's routes, with all the
	// routes that it has, whoever made them. Having no table is an error.
	Tables(ctx context.Context) ([]RouteTable, error)

	// Create adds a route to a table that has none for the destination. It
	// returns nil only once the route is in effect.
	Create(ctx context.Context, table string, destination netip.Prefix, target Target, apply Apply) error

	// Delete removes a route that Tables returned. It is no error if it is gone.
	Delete(ctx context.Context, table string, route Route, apply Apply) error
}

// RouteUpdater is an optional part of Routes that can change a route in place.
// Without it, the controller deletes the route and creates another.
type RouteUpdater interface {
	// Update makes a route that Tables returned lead to target, and marks it as
	// Create would. The controller also calls it to get a route Tagged that only
	// has the cluster's name. It returns nil only once the route is in effect.
	Update(ctx context.Context, table string, route Route, target Target, apply Apply) error
}

// NextHopChecker is an optional part of Routes, for a cloud that does not mark its blackholes.
type NextHopChecker interface {
	// LeadsNowhere asks the cloud whether no machine at all, of any cluster, has the route's
	// Addresses. The controller calls it only for a NameOnly route that fits none of the Nodes.
	LeadsNowhere(ctx context.Context, table string, route Route) (bool, error)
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

	// Tagged is true if the route itself has Options.ClusterID.
	Tagged bool

	// NameOnly is true if the route has this cluster's name but not its ID, so
	// that it may be another cluster's. Node then proves nothing. The route counts
	// as the shard's only if one of its Nodes has Machine, NodeUID, or all of Addresses.
	NameOnly bool

	// NodeUID is that of the Node for which the route was made, if it is recorded.
	NodeUID types.UID

	// ClusterMachine is true if Machine or Node is marked as this cluster's.
	ClusterMachine bool

	// Blackhole is true if the cloud says that the route leads nowhere.
	Blackhole bool

	// Abandoned is true for a NameOnly Blackhole whose machine does not exist at all.
	// It carries no cluster's traffic, so it no longer matters whose it was.
	Abandoned bool

	// Pending is true while the cloud has stored the route but is not known to
	// have put it into effect. The controller lists the routes again soon.
	Pending bool

	// Failure is why the cloud could not put the route into effect. The controller
	// replaces or updates such a route.
	Failure error
}
