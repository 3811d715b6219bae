package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

const nsxAPI = "/policy/api/v1"

var nsxCollections = map[objectKind]string{
	virtualServer: "/infra/lb-virtual-servers",
	pool:          "/infra/lb-pools",
	monitor:       "/infra/lb-monitor-profiles",
	allocation:    "/infra/ip-pools/" + nsxdouble.PublicPool + "/ip-allocations",
	sourceGroup:   "/infra/domains/default/groups",
	lbService:     "/infra/lb-services",
	nsxRoute:      nsxdouble.Gateway + "/static-routes",
}

var addressOrNetwork = regexp.MustCompile(`"(?:ip_address|network)":\s*"([^"]+)"`)

// nsxReader is the cloudReader of an NSX Manager.
type nsxReader struct{ *nsxdouble.Server }

// nsxFields holds the fields that matter here, of every kind of object.
type nsxFields struct {
	Path      string   `json:"path"`
	Enabled   bool     `json:"enabled"`
	Address   string   `json:"ip_address"`
	Ports     []string `json:"ports"`
	NodePorts []string `json:"default_pool_member_ports"`
	Pool      string   `json:"pool_path"`
	Access    struct {
		Enabled bool   `json:"enabled"`
		Action  string `json:"action"`
		Group   string `json:"group_path"`
	} `json:"access_list_control"`
	Expression []struct {
		Addresses []string `json:"ip_addresses"`
	} `json:"expression"`
}

func (nsxReader) describe(call faultproxy.Call) *cloudCall {
	path, isPolicy := strings.CutPrefix(call.Path, nsxAPI)
	described := &cloudCall{operation: call.Method + " " + path, class: balancerWrite, names: []string{path}}
	switch {
	case call.Method == http.MethodGet && path == nsxCollections[nsxRoute] && !call.Form.Has("cursor"):
		return &cloudCall{operation: described.operation, listsRoutes: true}
	case call.Method == http.MethodGet || !isPolicy:
		return nil
	case strings.HasPrefix(path, nsxCollections[nsxRoute]):
		described.class = routeWrite
	}
	for _, match := range addressOrNetwork.FindAllSubmatch(call.Body, -1) {
		described.names = append(described.names, string(match[1]))
	}
	return described
}

// objects reads every kind, which costs little in memory.
func (n nsxReader) objects(context.Context, *faultproxy.Call) (map[objectKind][]object, error) {
	found := map[objectKind][]object{}
	for kind, collection := range nsxCollections {
		found[kind] = nil
		for _, stored := range n.List(collection) {
			_, port, _ := strings.Cut(stored.Tag("port"), "/")
			o := object{
				kind: kind, id: stored.Text("path"), handle: stored.Text("path"), content: "revision " + stored.Text("_revision"),
				service: serviceOfTags(stored), port: portNumber(port),
			}
			if kind == nsxRoute {
				o.destination, o.hop = stored.Text("network"), strings.Join(stored.Addresses("next_hops"), ",")
				o.id = o.destination + " to " + o.hop + " " + o.id
			}
			found[kind] = append(found[kind], o)
		}
	}
	return found, nil
}

func serviceOfTags(o nsxdouble.Object) string {
	return strings.TrimPrefix(o.Tag("service"), "default/")
}

// portNumber returns zero unless it is given one number.
func portNumber(texts ...string) int32 {
	number, err := strconv.ParseInt(strings.Join(texts, ","), 10, 32)
	if err != nil {
		return 0
	}
	return int32(number)
}

func (n nsxReader) loadBalancers(_ context.Context, foreign []object) ([]loadBalancer, error) {
	listeners := map[string][]listener{}
	for _, stored := range n.List(nsxCollections[virtualServer]) {
		server, err := fieldsOf(stored)
		if err != nil {
			return nil, err
		}
		if !server.Enabled || slices.ContainsFunc(foreign, func(o object) bool { return o.id == server.Path }) {
			continue
		}
		l := listener{
			address: server.Address, port: portNumber(server.Ports...), nodePort: portNumber(server.NodePorts...),
			targets: n.find(pool, server.Pool).Addresses("members"),
		}
		l.sources, err = n.sourcesOf(server)
		if err != nil {
			return nil, err
		}
		listeners[serviceOfTags(stored)] = append(listeners[serviceOfTags(stored)], l)
	}
	var balancers []loadBalancer
	for service, list := range listeners {
		balancers = append(balancers, loadBalancer{kind: virtualServer, service: service, listeners: list})
	}
	return balancers, nil
}

func (n nsxReader) sourcesOf(server nsxFields) ([]string, error) {
	if !server.Access.Enabled {
		return []string{anywhere}, nil
	}
	if server.Access.Action != "ALLOW" {
		return nil, fmt.Errorf("the access list of %s has the action %q", server.Path, server.Access.Action)
	}
	group, err := fieldsOf(n.find(sourceGroup, server.Access.Group))
	var sources []string
	for _, expression := range group.Expression {
		sources = append(sources, expression.Addresses...)
	}
	slices.Sort(sources)
	return sources, err
}

// find returns nil if nothing has the path.
func (n nsxReader) find(kind objectKind, path string) nsxdouble.Object {
	for _, o := range n.List(nsxCollections[kind]) {
		if o.Text("path") == path {
			return o
		}
	}
	return nil
}

func fieldsOf(o nsxdouble.Object) (nsxFields, error) {
	var fields nsxFields
	encoded, err := json.Marshal(o)
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	return fields, err
}
