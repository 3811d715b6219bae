package gcedouble

import (
	"maps"
	"net/http"
	"path"
	"strings"

	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// Route is a route to an instance. Instance is its path from "projects/" on.
type Route struct{ Project, Name, Description, Destination, Instance string }

// Routes returns those of every project.
func (s *Server) Routes() (routes []Route) {
	for _, r := range s.Resources("routes") {
		routes = append(routes, Route{
			Project: strings.Split(relative(r.Text("selfLink")), "/")[1], Name: r.Text("name"), Description: r.Text("description"),
			Destination: r.Text("destRange"), Instance: relative(r.Text("nextHopInstance")),
		})
	}
	return routes
}

// AddRoute adds a route to the project's Network, as somebody else would.
func (s *Server) AddRoute(r Route) {
	s.locked(func() {
		global := "projects/" + r.Project + "/global/"
		s.store(global+"routes/"+r.Name, jsondoc.Doc{
			"description": r.Description, "destRange": r.Destination, "priority": 1000,
			"network": s.link(global + "networks/" + Network), "nextHopInstance": s.link(r.Instance),
		})
	})
}

// relative returns a link from "projects/" on, or as it is if it names no project.
func relative(link string) string {
	return link[max(0, strings.Index(link, "projects/")):]
}

// insertRoute takes a partial link as one into the route's own project.
func (s *Server) insertRoute(w http.ResponseWriter, key string, route jsondoc.Doc) {
	global := path.Dir(path.Dir(key))
	for _, member := range []string{"network", "nextHopInstance"} {
		target := relative(route.Text(member))
		if !strings.HasPrefix(target, "projects/") {
			target = path.Dir(global) + "/" + target
		}
		if s.resources[target] == nil {
			refuseMissing(w, target)
			return
		}
		route[member] = s.link(target)
	}
	count := 0
	for other := range s.resources {
		if path.Dir(other) == path.Dir(key) {
			count++
		}
	}
	if count >= s.routeQuota {
		s.replyOperation(w, global, "QUOTA_EXCEEDED")
		return
	}
	s.store(key, route)
	s.replyOperation(w, global, "")
}

// shown returns a resource as a read gets it. A route has a warning if its instance cannot take traffic.
func (s *Server) shown(key string) jsondoc.Doc {
	resource := s.resources[key]
	if resource["nextHopInstance"] == nil {
		return resource
	}
	resource = maps.Clone(resource)
	switch instance := s.resources[relative(resource.Text("nextHopInstance"))]; {
	case instance == nil:
		resource["warnings"] = []jsondoc.Doc{{"code": "NEXT_HOP_INSTANCE_NOT_FOUND"}}
	case instance.Text("status") != "RUNNING":
		resource["warnings"] = []jsondoc.Doc{{"code": "NEXT_HOP_NOT_RUNNING"}}
	}
	return resource
}
