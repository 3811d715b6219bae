package gcedouble

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// longestURL is the most that Google's front end takes.
const longestURL = 16384

var (
	resourceName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

	// computePath splits a path into the place (a project, perhaps with a zone or region), the collection, a name and a method.
	computePath = regexp.MustCompile(`^(projects/[^/]+(?:/global|/zones/[^/]+|/regions/[^/]+)?)/([A-Za-z]+)(?:/([^/]+))?(?:/([A-Za-z]+))?$`)

	// filterTerm is one comparison with a regular expression.
	filterTerm = regexp.MustCompile(`^(\w+) eq (?:'(.*)'|"(.*)"|(\S+))$`)
)

// store fills in what Compute Engine adds to a resource.
func (s *Server) store(key string, resource jsondoc.Doc) {
	s.serial++
	resource["name"] = path.Base(key)
	resource["selfLink"] = s.link(key)
	if resource["id"] == nil {
		resource["id"] = strconv.FormatUint(1<<63+uint64(s.serial), 10)
	}
	if member := map[string]string{"addresses": "address", "forwardingRules": "IPAddress"}[path.Base(path.Dir(key))]; member != "" && resource.Text(member) == "" {
		resource[member] = fmt.Sprintf("198.19.%d.%d", s.serial/250%250, s.serial%250+1)
	}
	s.resources[key] = resource
}

// Resources returns copies of those in every collection of a name, such as "firewalls".
func (s *Server) Resources(collection string) (all []jsondoc.Doc) {
	s.locked(func() {
		for _, key := range slices.Sorted(maps.Keys(s.resources)) {
			if path.Base(path.Dir(key)) == collection {
				all = append(all, s.shown(key).Clone())
			}
		}
	})
	return all
}

func (s *Server) serveCompute(w http.ResponseWriter, r *http.Request, key string) {
	parts := computePath.FindStringSubmatch(key)
	if r.Method == http.MethodGet && s.resources[key] != nil {
		s.shown(key).Reply(w, http.StatusOK)
		return
	}
	if parts == nil {
		refuseMissing(w, key)
		return
	}
	place, collection, name, method := parts[1], parts[1]+"/"+parts[2], parts[3], parts[4]
	project := strings.Join(strings.Split(place, "/")[:2], "/")
	var body jsondoc.Doc
	_ = json.NewDecoder(r.Body).Decode(&body) // Most requests have none.
	switch key = collection + "/" + name; {
	case s.resources[project] == nil:
		refuseMissing(w, project)
	case strings.Contains(place, "/zones/") && s.resources[place] == nil:
		refuse(w, http.StatusBadRequest, "invalid", "Invalid value for field 'zone'. Unknown zone.")
	case name == "" && r.Method == http.MethodGet:
		s.list(w, r, collection)
	case name == "":
		s.insert(w, place, collection, body)
	case s.resources[key] == nil:
		refuseMissing(w, key)
	case method == "wait":
		s.resources[key].Reply(w, http.StatusOK)
	default:
		s.change(r.Method, method, key, body)
		s.replyOperation(w, place, "")
	}
}

func refuseMissing(w http.ResponseWriter, key string) {
	refuse(w, http.StatusNotFound, "notFound", fmt.Sprintf("The resource '%s' was not found", key))
}

func (s *Server) insert(w http.ResponseWriter, place, collection string, resource jsondoc.Doc) {
	key := collection + "/" + resource.Text("name")
	switch {
	case !resourceName.MatchString(resource.Text("name")):
		refuse(w, http.StatusBadRequest, "invalid", "Invalid value for field 'resource.name'")
	case s.resources[key] != nil:
		refuse(w, http.StatusConflict, "alreadyExists", fmt.Sprintf("The resource '%s' already exists", key))
	case path.Base(collection) == "routes":
		s.insertRoute(w, key, resource)
	default:
		s.store(key, resource)
		s.replyOperation(w, place, "")
	}
}

