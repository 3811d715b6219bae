package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/providers"
)

// These are as the stock CCM has them.
const (
	routeDescription = "k8s-node-route"
	routePriority    = 1000
	prefixLength     = 26
)

const (
	operationTimeout = 2 * time.Minute

	// secondRoute ends the name of a Node's second route, in the place of a UID's dashes. The stock CCM makes none.
	secondRoute = "-2"
)

// routeSuffix follows the cluster's name. It tells the routes of "prod" from those of "prod-2".
var routeSuffix = regexp.MustCompile(`^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$|^[0-9a-f]{32}` + secondRoute + `$`)

type route struct {
	Name            string    `json:"name"`
	Description     string    `json:"description"`
	Network         string    `json:"network"`
	DestRange       string    `json:"destRange"`
	NextHopInstance string    `json:"nextHopInstance"`
	Priority        int       `json:"priority"`
	Warnings        []warning `json:"warnings,omitempty"`
}

// routes is the backend's providers.Routes. Its only table is the network, whose path is the table's ID.
type routes struct{ *backend }

func (r routes) namePrefix() string {
	return r.opts.ClusterName[:min(len(r.opts.ClusterName), prefixLength)] + "-"
}

// networkPath returns that of the cluster's network, which is in the host project of a Shared VPC.
func (s *session) networkPath(ctx context.Context) (string, error) {
	project, name := cmp.Or(s.networkProject, s.project), s.network
	if name == "" {
		// The answer is projects/NUMBER/networks/NAME.
		own, err := s.askHost(ctx, "instance/network-interfaces/0/network")
		if name = path.Base(own); err != nil || !validName().MatchString(name) {
			return "", fmt.Errorf("network-name is not set: %w", cmp.Or(err, errGarbled))
		}
	}
	project, err := s.projectName(ctx, project)
	return "projects/" + project + "/global/networks/" + name, err
}

func routesPath(network string) string { return path.Dir(path.Dir(network)) + "/routes" }

// Tables lists only the routes that are marked as a CCM's. GCE takes several for one
// destination, so an operator's is never in the way.
func (r routes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	if !validName().MatchString(r.namePrefix()) {
		return nil, errors.New("--cluster-name begins the names of the routes, so it must be a letter and then lower-case letters, digits and dashes")
	}
	s, err := r.admitted(ctx)
	if err != nil {
		return nil, err
	}
	network, err := s.networkPath(ctx)
	if err != nil {
		return nil, err
	}
	all, err := list[route](ctx, r.backend, "ListRoutes", routesPath(network), "description eq "+routeDescription, "name,network,destRange,nextHopInstance,warnings(code)")
	if err != nil {
		return nil, err
	}
	table := providers.RouteTable{ID: network}
	for _, stored := range all {
		destination, err := netip.ParsePrefix(stored.DestRange)
		if err == nil && strings.HasSuffix(stored.Network, "/"+network) {
			table.Routes = append(table.Routes, r.describe(stored, destination.Masked()))
		}
	}
	return []providers.RouteTable{table}, nil
}

// describe shows nothing of where another cluster's route leads, so that the controller leaves it alone.
func (r routes) describe(stored route, destination netip.Prefix) providers.Route {
	described := providers.Route{ID: stored.Name, Destination: destination}
	suffix, hasPrefix := strings.CutPrefix(stored.Name, r.namePrefix())
	name, target := routeSuffix.FindStringSubmatch(suffix), instanceLink.FindStringSubmatch(stored.NextHopInstance)
	if !hasPrefix || name == nil || target == nil {
		return described
	}
	described.Machine = instanceRef{target[1], target[2], target[3]}.String()
	described.NameOnly = true
	described.NodeUID = types.UID(name[1])
	for _, w := range stored.Warnings {
		switch w.Code {
		case "NEXT_HOP_INSTANCE_NOT_FOUND":
			described.Blackhole = true
			described.Abandoned = true
		case "NEXT_HOP_NOT_RUNNING":
			described.Blackhole = true
		case "NEXT_HOP_CANNOT_IP_FORWARD", "NEXT_HOP_INSTANCE_NOT_ON_NETWORK":
			described.Failure = fmt.Errorf("the route %s has the warning %s", stored.Name, w.Code)
		}
	}
	return described
}

func (r routes) Create(ctx context.Context, network string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	ref, err := parseRef(target.ID)
	if err != nil {
		return err
	}
	suffix := string(target.Node.UID)
	if first, _ := netip.ParsePrefix(target.Node.Spec.PodCIDR); first.IsValid() && first.Masked() != destination {
		suffix = strings.ReplaceAll(suffix, "-", "") + secondRoute
	}
	wanted := route{
		Name: r.namePrefix() + suffix, Description: routeDescription, Network: network, DestRange: destination.String(), Priority: routePriority,
		NextHopInstance: "projects/" + ref.project + "/zones/" + ref.zone + "/instances/" + ref.name,
	}
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	return apply(fmt.Sprintf("create route %s for %s to %s", wanted.Name, destination, ref), func() error {
		return r.write(ctx, network, request{operation: "InsertRoute", method: http.MethodPost, path: routesPath(network), body: body})
	})
}

func (r routes) Delete(ctx context.Context, network string, seen providers.Route, apply providers.Apply) error {
	return apply("delete route "+seen.ID, func() error {
		err := r.write(ctx, network, request{operation: "DeleteRoute", method: http.MethodDelete, path: routesPath(network) + "/" + url.PathEscape(seen.ID)})
		if hasReason(err, "notFound") {
			return nil
		}
		return err
	})
}

// operation is a write that Compute Engine has accepted. It can still fail.
type operation struct {
	Name, Status string
	Error        struct {
		Errors []struct{ Code, Message string }
	}
}

// write returns once its operation has ended. The requestId makes a retry harmless.
func (r routes) write(ctx context.Context, network string, change request) error {
	if _, err := r.admitted(ctx); err != nil {
		return err
	}
	change.query = url.Values{"requestId": {string(uuid.NewUUID())}}
	o, err := call[operation](ctx, r.backend, change)
	if err != nil {
		return err
	}
	poll := request{operation: "GetOperation", method: http.MethodGet, path: path.Dir(routesPath(network)) + "/operations/" + url.PathEscape(o.Name)}
	err = wait.PollUntilContextTimeout(ctx, time.Second, operationTimeout, true, func(ctx context.Context) (_ bool, err error) {
		if o.Status != "DONE" {
			o, err = call[operation](ctx, r.backend, poll)
		}
		return o.Status == "DONE", err
	})
	if err != nil {
		return fmt.Errorf("%s: its operation has not been seen to end: %s", change.operation, err.Error())
	}
	if len(o.Error.Errors) == 0 {
		return nil
	}
	failure := o.Error.Errors[0]
	err = fmt.Errorf("%s: %.50s: %.400s", change.operation, failure.Code, failure.Message)
	if failure.Code == "QUOTA_EXCEEDED" {
		return fmt.Errorf("%w: %w", providers.ErrTableFull, err)
	}
	return err
}
