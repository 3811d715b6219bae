package armdouble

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

// Microsoft's limits for each subscription and region, in requests a minute.
const (
	readsOfOneVM = 12
	listsOfVMs   = 300
)

// embedded are the arrays of a resource whose items are resources too.
var embedded = []string{"backendAddressPools", "frontendIPConfigurations", "ipConfigurations", "loadBalancingRules", "probes", "routes", "securityRules", "subnets"}

// setNetworkPath matches the network resources of a uniform scale set, which only one old version of the API has.
var setNetworkPath = regexp.MustCompile(`/(networkinterfaces|publicipaddresses)(/|$)`)

func (s *Server) groupID(group string) string {
	return "/subscriptions/" + s.Subscription + "/resourceGroups/" + group
}

func (s *Server) networkID(group, rest string) string {
	return s.groupID(group) + "/providers/Microsoft.Network/" + rest
}

// store fills in what Azure adds to a resource.
func (s *Server) store(id string, resource jsondoc.Doc) {
	s.serial++
	clear(s.encoded)
	complete := func(d jsondoc.Doc, id string) {
		d.Set("id", id)
		d.Set("etag", fmt.Sprintf(`W/"%d"`, s.serial))
		if d.Text("properties.provisioningState") == "" {
			d.Set("properties.provisioningState", "Succeeded")
		}
	}
	complete(resource, id)
	if resource.Text("name") == "" {
		resource.Set("name", path.Base(id))
	}
	resource.Set("location", Location)
	for _, array := range embedded {
		for _, item := range jsondoc.Items[jsondoc.Doc](resource, "properties."+array) {
			if item.Text("name") != "" { // Without one, it refers to a resource elsewhere.
				complete(item, id+"/"+array+"/"+item.Text("name"))
			}
		}
	}
	if strings.EqualFold(path.Base(path.Dir(id)), "publicIPAddresses") && resource.Text("properties.ipAddress") == "" {
		resource.Set("properties.ipAddress", fmt.Sprintf("198.18.%d.%d", s.serial/250%250, s.serial%250+1))
	}
	key := strings.ToLower(id)
	s.resources[key] = resource
	s.groups[strings.Split(key, "/")[4]] = true
}

// Resources returns copies of those of a type in the ResourceGroup, such as "Microsoft.Network/loadBalancers".
func (s *Server) Resources(resourceType string) (all []jsondoc.Doc) {
	s.locked(func() {
		for _, key := range s.members(strings.ToLower(s.groupID(ResourceGroup) + "/providers/" + resourceType)) {
			all = append(all, s.resources[key].Clone())
		}
	})
	return all
}

// members returns the keys of the resources in a collection, in order.
func (s *Server) members(collection string) []string {
	// A scale set lists the interfaces and the public addresses of all its VMs.
	set, kind := path.Split(collection)
	ofSet := path.Base(path.Dir(path.Dir(collection))) == "virtualmachinescalesets" && kind != "virtualmachines"
	return s.keys(func(key string) bool {
		return path.Dir(key) == collection || ofSet && strings.HasPrefix(key, set) && path.Base(path.Dir(key)) == kind
	})
}

func (s *Server) keys(wanted func(key string) bool) []string {
	return slices.Sorted(func(yield func(string) bool) {
		for key := range maps.Keys(s.resources) {
			if wanted(key) && !yield(key) {
				return
			}
		}
	})
}

func (s *Server) serveSubscription(w http.ResponseWriter, r *http.Request, rest string) {
	switch {
	case rest == "microsoft.compute":
		jsondoc.Parse(`{"resourceTypes":[{"resourceType":"virtualMachines","zoneMappings":[{"location":"West Europe","zones":["1","2","3"]}]}]}`).Reply(w, http.StatusOK)
	case rest != "microsoft.compute/virtualmachines":
		refuse(w, http.StatusNotFound, "InvalidResourceType")
	case s.admit(w, "lists", listsOfVMs):
		s.list(w, r, s.keys(func(key string) bool {
			return strings.HasSuffix(path.Dir(key), "/providers/"+rest) && !s.denied[strings.Split(key, "/")[4]]
		}))
	}
}

func (s *Server) serveGroup(w http.ResponseWriter, r *http.Request, key string) {
	depth := strings.Count(key, "/")
	parent := s.resources[path.Dir(path.Dir(key))]
	array := slices.IndexFunc(embedded, func(name string) bool { return strings.EqualFold(name, path.Base(path.Dir(key))) })
	switch {
	case path.Base(key) == "checkipaddressavailability":
		s.checkAddress(w, r.URL.Query().Get("ipAddress"))
	case strings.Contains(key, "/virtualmachinescalesets/") && setNetworkPath.MatchString(key) && r.URL.Query().Get("api-version") != "2018-10-01":
		refuse(w, http.StatusBadRequest, "NoRegisteredProviderFound")
	case depth%2 == 1:
		s.serveCollection(w, r, key)
	case depth > 8 && parent == nil && s.resources[key] == nil:
		refuse(w, http.StatusNotFound, "ParentResourceNotFound")
	case depth == 10 && array >= 0:
		s.serveEmbedded(w, r, parent, embedded[array])
	case r.Method == http.MethodPut:
		if resource, ok := readBody(w, r); ok && matchesETag(w, r, s.resources[key]) {
			s.write(w, r.URL.Path, resource, resource)
		}
	case r.Method == http.MethodDelete:
		delete(s.resources, key)
		w.WriteHeader(http.StatusOK)
	case r.Method != http.MethodGet:
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed")
	case s.resources[key] == nil:
		refuse(w, http.StatusNotFound, "ResourceNotFound")
	case path.Base(path.Dir(key)) == "virtualmachines" && !s.admit(w, key, readsOfOneVM):
	default:
		shown(s.resources[key], r).Reply(w, http.StatusOK)
	}
}

