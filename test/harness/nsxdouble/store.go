package nsxdouble

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// pageSize is far below the 1,000 of the real API, which may also cut a page short.
	pageSize = 2

	realizedEntities = "/infra/realized-state/realized-entities"
)

// Object is a resource, by the names of its fields.
type Object map[string]json.RawMessage

// Text returns a field that is a string, or else its JSON.
func (o Object) Text(field string) string {
	var text string
	if json.Unmarshal(o[field], &text) != nil {
		return string(o[field])
	}
	return text
}

// Tag returns the value of the tag with the scope.
func (o Object) Tag(scope string) string {
	var tags []struct{ Scope, Tag string }
	_ = json.Unmarshal(o["tags"], &tags) // It may have none.
	for _, tag := range tags {
		if tag.Scope == scope {
			return tag.Tag
		}
	}
	return ""
}

// Addresses returns the ip_address of each item of a field, such as "members", in order.
func (o Object) Addresses(field string) (addresses []string) {
	var items []Object
	_ = json.Unmarshal(o[field], &items) // It may have none.
	for _, item := range items {
		addresses = append(addresses, item.Text("ip_address"))
	}
	slices.Sort(addresses)
	return addresses
}

func (o Object) references() []string {
	var paths []string
	_ = json.Unmarshal(o["active_monitor_paths"], &paths) // It may have none.
	for _, field := range []string{"pool_path", "lb_service_path", "application_profile_path", "connectivity_path"} {
		if o[field] != nil {
			paths = append(paths, o.Text(field))
		}
	}
	return paths
}

// Put creates an object or changes some of its fields, as somebody else's client would. It panics on a refusal.
func (s *Server) Put(objectPath, fields string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var o Object
	if err := json.Unmarshal([]byte(fields), &o); err != nil {
		panic(err)
	}
	if refused := s.write(objectPath, o, false); refused != nil {
		panic(refused.Message)
	}
}

// List returns the objects of a collection, such as "/infra/lb-pools", in order of ID.
func (s *Server) List(collection string) []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list(collection)
}

// FailRealization makes every intent fail with the alarm, or none if it is empty.
func (s *Server) FailRealization(alarm string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarm = alarm
}

func (s *Server) list(collection string) []Object {
	objects := []Object{}
	for _, objectPath := range slices.Sorted(maps.Keys(s.objects)) {
		if path.Dir(objectPath) == collection {
			objects = append(objects, s.objects[objectPath])
		}
	}
	return objects
}

func notFound(objectPath string) *refusal {
	return refuse(http.StatusNotFound, 500090, "Nothing has the path %s.", objectPath)
}

// hasParent reports whether the object that holds a collection exists.
func (s *Server) hasParent(collection string) bool {
	return path.Dir(collection) == "/infra" || s.objects[path.Dir(collection)] != nil
}

func (s *Server) read(target string, query url.Values) (json.RawMessage, *refusal) {
	isCollection := strings.Count(target, "/")%2 == 0
	switch {
	case target == realizedEntities:
		return s.realize(query.Get("intent_path"))
	case s.objects[target] != nil:
		return encode(s.objects[target]), nil
	case !isCollection || !s.hasParent(target):
		return nil, notFound(target)
	}
	all := s.list(target)
	start, _ := strconv.Atoi(query.Get("cursor"))
	end := min(start+pageSize, len(all))
	page := Object{"results": encode(all[min(start, end):end]), "result_count": encode(len(all))}
	if end < len(all) {
		page["cursor"] = encode(strconv.Itoa(end))
	}
	return encode(page), nil
}

// realize is done at the second asking. An allocation's address shows only here.
func (s *Server) realize(intent string) (json.RawMessage, *refusal) {
	o := s.objects[intent]
	if o == nil {
		return nil, notFound(intent)
	}
	entity := Object{"intent_paths": encode([]string{intent}), "state": encode("IN_PROGRESS")}
	switch s.polls[intent]++; {
	case s.polls[intent] == 1:
	case s.alarm != "":
		entity["state"], entity["alarms"] = encode("ERROR"), fmt.Appendf(nil, `[{"message":%q}]`, s.alarm)
	default:
		entity["state"] = encode("REALIZED")
		entity["extended_attributes"] = fmt.Appendf(nil, `[{"key":"allocation_ip","values":["198.51.100.%s"]}]`, o.Text("_serial"))
	}
	return encode(Object{"results": encode([]Object{entity})}), nil
}

// write replaces an object, which needs its revision, or else merges into it. Stored objects never change.
func (s *Server) write(target string, o Object, replace bool) *refusal {
	old := s.objects[target]
	switch {
	case !s.hasParent(path.Dir(target)):
		return notFound(path.Dir(path.Dir(target)))
	case replace && old != nil && o["_revision"] == nil:
		return refuse(http.StatusBadRequest, 500127, "%s exists, and the request has no _revision.", target)
	case replace && o.Text("_revision") != old.Text("_revision"):
		return refuse(http.StatusPreconditionFailed, 500071, "%s has another revision.", target)
	}
	for _, reference := range o.references() {
		if s.objects[reference] == nil {
			return refuse(http.StatusBadRequest, 500012, "The path %q is invalid.", reference)
		}
	}
	stored := Object{}
	if !replace {
		maps.Copy(stored, old)
	}
	maps.Copy(stored, o)
	revision := 0
	if stored["_serial"] = old["_serial"]; old == nil {
		s.serial++
		stored["_serial"] = encode(s.serial)
	} else {
		revision, _ = strconv.Atoi(old.Text("_revision"))
		revision++
	}
	stored["id"], stored["path"], stored["_revision"] = encode(path.Base(target)), encode(target), encode(revision)
	s.objects[target] = stored
	return nil
}

func (s *Server) remove(target string) *refusal {
	if s.objects[target] == nil {
		return notFound(target)
	}
	for user, o := range s.objects {
		if slices.Contains(o.references(), target) {
			return refuse(http.StatusBadRequest, 500030, "%s is in use by %s.", target, user)
		}
	}
	delete(s.objects, target)
	delete(s.polls, target)
	return nil
}