func (s *Server) change(verb, method, key string, body jsondoc.Doc) {
	resource := s.resources[key]
	switch {
	case verb == http.MethodDelete:
		delete(s.resources, key)
	case method == "addInstance" || method == "removeInstance":
		instances := jsondoc.Items[string](resource, "instances")
		for _, item := range jsondoc.Items[jsondoc.Doc](body, "instances") {
			named := func(link string) bool { return path.Base(link) == path.Base(item.Text("instance")) }
			instances = slices.DeleteFunc(instances, named)
			if method == "addInstance" {
				_, inZones, _ := strings.Cut(item.Text("instance"), "zones/")
				instances = append(instances, s.link("projects/"+Project+"/zones/"+inZones))
			}
		}
		resource["instances"] = instances
	default:
		maps.Copy(resource, body)
	}
}

// replyOperation answers with one that is still running. It is done when it is next read, and fails with any code.
func (s *Server) replyOperation(w http.ResponseWriter, place, code string) {
	operation := jsondoc.Doc{"status": "DONE"}
	if code != "" {
		operation.Set("error.errors", []jsondoc.Doc{{"code": code, "message": "The operation has failed."}})
		operation["httpErrorStatusCode"] = http.StatusForbidden
	}
	s.store(fmt.Sprintf("%s/operations/operation-%d", place, s.serial), operation)
	jsondoc.Doc{"name": operation["name"], "selfLink": operation["selfLink"], "status": "RUNNING"}.Reply(w, http.StatusOK)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request, collection string) {
	query := r.URL.Query()
	matches, err := parseFilter(query.Get("filter"))
	if err != nil || len(r.URL.String()) > longestURL {
		refuse(w, http.StatusBadRequest, "invalid", "Invalid value for field 'filter'")
		return
	}
	var keys []string
	for key, resource := range s.resources {
		if name, in := strings.CutPrefix(key, collection+"/"); in && !strings.Contains(name, "/") && key > query.Get("pageToken") && matches(resource) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	page := jsondoc.Doc{"kind": "compute#" + strings.TrimSuffix(path.Base(collection), "s") + "List"}
	size, err := strconv.Atoi(query.Get("maxResults"))
	if err != nil || size > s.pageSize {
		size = s.pageSize
	}
	if len(keys) > size {
		keys = keys[:size]
		page["nextPageToken"] = keys[len(keys)-1]
	}
	_, itemFields, _ := strings.Cut(query.Get("fields"), "items(")
	// An empty listing has no items at all.
	for _, key := range keys {
		page["items"] = append(jsondoc.Items[jsondoc.Doc](page, "items"), only(s.shown(key), itemFields))
	}
	only(page, query.Get("fields")).Reply(w, http.StatusOK)
}

// only returns the members that a value of the parameter fields names, or all if that is empty.
func only(resource jsondoc.Doc, fields string) jsondoc.Doc {
	if fields == "" {
		return resource
	}
	named := strings.FieldsFunc(fields, func(r rune) bool { return strings.ContainsRune(",()", r) })
	resource = maps.Clone(resource)
	maps.DeleteFunc(resource, func(member string, _ any) bool { return !slices.Contains(named, member) })
	return resource
}

// parseFilter reads one comparison, or several that are each in parentheses. Each must match a whole field.
func parseFilter(filter string) (func(jsondoc.Doc) bool, error) {
	terms := []string{filter}
	if strings.HasPrefix(filter, "(") {
		terms = strings.Split(filter[1:len(filter)-1], ") (")
	}
	patterns := map[string]*regexp.Regexp{}
	for _, term := range slices.DeleteFunc(terms, func(term string) bool { return term == "" }) {
		parts := filterTerm.FindStringSubmatch(term)
		if parts == nil {
			return nil, fmt.Errorf("%q is no comparison", term)
		}
		pattern, err := regexp.Compile("^(?:" + parts[2] + parts[3] + parts[4] + ")$")
		if err != nil {
			return nil, err
		}
		patterns[parts[1]] = pattern
	}
	return func(resource jsondoc.Doc) bool {
		for field, pattern := range patterns {
			if !pattern.MatchString(resource.Text(field)) {
				return false
			}
		}
		return true
	}, nil
}