func (s *Server) serveCollection(w http.ResponseWriter, r *http.Request, key string) {
	isNested := strings.Count(key, "/") > 7
	ofVMs := path.Base(key) == "virtualmachines"
	switch {
	case r.Method != http.MethodGet:
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed")
	case isNested && s.resources[path.Dir(key)] == nil:
		refuse(w, http.StatusNotFound, "ParentResourceNotFound")
	case ofVMs && !isNested && r.URL.Query().Has("$expand") && !r.URL.Query().Has("$filter"):
		refuse(w, http.StatusBadRequest, "BadRequest") // The instance views come only with the filter for a scale set.
	case !ofVMs || s.admit(w, "lists", listsOfVMs):
		s.list(w, r, s.members(key))
	}
}

func (s *Server) list(w http.ResponseWriter, r *http.Request, keys []string) {
	query := r.URL.Query()
	_, set, _ := strings.Cut(query.Get("$filter"), " eq ")
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return s.unlisted[key] || set != "" && !strings.EqualFold(strings.Trim(set, "'"), s.resources[key].Text("properties.virtualMachineScaleSet.id"))
	})
	first, _ := strconv.Atoi(query.Get("$skiptoken"))
	first = min(first, len(keys))
	last := min(first+s.pageSize, len(keys))
	var items []string
	for _, key := range keys[first:last] {
		form := key + query.Get("statusOnly") + query.Get("$expand")
		if s.encoded[form] == "" {
			s.encoded[form] = shown(s.resources[key], r).String()
		}
		items = append(items, s.encoded[form])
	}
	next := ""
	if last < len(keys) {
		query.Set("$skiptoken", strconv.Itoa(last))
		next = fmt.Sprintf(`,"nextLink":%q`, s.Proxy.URL()+r.URL.Path+"?"+query.Encode())
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"value":[%s]%s}`, strings.Join(items, ","), next) // The client may have left.
}

// shown returns a resource as a read gets it: with its instance view only if that is asked for.
func shown(resource jsondoc.Doc, r *http.Request) jsondoc.Doc {
	view, has := resource["instanceView"]
	if !has {
		return resource
	}
	result := maps.Clone(resource)
	delete(result, "instanceView")
	switch query := r.URL.Query(); {
	case query.Get("statusOnly") == "true":
		result["properties"] = jsondoc.Doc{"instanceView": view}
	case strings.EqualFold(query.Get("$expand"), "instanceView"):
		properties := maps.Clone(resource["properties"].(map[string]any))
		properties["instanceView"] = view
		result["properties"] = properties
	}
	return result
}

// serveEmbedded reads or changes one item of an array of parent.
func (s *Server) serveEmbedded(w http.ResponseWriter, r *http.Request, parent jsondoc.Doc, array string) {
	parent = parent.Clone()
	name := path.Base(r.URL.Path)
	items := jsondoc.Items[jsondoc.Doc](parent, "properties."+array)
	at := slices.IndexFunc(items, func(item jsondoc.Doc) bool { return strings.EqualFold(item.Text("name"), name) })
	var old jsondoc.Doc
	if at >= 0 {
		old = items[at]
	}
	switch {
	case r.Method == http.MethodGet && old == nil:
		refuse(w, http.StatusNotFound, "NotFound")
	case r.Method == http.MethodGet:
		old.Reply(w, http.StatusOK)
	case r.Method == http.MethodDelete && old == nil:
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodDelete:
		parent.Set("properties."+array, slices.Delete(items, at, at+1))
		s.write(w, parent.Text("id"), parent, nil)
	default:
		item, ok := readBody(w, r)
		if !ok || !matchesETag(w, r, old) {
			return
		}
		item.Set("name", name)
		if old == nil {
			items = append(items, item)
		} else {
			items[at] = item
		}
		parent.Set("properties."+array, items)
		s.write(w, parent.Text("id"), parent, item)
	}
}

// write stores a resource, and answers with a part of it, or with nothing for a deletion.
func (s *Server) write(w http.ResponseWriter, id string, resource, answer jsondoc.Doc) {
	status := http.StatusOK
	if strings.EqualFold(path.Base(path.Dir(id)), "routeTables") {
		if !s.beginRouteChange(w, strings.ToLower(id), resource) {
			return
		}
		if answer == nil {
			status = http.StatusAccepted
		}
	}
	s.store(id, resource)
	if answer == nil {
		w.WriteHeader(status)
		return
	}
	answer.Reply(w, status)
}

func readBody(w http.ResponseWriter, r *http.Request) (body jsondoc.Doc, ok bool) {
	if json.NewDecoder(r.Body).Decode(&body) != nil || body == nil {
		refuse(w, http.StatusBadRequest, "InvalidRequestContent")
		return nil, false
	}
	return body, true
}

func matchesETag(w http.ResponseWriter, r *http.Request, current jsondoc.Doc) bool {
	if wanted := r.Header.Get("If-Match"); wanted != "" && wanted != current.Text("etag") || r.Header.Get("If-None-Match") == "*" && current != nil {
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		return false
	}
	return true
}
