package nsxdouble

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// defaultPageSize is far below the 1,000 of the real API, which may also cut a page short.
	defaultPageSize = 2

	// purgePeriod is how long NSX refuses to reuse the path of a deleted object.
	purgePeriod = 5 * time.Minute

	// codeAssumed stands for the error code of a refusal whose real code is not known.
	codeAssumed = 255
)

// Put creates an object or changes some of its fields, as somebody else's client would.
// Required fields may be left out. It panics on a refusal.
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

// Remove deletes an object, as somebody else's client would. It panics on a refusal.
func (s *Server) Remove(objectPath string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refused := s.remove(objectPath); refused != nil {
		panic(refused.Message)
	}
}

// List returns the objects of a collection, such as "/infra/lb-pools", in order of ID.
func (s *Server) List(collection string) []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list(collection)
}

// SetPageSize replaces the largest number of objects in a page.
func (s *Server) SetPageSize(size int) { s.locked(func() { s.pageSize = size }) }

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
	size := s.pageSize
	if asked, err := strconv.Atoi(query.Get("page_size")); err == nil {
		size = min(size, asked)
	}
	all := s.list(target)
	start, _ := strconv.Atoi(query.Get("cursor"))
	end := min(start+size, len(all))
	page := Object{"results": encode(all[min(start, end):end])}
	if start == 0 {
		page["result_count"] = encode(len(all))
	}
	if end < len(all) {
		page["cursor"] = encode(strconv.Itoa(end))
	}
	return encode(page), nil
}

// write replaces an object, which needs its revision, or else merges into it. Stored objects never change.
func (s *Server) write(target string, o Object, replace bool) *refusal {
	old, now := s.objects[target], s.clock.Now()
	switch {
	case !s.hasParent(path.Dir(target)):
		return notFound(path.Dir(path.Dir(target)))
	case now.Before(s.deletedAt[target].Add(purgePeriod)):
		return refuse(http.StatusBadRequest, 500045, "%s is marked for deletion. Use another path, or wait until it is purged.", target)
	case old != nil && isAllocation(target):
		return nil // An allocation cannot be updated, and the attempt is no error.
	case replace && old != nil && o["_revision"] == nil:
		return refuse(http.StatusBadRequest, 500127, "%s exists, and the request has no _revision.", target) // The code is assumed.
	case replace && o.Text("_revision") != old.Text("_revision"):
		return refuse(http.StatusPreconditionFailed, 500071, "%s has another revision.", target) // The code is assumed.
	}
	stored := Object{}
	if !replace {
		maps.Copy(stored, old)
	}
	maps.Copy(stored, o)
	if refused := s.checkAgainstOthers(target, stored); refused != nil {
		return refused
	}

	stored["id"], stored["path"] = encode(path.Base(target)), encode(target)
	stored["_last_modified_time"] = encode(now.UnixMilli())
	stored["_revision"], stored["_create_time"] = encode(0), stored["_last_modified_time"]
	if old != nil {
		revision, _ := strconv.Atoi(old.Text("_revision"))
		stored["_revision"], stored["_create_time"] = encode(revision+1), old["_create_time"]
	}
	if isAllocation(target) {
		s.addresses[target] = s.freeAddress(target, stored.Text("allocation_ip"))
	}
	s.objects[target] = stored
	delete(s.polls, target)
	return nil
}

// checkAgainstOthers refuses a missing reference, and what only one object may have.
func (s *Server) checkAgainstOthers(target string, o Object) *refusal {
	for _, reference := range o.references() {
		if s.objects[reference] == nil {
			return refuse(http.StatusBadRequest, 500012, "The path %q is invalid.", reference) // The code is assumed.
		}
	}
	claim := s.exclusiveClaim(target, o)
	if claim == "" {
		return nil
	}
	for _, other := range s.list(path.Dir(target)) {
		if other.Text("path") != target && s.exclusiveClaim(target, other) == claim {
			return refuse(http.StatusBadRequest, codeAssumed, "%s has %s already.", other.Text("path"), claim)
		}
	}
	return nil
}

// exclusiveClaim describes what no two objects of a collection may share, if anything.
func (s *Server) exclusiveClaim(target string, o Object) string {
	switch path.Dir(target) {
	case "/infra/lb-services":
		return o.Text("connectivity_path")
	case "/infra/lb-virtual-servers":
		protocol := s.objects[o.Text("application_profile_path")].Text("resource_type")
		return strings.Join(append(o.texts("ports"), o.Text("ip_address"), protocol, o.Text("lb_service_path")), " ")
	}
	return ""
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
	delete(s.addresses, target)
	delete(s.polls, target)
	s.deletedAt[target] = s.clock.Now()
	return nil
}
