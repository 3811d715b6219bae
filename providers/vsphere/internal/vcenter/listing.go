package vcenter

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// listing is one listing of every VM, made for all the searches that joined it before it began.
type listing struct {
	keys []SearchKey

	// found is nil until the listing has succeeded.
	found atomic.Pointer[Found]
}

// listingQueue gathers the searches that arrive while a listing is under way, so that the
// next one serves them all. Many VMs that end together would otherwise cost a listing for
// each batch of their Nodes. The zero value is ready to use.
type listingQueue struct {
	mu   sync.Mutex
	next *listing
}

// join adds keys to a listing that has not begun. What it shows is thus newer than the call.
func (q *listingQueue) join(keys []SearchKey) *listing {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &listing{}
	}
	q.next.keys = append(q.next.keys, keys...)
	return q.next
}

// begin lets no further search join the listing, and returns the keys of those that have.
func (q *listingQueue) begin(l *listing) []SearchKey {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == l {
		q.next = nil
	}
	return l.keys
}

// searchByListing waits for the listing that is under way, if any. The first
// search whose turn comes then makes the next one, and the others get its result.
func (s *Session) searchByListing(ctx context.Context, keys []SearchKey) (Found, error) {
	index := s.client.Index
	wasCurrent := index.Current()
	joined := s.listings.join(keys)
	unlock := s.client.listing.Lock(ctx)
	defer unlock()
	if found := joined.found.Load(); found != nil {
		return *found, nil
	}
	allKeys := s.listings.begin(joined)
	if !wasCurrent && index.Current() {
		candidates := Candidates{}
		for _, key := range keys {
			candidates[key] = index.Handles(key.UUID)
		}
		return Found{Candidates: candidates}, nil
	}
	var found Found
	err := s.withAnyView(ctx, func(view moref) (err error) {
		found, err = s.listAll(ctx, view, allKeys)
		return err
	})
	if err == nil {
		joined.found.Store(&found)
	}
	return found, err
}

// withAnyView is withView, but saves two calls if the watch holds a view open.
func (s *Session) withAnyView(ctx context.Context, f func(view moref) error) error {
	if view := s.watchedView.Load(); view != nil {
		return f(*view)
	}
	return s.withView(ctx, f)
}

// listAll reads the datacenters and the UUID of every VM, which also renews the index.
func (s *Session) listAll(ctx context.Context, view moref, keys []SearchKey) (Found, error) {
	index := s.client.Index
	paths := []string{pathUUID}
	if slices.ContainsFunc(keys, func(key SearchKey) bool { return key.HostName != "" }) {
		paths = append(paths, pathHostName)
	}
	found := Candidates{}
	for _, key := range keys {
		found[key] = nil
	}
	spec := viewSpec(view, paths...)
	spec.ObjectSet = append(spec.ObjectSet, types.ObjectSpec{Obj: s.content.RootFolder, SelectSet: []types.BaseSelectionSpec{stepDown()}})
	for _, kind := range []string{"Folder", "Datacenter"} {
		spec.PropSet = append(spec.PropSet, types.PropertySpec{Type: kind, PathSet: []string{"name", "parent"}})
	}
	datacenters := newInventory()
	finish := index.beginListing()
	err := s.retrieve(ctx, spec, func(object types.ObjectContent) {
		if object.Obj.Type != vmType {
			datacenters.add(object)
			return
		}
		id := smbios.ParseUUID(property[string](object, pathUUID))
		index.put(object.Obj.Value, id)
		for _, key := range []SearchKey{{UUID: id.Canonical()}, {HostName: strings.ToLower(property[string](object, pathHostName))}} {
			if handles, wanted := found[key]; wanted && key != (SearchKey{}) {
				found[key] = append(handles, object.Obj.Value)
			}
		}
	})
	if err != nil {
		return Found{}, err
	}
	if _, answered := datacenters.entities[plain(s.content.RootFolder)]; !answered {
		return Found{}, errEmptyAnswer
	}
	finish()
	return Found{Candidates: found, Fresh: true, Datacenters: &datacenters}, nil
}
